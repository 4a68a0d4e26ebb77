"""Runs everything at once on one directory, with random kills and a disk that fills."""

import argparse
import os
import random
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Callable

from arena import Arena, Broken, isolate, require
from roles import Roles

RESULTS = ("done", "killed", "full", "excused")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="test/soak", description=__doc__)
    parser.add_argument("--build", type=Path, default=os.environ.get("TANK_BUILD", "build"))
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--seed", type=int, default=1, help="the scheduler adds its own chance")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="save the data there on a failure")
    return parser.parse_args()


def take_turns(arena: Arena, turn: Callable[[random.Random], None], dice: random.Random) -> None:
    try:
        while not arena.is_over.wait(dice.uniform(0, 0.1)):
            turn(dice)
    finally:
        arena.is_over.set()


def soak(roles: Roles, seconds: int, seed: int) -> None:
    arena, turns = roles.arena, roles.everyone()
    roles.set_up()
    with ThreadPoolExecutor(len(turns)) as pool:
        workers = [pool.submit(take_turns, arena, turn, random.Random(f"{seed} {number}"))
                   for number, turn in enumerate(turns)]
        try:
            arena.is_over.wait(seconds)
        finally:
            arena.is_over.set()
    for worker in workers:
        worker.result()
    roles.catch_up()
    roles.check()
    for role in "append", "group", "retain", "compact":
        require(arena.tally[role, "killed"], f"{role} was never killed; give it more time")
    require(any(result == "full" for _, result in arena.tally), "no command met a full disk")
    require(arena.tally["kcat -P", "done"], "the server acknowledged nothing")


def report(roles: Roles) -> None:
    tally = roles.arena.tally
    print(f"{'':14}", *(f"{result:>8}" for result in RESULTS))
    for role in sorted({role for role, _ in tally} - {"set up", "check"}):
        print(f"{role:14}", *(f"{tally[role, result]:8}" for result in RESULTS))
    print(f"{len(roles.log.read)} records in the log, {len(roles.log.receipts)} with receipts")


def main() -> int:
    arguments = parse_arguments()
    isolate()
    with tempfile.TemporaryDirectory(prefix="tank-soak.") as directory:
        arena = Arena(Path(directory), arguments.build.resolve())
        roles = Roles(arena)
        arena.mount(64 + arguments.seconds)
        try:
            soak(roles, arguments.seconds, arguments.seed)
        except Broken as broken:
            print(f"soak: FAILED with seed {arguments.seed}: {broken}")
            if arguments.keep:
                shutil.rmtree(arguments.keep / "soak", ignore_errors=True)
                shutil.copytree(arena.disk / "data", arguments.keep / "soak")
            return 1
        finally:
            report(roles)
            arena.unmount()
    return 0


sys.exit(main())
