"""segment.py FILE: lists a Kafka segment's batches by their headers, checking nothing."""
import struct
import sys


def batches(data):
    """Yields (position, size, first offset, last offset, records, codec)."""
    position = 0
    while position + 61 <= len(data):
        first, length, attributes, delta = struct.unpack_from(">qi9xhi", data, position)
        (count,) = struct.unpack_from(">i", data, position + 57)
        if length < 49:
            return
        yield position, length + 12, first, first + delta, count, attributes & 7
        position += length + 12


if __name__ == "__main__":
    with open(sys.argv[1], "rb") as segment:
        for batch in batches(segment.read()):
            print(*batch)
