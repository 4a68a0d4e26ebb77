"""A scenario is some commands, and what must hold wherever the power fails among them."""

from dataclasses import dataclass, field
from typing import Iterable, Sequence

from box import Box, Record, parse_records
from events import Event, Printed, Started, Succeeded

# Small, so that a few records roll a segment and add to its indexes.
SMALL = "-c log.segment.bytes=2k -c log.index.interval.bytes=128"
FIRST_RUN = 1750000000


@dataclass(frozen=True)
class Step:
    name: str
    command: str  # {run} becomes a time, in seconds, that no other run has
    stdin: str = ""
    output: str = ""  # a file on the disk that it appends to, instead of printing
    statuses: tuple[int, ...] = (0,)

    def for_run(self, number: int) -> str:
        return self.command.replace("{run}", str(FIRST_RUN + number))


@dataclass(frozen=True)
class Run:
    step: str
    number: int
    printed: str = ""
    has_succeeded: bool = False


@dataclass(frozen=True)
class History:
    """What the user knew when the power failed."""

    runs: tuple[Run, ...] = ()

    def after(self, events: Iterable[Event]) -> "History":
        runs = list(self.runs)
        for event in events:
            if isinstance(event, Started):
                runs.append(Run(event.step, len(runs)))
            elif isinstance(event, Printed):
                last = runs[-1]
                runs[-1] = Run(last.step, last.number, last.printed + event.data.decode())
            elif isinstance(event, Succeeded):
                runs[-1] = Run(runs[-1].step, runs[-1].number, runs[-1].printed, True)
        return History(tuple(runs))

    def began(self, step: str) -> bool:
        return any(run.step == step for run in self.runs)

    def did(self, step: str) -> bool:
        return any(run.step == step and run.has_succeeded for run in self.runs)

    def records_printed(self, step: str) -> list[Record]:
        return [record for run in self.runs if run.step == step
                for record in parse_records(run.printed)]


@dataclass
class Scenario:
    name: str
    steps: Sequence[Step] = ()
    # What others do between a kill or a cut and the rerun.
    meanwhile: Sequence[Step] = ()
    # Those that must take an append afterwards, above these offsets if any are given.
    topics: Sequence[str] = ("t",)
    used_offsets: dict[int, int] = field(default_factory=dict)
    stays_damaged: bool = False
    # TANK's format cannot show a sector of zeros in the middle of a batch; see tank-bundle(5).
    sees_holes: bool = True

    def prepare(self, box: Box) -> None:
        """Makes what is safely on the disk before the steps begin."""
        raise NotImplementedError

    def check(self, box: Box, history: History) -> None:
        """Only reads. It is called after the cut, and again once every step has succeeded."""
        raise NotImplementedError

    def remaining(self, history: History) -> list[Step]:
        return [step for step in self.steps if not history.did(step.name)]


def lines(first: int, count: int, keys: int = 0) -> list[str]:
    """Distinct values of 100 bytes, after one of so many keys and a colon if `keys` is given."""
    return [(f"k{number % keys}:" if keys else "") + f"{number:05}".ljust(100, "x")
            for number in range(first, first + count)]


def text(values: Iterable[str]) -> str:
    return "".join(value + "\n" for value in values)
