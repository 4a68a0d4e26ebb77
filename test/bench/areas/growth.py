"""Thousands of partitions or segments against a tenth as many.

A job that visits them all should take ten times as long. The limit leaves room for noise, and
catches what grows with the square.
"""
from collections.abc import Callable, Iterator

from harness import MB, Bench, Command, Goal, Job, Result

PARTITIONS = 4096
SEGMENTS = 10_000
PAIRS = 3
LINEAR = Goal(must=20, peak_bytes=64 * MB)


def compare(bench: Bench, name: str, command: Callable[[str], Command], goal: Goal = LINEAR,
            prepare: Callable[[str], object] = lambda _: None) -> Result:
    def job(topic: str) -> Job:
        return Job([command(topic)], lambda: prepare(topic))

    return bench.compare(name, "a tenth", [(job("many"), job("few"))] * PAIRS, goal)


def write_input(bench: Bench, topic: str, count: int) -> None:
    (bench.scratch / topic).write_text("".join(f"{number:0100}\n" for number in range(count)))


def partitions(bench: Bench) -> Iterator[Result]:
    for topic, count in ("many", PARTITIONS), ("few", PARTITIONS // 10):
        bench.new_topic(topic, "-p", str(count))
        write_input(bench, topic, 10 * count)
    name = f"{PARTITIONS} parts: "
    yield compare(bench, name + "append",
                  lambda topic: ["tank-append", topic, "--spread", bench.scratch / topic])
    yield compare(bench, name + "merge", lambda topic: ["tank-cat", topic, "--merge"])
    yield compare(bench, name + "group", lambda topic: ["tank-cat", topic, "-g", "g"],
                  prepare=lambda topic: bench.run("tank-group", "seek", topic, "g", "beginning"))
    yield compare(bench, name + "retain", lambda topic: ["tank-retain", topic, "--max-age", "1d"])
    yield compare(bench, name + "fsck", lambda topic: ["tank-fsck", topic])


def segments(bench: Bench) -> Iterator[Result]:
    for topic, count in ("many", SEGMENTS), ("few", SEGMENTS // 10):
        bench.new_topic(topic, "-c", "log.segment.bytes=150")
        write_input(bench, topic, count)
        bench.run("tank-append", topic, bench.scratch / topic)
        bench.run("tank-config", topic, "log.segment.bytes=1gb")
    name = f"{SEGMENTS} segs: "
    yield compare(bench, name + "read", lambda topic: ["tank-cat", topic])
    yield compare(bench, name + "last", lambda topic: ["tank-cat", topic, "--tail", "1"])
    yield compare(bench, name + "append", lambda topic: ["tank-append", topic, "-m", "one more"],
                  Goal(must=2))
    yield compare(bench, name + "retain", lambda topic: ["tank-retain", topic, "--max-age", "1d"])
    yield compare(bench, name + "fsck", lambda topic: ["tank-fsck", topic])
    yield compare(bench, name + "branch", lambda topic: ["tank-branch", topic, "b"],
                  prepare=lambda topic: bench.run("tank-rmtopic", "--if-exists", f"{topic}+b"))


def measure(bench: Bench) -> Iterator[Result]:
    yield from partitions(bench)
    yield from segments(bench)
