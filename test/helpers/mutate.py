"""mutate.py TOPIC: flips each byte of the topic's one segment in turn, and cuts it at each length.

With checksums, the records of every batch that was not touched must be read past the damage and be
back after the repair, and no other. Without, the commands must only end properly and agree.
"""
import json
import os
import shutil
import subprocess
import sys
from itertools import product
from pathlib import Path


def run(*command, statuses=(0,)):
    done = subprocess.run(command, capture_output=True, timeout=20)
    assert done.returncode in statuses, (command, done.returncode, done.stderr)
    return done


def records(topic, *options, statuses=(0,)):
    done = run("tank-cat", topic, "-J", *options, statuses=statuses)
    return [json.loads(line) for line in done.stdout.splitlines()], done.returncode


def spoil(data, how, at):
    if how == "cut":
        return data[:at]
    return data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1:]


def check(topic, segment, wanted, is_harmless):
    run("tank-dump", "--records", "--hex", segment, statuses=(0, 3))
    before, status = records(topic, "--skip-damaged", statuses=(0, 3))
    verdict = run("tank-fsck", topic, statuses=(0, 3)).returncode
    assert verdict >= status, "tank-fsck missed what tank-cat saw"
    run("tank-fsck", topic, "--repair")
    after, _ = records(topic)
    assert after == before, (before, after)
    if wanted is not None:
        assert after == wanted, (after, wanted)
        assert (status, verdict) == ((0, 0) if is_harmless else (3, 3)), (status, verdict)


def main(topic):
    part = Path(os.environ["TANK_DIR"], topic, "0")
    (segment,) = part.glob("*.log")
    files = {path: path.read_bytes() for path in part.iterdir()}
    batches = [json.loads(row) for row in run("tank-dump", "-J", segment).stdout.splitlines()]
    whole, _ = records(topic)
    for how, at in product(["flip", "cut"], range(len(files[segment]))):
        print(how, at)
        for path in part.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        for path, data in files.items():
            path.write_bytes(spoil(data, how, at) if path == segment else data)
        (hit,) = [each for each in batches if 0 <= at - each["position"] < each["size"]]
        # The leader epoch is outside the checksum, and no part of any record.
        is_harmless = how == "flip" and hit["checksum"] and 12 <= at - hit["position"] < 16
        wanted = [each for each in whole if is_harmless or each["offset"] < hit["first"] or
                  (how == "flip" and each["offset"] > hit["last"])]
        check(topic, segment, wanted if hit["checksum"] or how == "cut" else None, is_harmless)


if __name__ == "__main__":
    main(*sys.argv[1:])
