"""Those who share the data directory. Each call is one turn of one of them."""

import itertools
import json
import random
from functools import partial
from typing import Callable

from arena import KILLED, PATIENCE, Arena, require
from ledger import FORMAT, History, Table, check_bill

BROKER = "127.0.0.1:9092"  # in the soak's own network
PARTITIONS = 3
SMALL = "-c log.segment.bytes=32k"
OUT_OF_RANGE = 4
Dice = random.Random | None  # with none, the turn is not harmed and must succeed


def text(lines: list[str]) -> str:
    return "".join(line + "\n" for line in lines)


class Roles:
    def __init__(self, arena: Arena) -> None:
        self.arena = arena
        self.log, self.copy, self.once = History("log"), History("copy"), History("once")
        self.table = Table()
        self.runs = itertools.count()
        self.shipped = arena.outside / "shipped.log"

    def set_up(self) -> None:
        for command in (
            f"tank-mktopic log copy -p {PARTITIONS} {SMALL} -c log.retention.bytes=64k",
            f"tank-mktopic once counts {SMALL}",
            f"tank-mktopic table {SMALL} -c log.cleanup.policy=compact"
            " -c log.cleaner.delete.retention.secs=2",
            *(f"tank-group seek log {group} beginning" for group in ("audit", "copy", "bill")),
            "tank-group seek copy audit beginning",
        ):
            self.arena.run("set up", command)
        self.shipped.touch()

    def messages(self, history: History, dice: random.Random, most: int) -> list[str]:
        run = f"run-{next(self.runs)}"
        values = [json.dumps({"organization_uuid": dice.choice("abc"), "run": run, "line": line,
                              "pad": "x" * dice.randint(0, 200)})
                  for line in range(dice.randint(1, most))]
        history.sent.update(values)
        return values

    def append(self, dice: random.Random) -> None:
        values = self.messages(self.log, dice, 300)
        outcome = self.arena.run(
            "append", f"tank-append log -p {dice.randrange(PARTITIONS)} --receipt --compress "
            + dice.choice(["none", "none", "lz4", "zstd"]), text(values), dice)
        self.log.note_receipts(outcome.lines, values)
        self.log.acknowledged.update(values if outcome.has_succeeded else ())

    def append_with_id(self, dice: random.Random) -> None:
        values = self.messages(self.once, dice, 20)
        command = f"tank-append once --id {next(self.runs)}"
        while not self.arena.run("--id", command, text(values), dice).has_succeeded:
            continue
        self.once.acknowledged.update(values)

    def ship(self, dice: Dice) -> None:
        values = self.messages(self.once, dice, 20) if dice else []
        with open(self.shipped, "a") as file:
            file.write(text(values))
        self.once.acknowledged.update(values)  # by the last turn, if by no other
        self.arena.run("--resume", f"tank-append once --resume {self.shipped}", dice=dice)

    def update_table(self, prefix: str, dice: random.Random) -> None:
        run = next(self.runs)
        updates = [(f"{prefix}{dice.randrange(200)}",
                    "" if dice.random() < 0.2 else f"{run}.{line}".ljust(80, "x"))
                   for line in range(dice.randint(1, 100))]
        outcome = self.arena.run("update", "tank-append table -K : -Z",
                                 text([":".join(update) for update in updates]), dice)
        for key, value in updates:
            self.table.note(key, value, outcome.has_succeeded)
        outcome = self.arena.run("--latest", "tank-cat table --latest -K :", dice=dice)
        if outcome.has_succeeded:
            self.table.check(outcome.lines, prefix)

    def audit(self, history: History, dice: Dice) -> None:
        outcome = self.arena.run("group", f"tank-cat {history.topic} -g audit -F {FORMAT}",
                                 dice=dice)
        history.note_read(outcome.lines, by_group=True)

    def glimpse(self, dice: random.Random) -> None:
        outcome = self.arena.run("read", f"tank-cat log -F {FORMAT}", "", dice, [OUT_OF_RANGE])
        self.log.note_read(outcome.lines, by_group=False)

    def relay(self, dice: Dice) -> None:
        self.arena.run("tank-run", "tank-run log -g copy --wait --batch 500 --to copy -- cat",
                       dice=dice)

    def count(self, dice: Dice) -> None:
        self.arena.run("events-count", "events-count --organization-mode -t log -T counts -g bill",
                       dice=dice)

    def retain(self, dice: Dice) -> None:
        self.arena.run("retain", "tank-retain log copy --keep-unread", dice=dice)

    def compact(self, dice: Dice) -> None:
        self.arena.run("compact", "tank-compact table --force", dice=dice)

    def serve(self, dice: random.Random) -> None:
        server = self.arena.start(["tank-serve", "--listen", BROKER])
        self.arena.is_over.wait(dice.uniform(0.5, 5))
        server.kill()
        errors = server.communicate(timeout=PATIENCE)[1]
        require(server.returncode == KILLED, f"tank-serve ended with {server.returncode}: {errors}")
        self.arena.tally["serve", "killed"] += 1

    def produce(self, dice: random.Random) -> None:
        """An idempotent producer sends again across the server's deaths, and adds nothing twice."""
        values = self.messages(self.log, dice, 100)
        outcome = self.arena.run(
            "kcat -P", f"kcat -P -E -b {BROKER} -t log -p {dice.randrange(PARTITIONS)} "
            "-X enable.idempotence=true -X message.timeout.ms=4000 -X reconnect.backoff.max.ms=200",
            text(values), dice, excused=[1])
        self.log.acknowledged.update(values if outcome.has_succeeded else ())

    def fetch(self, dice: random.Random) -> None:
        outcome = self.arena.run("kcat -C", f"kcat -C -b {BROKER} -t log -o -200 -e -q -m 2 "
                                 f"-X check.crcs=true -X fetch.wait.max.ms=20 -f {FORMAT}",
                                 dice=dice, excused=[1])
        self.log.note_read(outcome.lines, by_group=False)

    def everyone(self) -> list[Callable[[random.Random], None]]:
        return [self.append, self.append, self.append_with_id, self.ship,
                partial(self.update_table, "a"), partial(self.update_table, "b"),
                partial(self.audit, self.log), partial(self.audit, self.copy), self.glimpse,
                self.relay, self.count, self.retain, self.compact, self.serve, self.produce,
                self.fetch, self.arena.fill_disk]

    def catch_up(self) -> None:
        """With no repair by hand."""
        for turn in self.ship, self.relay, self.count, self.compact:
            turn(None)
        for history in self.log, self.copy, self.once:
            self.audit(history, None)
        self.retain(None)

    def check(self) -> None:
        self.copy.sent = self.copy.acknowledged = set(self.log.read.values())
        for history in self.log, self.copy, self.once:
            history.check()
            history.check_order()
        self.table.check(self.arena.run("check", "tank-cat table --latest -K :").lines)
        check_bill(self.arena.run("check", "tank-cat counts").lines, self.log.read.values())
        require(len(self.arena.run("check", "tank-cat log").lines) < len(self.log.read),
                "retention removed nothing")
        # An append mends the torn tail that the last kill may have left.
        for topic in "log", "copy", "once", "counts", "table":
            for partition in range(PARTITIONS if topic in ("log", "copy") else 1):
                self.arena.run("check", f"tank-append {topic} -p {partition} -k last -m last")
        self.arena.run("check", "tank-fsck --all")
