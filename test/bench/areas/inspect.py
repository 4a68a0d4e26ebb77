"""tank-fsck against cat, TANK's format against ours, and the search past damage."""
import os
from collections.abc import Iterator

from harness import LONG_PAIRS, Bench, Goal, Job, Result
from inputs import flows

JUNK_BYTES_PER_RECORD = 16


def check(bench: Bench, job: str, topic: str) -> Result:
    files = sorted((bench.data / topic / "0").glob("*log"))
    ours = Job([["sh", "-c", 'exec "$@" >/dev/null', "sh", "tank-fsck", topic]])
    theirs = Job([["sh", "-c", 'exec "$@" >/dev/null', "sh", "cat", *files]])
    return bench.compare(
        job, "cat >/dev/null", [(ours, theirs)] * LONG_PAIRS, Goal(must=3, aim=1.5)
    )


def search(bench: Bench) -> Result:
    """Random bytes between two batches. If the search is linear, four times as many cost four."""
    bench.new_topic("ends")
    bench.run("tank-append", "ends", "-m", "a")
    (segment,) = (bench.data / "ends" / "0").glob("*.log")
    first = segment.stat().st_size
    bench.run("tank-append", "ends", "-m", "b")
    batches = segment.read_bytes()
    jobs = []
    for times in (4, 1):
        path = bench.scratch / f"junk-{times}"
        junk = os.urandom(times * JUNK_BYTES_PER_RECORD * bench.records)
        path.write_bytes(batches[:first] + junk + batches[first:])
        script = 'tank-cat -s "$0" --skip-damaged 2>/dev/null; test $? = 3'
        jobs.append(Job([["sh", "-c", script, path]], prints="a\nb\n"))
    return bench.compare(
        "search past damage", "a quarter of the damage", [(jobs[0], jobs[1])] * 3, Goal(must=5)
    )


def measure(bench: Bench) -> Iterator[Result]:
    lines = flows(bench)
    readers = []
    for name in ("tank", "kafka"):
        bench.new_topic(name, "-c", f"log.format={name}")
        bench.run("tank-append", name, lines.path)
        readers.append(Job([["tank-cat", name], ["wc", "-l"]], prints=f"{lines.count}\n"))
    yield check(bench, "tank-fsck", "kafka")
    yield check(bench, "tank-fsck, TANK's format", "tank")
    yield bench.compare(
        "tank-cat, TANK's format",
        "Kafka's format",
        [(readers[0], readers[1])] * LONG_PAIRS,
        Goal(must=1.3),
    )
    yield search(bench)
