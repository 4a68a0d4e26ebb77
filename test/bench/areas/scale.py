"""Jobs on one record, on a log ten times the input against a log of the input once."""
from collections.abc import Callable, Iterator

from harness import SHORT_PAIRS, Bench, Goal, Job, Result
from inputs import flows

COPIES = {"large": 10, "small": 1}


def measure(bench: Bench) -> Iterator[Result]:
    lines = flows(bench)
    for topic, copies in COPIES.items():
        bench.new_topic(topic)
        bench.run("tank-append", topic, *[lines.path] * copies)

    def warmed(read: list[str], prints: str) -> Job:
        """Run once before it is timed: a machine may drop the idle pages of the large log."""
        return Job([read], prepare=lambda: bench.run(*read), prints=prints)

    def by_offset(topic: str, offset: int) -> Job:
        read = ["tank-cat", topic, "-o", str(offset), "-c", "1", "-F", "%o"]
        return warmed(read, str(offset))

    def by_time(topic: str, offset: int) -> Job:
        ms = bench.run("tank-cat", topic, "-o", str(offset), "-c", "1", "-F", "%T")
        read = ["tank-cat", topic, "--since", f"@{ms[:-3]}.{ms[-3:]}", "-c", "1", "-F", "%T"]
        return warmed(read, ms)

    def append(topic: str, _: int) -> Job:
        return Job([["tank-append", topic, "-m", "one more"]])

    def compare(job: str, make: Callable[[str, int], Job]) -> Result:
        """Each pair goes the same share of the way into its logs, from first record to last."""
        offsets = [(lines.count - 1) * step // (SHORT_PAIRS - 1) for step in range(SHORT_PAIRS)]
        pairs = [(make("large", at * COPIES["large"]), make("small", at)) for at in offsets]
        return bench.compare(job, "the small log", pairs, Goal(must=1.2, aim=1.0))

    yield compare("10x log: read by offset", by_offset)
    yield compare("10x log: read by time", by_time)
    yield compare("10x log: one append", append)
    for topic, copies in COPIES.items():
        bench.expect_records(topic, lines.count * copies + SHORT_PAIRS + 1)
