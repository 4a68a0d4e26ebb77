"""reseal.py FILE BYTE NUMBER: puts an int64 into a sealed block, and mends its checksum."""
import struct
import sys

from crc32c import crc32c

path, at, number = sys.argv[1:]
with open(path, "r+b") as file:
    block = bytearray(file.read())
    struct.pack_into(">q", block, int(at) % len(block), int(number))
    struct.pack_into(">I", block, len(block) - 4, crc32c(bytes(block[:-4])))
    file.seek(0)
    file.write(block)
