"""What one order across partitions adds, and what a rewrite costs."""
from collections.abc import Iterator

from harness import LONG_PAIRS, MB, Bench, BenchError, Goal, Job, Result
from inputs import flows

PARTITIONS = "8"


def expect_count(bench: Bench, topic: str) -> None:
    count = len(bench.run("tank-cat", topic, "-F", "."))
    if count != bench.records:
        raise BenchError(f"{topic}: has {count} records, not {bench.records}")


def append(bench: Bench, topic: str, *settings: str) -> Job:
    """The keys are split off at a delimiter, which is the cheapest way to have any."""
    return Job(
        [["tank-append", topic, flows(bench).path, "-K", ',"src"']],
        prepare=lambda: bench.new_topic(topic, "-p", PARTITIONS, *settings),
        check=lambda: expect_count(bench, topic),
    )


def rewrite(bench: Bench) -> Result:
    bench.new_topic("narrow", "-p", "2")
    bench.run("tank-append", "narrow", flows(bench).path, "-K", ',"src"')
    ours = Job(
        [["tank-branch", "narrow", "wide", "--partitions", PARTITIONS]],
        prepare=lambda: bench.run("tank-rmtopic", "--if-exists", "narrow+wide"),
        check=lambda: expect_count(bench, "narrow+wide"),
    )
    pairs = [(ours, append(bench, "plain"))] * LONG_PAIRS
    return bench.compare("2 partitions to 8", "appending", pairs, Goal(2.0, peak_bytes=128 * MB))


def measure(bench: Bench) -> Iterator[Result]:
    ordered = append(bench, "plain", "-c", "offset.scope=topic")
    pairs = [(ordered, append(bench, "plain"))] * LONG_PAIRS
    yield bench.compare("append in one order", "8 plain partitions", pairs, Goal(must=1.3))
    yield rewrite(bench)
