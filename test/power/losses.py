"""Which of the countless states that a cut may leave are worth building."""

import random
from typing import Iterator

from disk import Disk, Fate, Loss


def everything(disk: Disk) -> Loss:
    return Loss(frozenset(change.event.serial for change in disk.changes),
                tuple((inode, Fate.MISSING) for inode in disk.unsynced_files()))


def single(disk: Disk) -> Iterator[Loss]:
    """Each thing lost alone, and each kept alone. Most faults are one thing overtaking another."""
    all_lost = everything(disk)
    yield all_lost
    yield Loss()
    for change in disk.changes:
        yield Loss(frozenset([change.event.serial]))
        yield Loss(all_lost.changes - disk.with_forerunners([change]), all_lost.files)
    for inode in disk.unsynced_files():
        for fate in Fate:
            yield Loss(files=((inode, fate),))
        yield Loss(all_lost.changes, tuple(each for each in all_lost.files if each[0] != inode))


def mixed(disk: Disk, dice: random.Random) -> Loss:
    odds = dice.choice([0, 0.2, 0.5])
    return Loss(frozenset(change.event.serial for change in disk.changes if dice.random() < odds),
                tuple((inode, dice.choice(list(Fate))) for inode in disk.unsynced_files()
                      if dice.random() < 0.6))


def any_one(disk: Disk, dice: random.Random) -> Loss:
    return mixed(disk, dice) if dice.random() < 0.5 else dice.choice(list(single(disk)))
