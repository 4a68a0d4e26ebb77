"""The benchmark's invented input: the same on every run, and made only once."""
import random
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from harness import Bench

CHUNK = 10_000
SENSORS = 200
ORGANIZATIONS = 8
SERVICES = [("https", 443), ("dns", 53), ("imap", 143), ("ldap", 389), ("mqtt", 1883)]
REMARKS = ["fine", "window full", "Zürich core", r"peer \"b2\"", r"share \\nas", "서울 pop"]


@dataclass(frozen=True)
class Lines:
    path: Path
    count: int


def flows(bench: Bench) -> Lines:
    """Network-flow events in JSON, about 325 bytes a line.

    One in 50 has a top-level product_name, and one in 100 has no organization_uuid.
    """
    return _cached(bench, "flows", bench.records, _flow_chunks)


def short_lines(bench: Bench) -> Lines:
    """Lines of 20 bytes, where the cost is per record and not per byte."""
    return _cached(bench, "short", 5 * bench.records, _short_chunks)


def _cached(bench: Bench, name: str, count: int, chunks: Callable[[int], Iterator[str]]) -> Lines:
    edition = zlib.crc32(Path(__file__).read_bytes())
    path = bench.cache / f"{name}-{count}-{edition:08x}"
    if not path.exists():
        for outdated in bench.cache.glob(f"{name}-{count}-*"):
            outdated.unlink()
        draft = bench.scratch / name
        with draft.open("w", encoding="utf-8") as file:
            file.writelines(chunks(count))
        draft.rename(path)
    return Lines(path, count)


def _ranges(count: int) -> Iterator[range]:
    return (range(first, min(first + CHUNK, count)) for first in range(0, count, CHUNK))


def _short_chunks(count: int) -> Iterator[str]:
    for numbers in _ranges(count):
        yield "".join(f"tick {number:014}\n" for number in numbers)


def _origin(rng: random.Random, number: int) -> str:
    sensor = rng.randrange(SENSORS)
    text = f'"sensor_uuid":"9b1d77c4-52aa-4e03-a6f1-{sensor:012x}"'
    if number % 100:
        text += f',"organization_uuid":"org-{sensor % ORGANIZATIONS}"'
    if number % 50 == 25:
        text += ',"product_name":"Teldat V"'
    return text


def _endpoints(rng: random.Random, _: int) -> str:
    service, port = rng.choice(SERVICES)
    return (
        f'"src":"203.0.113.{rng.randrange(256)}","src_port":{rng.randrange(1024, 65536)},'
        f'"dst":"192.0.2.{rng.randrange(256)}","dst_port":{port},"application":"{service}"'
    )


def _details(rng: random.Random, _: int) -> str:
    return (
        f'"site":{{"lat":{rng.uniform(-60, 60):.3f},"lon":{rng.uniform(-99, 99):.3f}}},'
        f'"flags":[null,"v{rng.randrange(32)}",false],"remark":"{rng.choice(REMARKS)}"'
    )


def _flow_chunks(count: int) -> Iterator[str]:
    """Draws each event's parts from pools, which is far quicker than drawing each field."""
    rng = random.Random(325)
    pools = [[part(rng, n) for n in range(50_000)] for part in (_origin, _endpoints, _details)]
    for numbers in _ranges(count):
        columns = [rng.choices(pool, k=len(numbers)) for pool in (*pools, range(40, 1_000_000))]
        yield "".join(
            f'{{"timestamp":{1_780_000_000 + number // 500},"type":"netflowv9",{origin},'
            f'{endpoints},"bytes":{size},"pkts":{size // 1400 + 1},{details}}}\n'
            for number, origin, endpoints, details, size in zip(numbers, *columns)
        )
