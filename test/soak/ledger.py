"""What was sent, acknowledged and read during a soak, and whether those agree."""

import json
from collections import Counter
from dataclasses import dataclass, field
from typing import Iterable, Sequence

from arena import require

FORMAT = r"%p|%o|%s\n"
Place = tuple[int, int]  # partition and offset


@dataclass
class History:
    """Of one topic, whose values are all distinct."""

    topic: str
    sent: set[str] = field(default_factory=set)
    acknowledged: set[str] = field(default_factory=set)
    receipts: dict[Place, str] = field(default_factory=dict)
    read: dict[Place, str] = field(default_factory=dict)  # by the group that must miss nothing
    glimpsed: dict[Place, str] = field(default_factory=dict)  # by anyone

    def note_receipts(self, receipts: Iterable[str], values: list[str]) -> None:
        """For a run that wrote to one partition, in order."""
        unclaimed = iter(values)
        for receipt in receipts:
            partition, first, last = map(int, receipt.split())
            for offset, value in zip(range(first, last + 1), unclaimed):
                require(self.receipts.setdefault((partition, offset), value) == value,
                        f"{self.topic}/{partition}: offset {offset} has two receipts")

    def note_read(self, lines: Iterable[str], by_group: bool) -> None:
        last: dict[int, int] = {}
        for line in lines:
            first, second, value = line.split("|")
            partition, offset = place = int(first), int(second)
            require(offset > last.get(partition, -1), f"{self.topic}: {place} is out of order")
            require(self.glimpsed.setdefault(place, value) == value,
                    f"{self.topic}: {place} was read with two values")
            last[partition] = offset
            if by_group:
                self.read[place] = value

    def check(self) -> None:
        values = set(self.read.values())
        problems: dict[str, Sequence[object]] = {
            "were stored twice": [each for each, times in Counter(self.read.values()).items()
                                  if times > 1],
            "were never sent": list(values - self.sent),
            "were acknowledged, and are gone": list(self.acknowledged - values),
            "are not where their receipts say": list(self.receipts.items() - self.read.items()),
            "were read, but not by the group": list(self.glimpsed.items() - self.read.items()),
        }
        for problem, culprits in problems.items():
            require(not culprits, f"{self.topic}: {len(culprits)} records {problem}, such as "
                    f"{culprits[:1]}")
        require(values, f"{self.topic}: nothing was stored")

    def check_order(self) -> None:
        """Each run's records are in the order of its lines."""
        last: dict[tuple[int, str], int] = {}
        for (partition, offset), value in sorted(self.read.items()):
            message = json.loads(value)
            require(message["line"] > last.get((partition, message["run"]), -1),
                    f"{self.topic}/{partition}: offset {offset} overtook a line of its run")
            last[partition, message["run"]] = message["line"]


@dataclass
class Table:
    """A compacted topic. Each key has one writer, and the empty value is a tombstone."""

    allowed: dict[str, set[str]] = field(default_factory=dict)

    def note(self, key: str, value: str, is_acknowledged: bool) -> None:
        earlier = set() if is_acknowledged else self.allowed.get(key, {""})
        self.allowed[key] = earlier | {value}

    def check(self, lines: Iterable[str], prefix: str = "") -> None:
        latest = dict(line.split(":", 1) for line in lines if line.startswith(prefix))
        for key in latest.keys() | {key for key in list(self.allowed) if key.startswith(prefix)}:
            require(latest.get(key, "") in self.allowed.get(key, ()),
                    f"table: {key} is '{latest.get(key, '')}', not one of {self.allowed.get(key)}")


def check_bill(counts: Iterable[str], messages: Iterable[str]) -> None:
    due: Counter[str] = Counter()
    for message in messages:
        due[json.loads(message)["organization_uuid"]] += len(message)
    billed: Counter[str] = Counter()
    for count in map(json.loads, counts):
        billed[count["organization_uuid"]] += count["value"]
    require(billed == due, f"counts: {billed} were billed, not {due}")
