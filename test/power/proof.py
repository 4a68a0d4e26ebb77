"""Shows that the harness can fail, by taking each sync in the source out in turn.

A sync is taken out of the recording, not of the program. That comes to the same, since a sync that
succeeds has no effect that a program can see.
"""

import fnmatch
import random
from typing import Iterator

import losses
import sites
from box import Box
from disk import Disk, Fate, Loss
from events import Printed, Succeeded, Sync
from judge import Failure, Judge
from scenario import Scenario
from search import Search
from timeline import Moment, Studio, Timeline
from witnesses import NEEDED, UNSHOWN

STATES_PER_TIMELINE = 40
SECOND_CUTS = 12


def exposed_losses(whole: Disk, weakened: Disk) -> Iterator[Loss]:
    """Of what only the missing sync would have kept."""
    pending = {change.event.serial for change in whole.changes}
    changes = [each.event.serial for each in weakened.changes if each.event.serial not in pending]
    files = [inode for inode in weakened.unsynced_files()
             if weakened.files[inode] != whole.files[inode]]
    if not changes and not files:
        return
    yield losses.everything(weakened)
    yield Loss(frozenset(changes), tuple((inode, Fate.MISSING) for inode in files))
    for serial in changes:
        yield Loss(frozenset([serial]))
    for inode in files:
        others = tuple((each, Fate.HOLED) for each in whole.unsynced_files() if each != inode)
        yield Loss(files=((inode, Fate.MISSING), *others))
        for fate in Fate.ZEROED, Fate.TORN, Fate.HOLED:
            yield Loss(files=((inode, fate),))


def is_telling(timeline: Timeline, moment: Moment) -> bool:
    events = timeline.events
    return (isinstance(events[moment.index - 1], (Printed, Succeeded))
            or isinstance(events[moment.index], Sync))


def fails_without(site: str, timeline: Timeline, search: Search) -> Failure | None:
    def candidates() -> Iterator[tuple[Moment, Moment, Loss]]:
        for whole, weakened in zip(timeline.moments(),
                                   timeline.moments(lambda sync: sync.site == site)):
            if is_telling(timeline, whole):
                for loss in exposed_losses(whole.disk, weakened.disk):
                    yield whole, weakened, loss

    count = sum(1 for _ in candidates())
    chosen = search.dice.sample(range(count), min(count, STATES_PER_TIMELINE))
    for number, (whole, weakened, loss) in enumerate(candidates()):
        if number not in chosen:
            continue
        seed = search.seed()
        try:
            search.judge.cut(timeline, weakened, loss, seed)
        except Failure as failure:
            search.judge.cut(timeline, whole, loss, seed)  # with the sync, the same cut must pass
            return failure
    return None


def timelines(scenario: Scenario, search: Search) -> Iterator[Timeline]:
    """Many syncs matter only to a run that follows a kill or a cut."""
    straight = search.studio.straight(scenario)
    yield straight
    indexes = straight.before_syncs()
    for index in search.dice.sample(indexes, len(indexes)):
        yield search.interrupted(straight, index, by_kill=True)
    for index in search.dice.choices(indexes, k=SECOND_CUTS):
        yield search.interrupted(straight, index, by_kill=False)


def shows_need(scenario: Scenario, wanted: list[str], search: Search) -> bool:
    try:
        for timeline in timelines(scenario, search):
            for site in list(wanted):
                if failure := fails_without(site, timeline, search):
                    print(f"needed   {site}: {scenario.name}: {failure.story[0]}", flush=True)
                    wanted.remove(site)
            if not wanted:
                return True
    except Failure as failure:
        print("FAILED with every sync in place:", "\n    ".join(failure.story))
    for site in wanted:
        print(f"FAILED   {site}: {scenario.name} passes without it", flush=True)
    return False


def is_all_listed() -> bool:
    listed = {site for group in NEEDED.values() for site in group}
    unlisted = []
    for site in sorted(set(sites.everywhere()) - listed):
        reasons = [why for pattern, why in UNSHOWN.items() if fnmatch.fnmatch(site, pattern)]
        if reasons:
            print(f"unshown  {site}: {reasons[0]}")
        else:
            print(f"FAILED   {site}: is not in witnesses.py")
            unlisted.append(site)
    return not unlisted


def holds(box: Box, scenarios: list[Scenario], pattern: str, seed: int) -> bool:
    results = [pattern != "*" or is_all_listed()]
    for scenario in scenarios:
        search = Search(Studio(box, box.programs.parent / "callers.so"), Judge(box),
                        random.Random(seed), ignores=lambda _: False)
        if wanted := fnmatch.filter(NEEDED.get(scenario.name, []), pattern):
            results.append(shows_need(scenario, wanted, search))
    return all(results)
