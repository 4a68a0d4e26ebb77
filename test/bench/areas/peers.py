"""The commands beside what a user would pick instead, each made to sync as they do.

SQLite has a write-ahead log with synchronous=FULL, Redis appendfsync=always, and Kafka
flush.messages=1. The servers are running before the clock starts, and Redis gets its input
already encoded.
"""
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from brokers import PATIENCE, ROOMY_QUEUE, java, kafka
from harness import Bench, BenchError, Job, Result, Unavailable
from inputs import flows

BULK_PAIRS = 3
SINGLE_PAIRS = 51
RECORD = "one-more"
JQ_TOTALS = """reduce (inputs | . as $line | fromjson | select(has("product_name") | not)
    | select(.organization_uuid) | [.organization_uuid, ($line | utf8bytelength)]) as [$key, $size]
    ({}; .[$key] += $size) | keys[]"""


@dataclass(frozen=True)
class Peer:
    """`store` leaves the whole input for `read`."""

    name: str
    store: Job
    read: Job
    store_one: Job


def race(bench: Bench, peer: Peer) -> Iterator[Result]:
    lines = flows(bench)
    store = Job(
        [["tank-append", "t", lines.path]],
        prepare=lambda: bench.new_topic("t"),
        check=lambda: bench.expect_records("t", lines.count),
    )
    read = Job([["tank-cat", "t"], ["wc", "-l"]], prints=f"{lines.count}\n")
    store_one = Job([["tank-append", "t", "-m", RECORD]])
    yield bench.compare("store a file", peer.name, [(store, peer.store)] * BULK_PAIRS)
    yield bench.compare("read it all", peer.name, [(read, peer.read)] * BULK_PAIRS)
    yield bench.compare("store one record", peer.name, [(store_one, peer.store_one)] * SINGLE_PAIRS)


def sqlite(bench: Bench) -> Iterator[Result]:
    lines, path = flows(bench), bench.scratch / "log.db"
    sql = ["sqlite3", "-bail", str(path), "pragma synchronous=full"]

    def clear() -> None:
        path.unlink(missing_ok=True)
        bench.run(*sql, "pragma journal_mode=wal", "create table log(value)")

    load = [*sql, ".mode ascii", r'.separator "\037" "\n"', f".import '{lines.path}' log"]
    read = Job([[*sql, "select value from log"], ["wc", "-l"]], prints=f"{lines.count}\n")
    store_one = Job([[*sql, f"insert into log values('{RECORD}')"]])
    yield from race(bench, Peer("sqlite3", Job([load], clear), read, store_one))


@contextmanager
def redis_server(bench: Bench) -> Iterator[list[str]]:
    """Yields its client's command."""
    socket = bench.scratch / "redis.sock"
    server = ["redis-server", "--port", "0", "--unixsocket", socket.name, "--save", "",
              "--appendonly", "yes", "--appendfsync", "always",
              "--auto-aof-rewrite-percentage", "0"]
    # Debian's redis-server is a link to this program, which goes by the name that it is run under.
    program = shutil.which("redis-server") or "redis-check-rdb"
    with subprocess.Popen(server, executable=program, cwd=bench.scratch,
                          stdout=subprocess.DEVNULL) as process:
        try:
            deadline = time.monotonic() + PATIENCE
            while not socket.exists():
                if process.poll() is not None or time.monotonic() > deadline:
                    raise BenchError("redis-server did not start")
                time.sleep(0.01)
            yield ["redis-cli", "-s", str(socket)]
        finally:
            process.kill()


def encode_for_redis(lines: Path, commands: Path) -> None:
    head = b"*5\r\n$4\r\nXADD\r\n$3\r\nlog\r\n$1\r\n*\r\n$1\r\nv\r\n"
    with lines.open("rb") as source, commands.open("wb") as sink:
        sink.writelines(b"%s$%d\r\n%s\r\n" % (head, len(line) - 1, line[:-1]) for line in source)


def redis(bench: Bench) -> Iterator[Result]:
    lines, commands = flows(bench), bench.scratch / "commands"
    encode_for_redis(lines.path, commands)
    with redis_server(bench) as cli:
        store = Job([["cat", commands], [*cli, "--pipe"]], lambda: bench.run(*cli, "flushall"))
        # An entry is printed as its id, its field's name and its value.
        read = Job([[*cli, "--raw", "xrange", "log", "-", "+"], ["wc", "-l"]],
                   prints=f"{3 * lines.count}\n")
        store_one = Job([[*cli, "xadd", "log", "*", "v", RECORD]])
        yield from race(bench, Peer("Redis Streams", store, read, store_one))


def kafka_with_kcat(bench: Bench) -> Iterator[Result]:
    lines, one = flows(bench), bench.scratch / "one"
    one.write_text(f"{RECORD}\n")
    with kafka(bench) as broker:
        bench.run(*java(bench, "-XX:TieredStopAtLevel=1"), "org.apache.kafka.tools.TopicCommand",
                  "--bootstrap-server", broker.address, "--create", "--topic", "t",
                  "--config", "flush.messages=1")
        kcat = ["kcat", "-q", "-b", broker.address, "-t", "t"]
        send = [*kcat, "-P", "-X", "acks=all", "-l"]
        read = Job([[*kcat, "-C", "-c", str(lines.count), *ROOMY_QUEUE], ["wc", "-l"]],
                   prints=f"{lines.count}\n")
        yield from race(
            bench, Peer("Kafka, kcat", Job([[*send, lines.path]]), read, Job([[*send, one]]))
        )


def jq(bench: Bench) -> Iterator[Result]:
    """Both add up bytes by organization, and both must find the same number of those."""
    path = flows(bench).path
    count = ["events-count", "--organization-mode", str(path)]
    uuids = {line.split('"organization_uuid":')[1].split(",")[0]
             for line in bench.run(*count).splitlines()}
    theirs = Job([["jq", "-nR", JQ_TOTALS, path], ["wc", "-l"]], prints=f"{len(uuids)}\n")
    yield bench.compare("events-count", "jq", [(Job([count]), theirs)] * BULK_PAIRS)


def measure(bench: Bench) -> Iterator[Result]:
    peers: dict[str, Callable[[Bench], Iterator[Result]]] = {
        "sqlite3": sqlite, "redis-cli": redis, "jq": jq, "kcat": kafka_with_kcat
    }
    missing = [program for program in peers if not shutil.which(program)]
    for program, compare in peers.items():
        if program not in missing:
            yield from compare(bench)
    if missing:
        raise Unavailable(f"needs {', '.join(missing)}; run 'make setup-bench'")
