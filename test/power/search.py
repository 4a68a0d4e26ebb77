"""The search for a cut that breaks a promise."""

import random
from dataclasses import dataclass

import losses
from box import Broken
from events import Printed, Succeeded
from judge import Failure, Judge
from scenario import Scenario
from timeline import Studio, SyncFilter, Timeline

# What a killed run left unsynced is at risk only until the rerun's first syncs.
RERUN_SYNCS = 3


@dataclass
class Effort:
    cuts: int
    reruns: int
    sweeps: bool
    kills: bool


@dataclass
class Search:
    studio: Studio
    judge: Judge
    dice: random.Random
    ignores: SyncFilter

    def seed(self) -> int:
        return self.dice.getrandbits(32)

    def sample(self, timeline: Timeline, count: int) -> None:
        """All that is unsynced goes at each acknowledgement, and anything at `count` moments."""
        # Just before a sync, every state that was possible since the last one still is.
        indexes = [*timeline.before_syncs() * 4, *timeline.indexes()]
        chosen = self.dice.choices(indexes, k=count)
        for moment in timeline.moments(self.ignores):
            if isinstance(timeline.events[moment.index - 1], (Printed, Succeeded)):
                self.judge.cut(timeline, moment, losses.everything(moment.disk), self.seed())
            for _ in range(chosen.count(moment.index)):
                self.judge.cut(timeline, moment, losses.any_one(moment.disk, self.dice),
                               self.seed())

    def sweep(self, timeline: Timeline, syncs: int | None = None) -> None:
        """Each single loss, before each sync, or each of the first few, and at the end."""
        indexes = {*timeline.before_syncs()[:syncs], len(timeline.events)}
        for moment in timeline.moments(self.ignores):
            for loss in losses.single(moment.disk) if moment.index in indexes else ():
                self.judge.cut(timeline, moment, loss, self.seed())

    def interrupted(self, parent: Timeline, index: int, by_kill: bool) -> Timeline:
        moment = parent.moment(index)
        loss, seed = losses.any_one(moment.disk, self.dice), self.seed()
        try:
            if by_kill:
                return self.studio.killed(parent, index)
            self.judge.cut(parent, moment, loss, seed)
            return self.studio.cut(parent, moment, loss, seed)
        except Broken as broken:
            how = "killed" if by_kill else "cut"
            state = moment.disk.image() if by_kill else parent.after_cut(moment, loss, seed)
            raise Failure([str(broken), *parent.story, f"{how} {parent.place(index)}"],
                          state) from None

    def run(self, scenario: Scenario, effort: Effort) -> None:
        try:
            straight = self.studio.straight(scenario)
        except Broken as broken:
            raise Failure([str(broken), "with no cut at all"], {}) from None
        self.sample(straight, effort.cuts)
        if effort.sweeps:
            self.sweep(straight)
        for index in straight.before_syncs() if effort.kills else ():
            rerun = self.interrupted(straight, index, by_kill=True)
            self.sample(rerun, effort.cuts // 8)
            if effort.sweeps:
                self.sweep(rerun, RERUN_SYNCS)
        for number in range(effort.reruns):
            # Two kills for each cut, and now and then a second interruption.
            timeline = straight
            for _ in range(1 + (number % 4 == 3)):
                index = self.dice.choice([*timeline.before_syncs() * 4, *timeline.indexes()[:-1]])
                timeline = self.interrupted(timeline, index, by_kill=number % 3 != 2)
            self.sample(timeline, effort.cuts // 4)
