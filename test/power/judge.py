"""Puts a state that a cut may leave on a real file system, and holds the commands to it."""

from dataclasses import dataclass, field

import image
from box import PROBE, Box, Broken, require
from disk import Loss
from events import Printed, Started, Succeeded
from scenario import History, Scenario
from timeline import Moment, Timeline


@dataclass
class Failure(Exception):
    story: list[str]
    state: image.Image


def append_everywhere(box: Box, scenario: Scenario) -> None:
    for topic in filter(box.has_topic, scenario.topics):
        for partition in range(box.partitions(topic)):
            receipt = box.run(f"tank-append {topic} -p {partition} -k {PROBE} -m '' --receipt")
            offset = int(receipt.output.split()[1])
            require(offset > scenario.used_offsets.get(partition, -1),
                    f"{topic}/{partition}: offset {offset} is used again")


def finish_steps(box: Box, scenario: Scenario, history: History) -> History:
    for step in scenario.remaining(history):
        command = step.for_run(len(history.runs))
        printed = box.run(command, step.stdin, step.statuses).output.encode()
        if step.output:
            with open(box.root / step.output, "ab") as output:
                output.write(printed)
        history = history.after([Started(step.name), Printed(printed), Succeeded()])
    return history


def examine(box: Box, scenario: Scenario, history: History, appends_first: bool) -> None:
    scenario.check(box, history)
    if appends_first:
        append_everywhere(box, scenario)
    history = finish_steps(box, scenario, history)
    if not appends_first:
        append_everywhere(box, scenario)
    try:
        scenario.check(box, history)
    except Broken as broken:
        raise Broken(f"after the rerun: {broken}") from None
    box.run("tank-fsck --all" + " --repair" * scenario.stays_damaged)


@dataclass
class Judge:
    box: Box
    seen: set[int] = field(default_factory=set)

    def cut(self, timeline: Timeline, moment: Moment, loss: Loss, seed: int) -> None:
        """Raises Failure. A state that it has seen before costs nothing."""
        state = timeline.after_cut(moment, loss, seed)
        key = hash((timeline.scenario.name, image.contents(state), moment.history))
        if key in self.seen:
            return
        image.store(state, self.box.root)
        try:
            examine(self.box, timeline.scenario, moment.history, appends_first=seed % 2 == 1)
        except Broken as broken:
            raise Failure([str(broken), *timeline.story, f"cut {timeline.place(moment.index)}",
                           *moment.disk.describe(loss)], state) from None
        self.seen.add(key)
