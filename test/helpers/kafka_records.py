"""Segments through python3-kafka, which shares no code with the toolkit.

kafka_records.py records SEED        prints envelopes with every kind of key, value and header
kafka_records.py build CODEC FILE    makes a segment of the envelopes on standard input
kafka_records.py decode CODEC FILE... prints the records of segments, checking CRCs and the codec
kafka_records.py normalize           prints the envelopes on standard input as the others do
"""
import base64
import json
import random
import struct
import sys

from kafka.record.default_records import DefaultRecordBatchBuilder
from kafka.record.memory_records import MemoryRecords

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]
RECORDS_PER_BATCH = 37


def encoded(data):
    return None if data is None else base64.b64encode(data).decode()


def show(offset, timestamp, key, value, headers):
    print(json.dumps({
        "offset": offset, "ts": timestamp, "key_base64": encoded(key),
        "payload_base64": encoded(value),
        "headers_base64": [encoded(part) for name, text in headers
                           for part in (name.encode(), text)]}))


def member(envelope, name):
    def as_bytes(value, convert):
        if isinstance(value, list):
            return [as_bytes(each, convert) for each in value]
        return None if value is None else convert(value)

    if name + "_base64" in envelope:
        return as_bytes(envelope[name + "_base64"], base64.b64decode)
    return as_bytes(envelope.get(name), str.encode)


def envelopes():
    for line in sys.stdin.buffer:
        envelope = json.loads(line)
        flat = member(envelope, "headers") or []
        headers = [(name.decode(), value) for name, value in zip(flat[::2], flat[1::2])]
        yield (envelope["offset"], envelope["ts"], member(envelope, "key"),
               member(envelope, "payload"), headers)


def records(seed):
    dice = random.Random(seed)

    def field():
        size = dice.choice([1, 63, 64, 300])
        return dice.choice([None, b"", b"null", "é\n\0".encode() * size, dice.randbytes(size)])

    for offset in range(400):
        headers = [(dice.choice(["h", "", "é"]), field()) for _ in range(dice.choice([0, 0, 3]))]
        # The builder stores a batch that does not shrink uncompressed, so each has a long run.
        value = b"long" * dice.choice([500, 30000]) if offset % 25 == 0 else field()
        show(offset, dice.randrange(1 << 42), field(), value, headers)


def build(codec, path):
    every = list(envelopes())
    with open(path, "wb") as segment:
        for start in range(0, len(every), RECORDS_PER_BATCH):
            builder = DefaultRecordBatchBuilder(2, CODECS.index(codec), False, -1, -1, -1, 1 << 30)
            first = every[start][0]
            for offset, *rest in every[start:start + RECORDS_PER_BATCH]:
                builder.append(offset - first, *rest)
            segment.write(struct.pack(">q", first) + builder.build()[8:])


def decode(codec, *paths):
    for path in paths:
        with open(path, "rb") as segment:
            batches = MemoryRecords(segment.read())
        if batches.valid_bytes() != batches.size_in_bytes():
            sys.exit(f"{path}: bytes are left after the last batch")
        while batch := batches.next_batch():
            if not batch.validate_crc():
                sys.exit(f"{path}: bad CRC at offset {batch.base_offset}")
            for record in batch:
                if CODECS[batch.compression_type] != codec:
                    sys.exit(f"{path}: offset {record.offset} is not stored with {codec}")
                show(record.offset, record.timestamp, record.key, record.value, record.headers)


def normalize():
    for record in envelopes():
        show(*record)


if __name__ == "__main__":
    {job.__name__: job for job in (records, build, decode, normalize)}[sys.argv[1]](*sys.argv[2:])
