"""The place where the commands run, and the harm that is done to them there."""

import errno
import fcntl
import os
import random
import socket
import struct
import subprocess
import sys
import threading
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Sequence

PATIENCE = 120
KILLED = -9
KILL_ODDS = 0.5
FATAL_CALLS = "write pwrite64 fsync fdatasync ?renameat,renameat2 unlinkat ftruncate".split()
IS_ISOLATED = "TANK_SOAK_IS_ISOLATED"
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


class Broken(Exception):
    """A promise is not kept."""


def require(condition: object, promise: str) -> None:
    if not condition:
        raise Broken(promise)


def isolate() -> None:
    """Starts over with mounts and a loopback of its own, which end with it. It needs no root."""
    if IS_ISOLATED not in os.environ:
        os.environ[IS_ISOLATED] = "1"
        as_root = ["--map-root-user"] if os.geteuid() else []
        os.execvp("unshare", ["unshare", *as_root, "--mount", "--net", *sys.orig_argv])
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def killed_at_a_call(dice: random.Random) -> list[str]:
    """What goes before a command. Most are over before a timer could kill them."""
    calls = ",".join(dice.sample(FATAL_CALLS, 3))
    return ["strace", "-f", "-qq", "-o", os.devnull, "-e", f"trace={calls}",
            "-E", "LSAN_OPTIONS=detect_leaks=0",
            "-e", f"inject={calls}:signal=KILL:when={dice.choice([1, 1, 2, 2, 3, 4, 6, 9])}"]


@dataclass
class Outcome:
    has_succeeded: bool
    lines: list[str]  # of standard output; only whole ones


class Arena:
    def __init__(self, directory: Path, build: Path) -> None:
        self.outside = directory
        self.disk = directory / "disk"
        self.environment = os.environ | {
            "TANK_DIR": str(self.disk / "data"), "PATH": f"{build}/bin:{os.environ['PATH']}"}
        self.is_over = threading.Event()  # from then on, no harm is done
        self.tally: Counter[tuple[str, str]] = Counter()
        self.usual_seconds: dict[str, float] = {}

    def mount(self, megabytes: int) -> None:
        self.disk.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", self.disk],
                       check=True)

    def unmount(self) -> None:
        subprocess.run(["umount", "--lazy", self.disk], check=True)

    def start(self, command: Sequence[str]) -> "subprocess.Popen[str]":
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                stderr=subprocess.PIPE, env=self.environment, text=True)

    def run(self, role: str, command: str, stdin: str = "", dice: random.Random | None = None,
            excused: Sequence[int] = ()) -> Outcome:
        """With dice it may be killed, and may find the disk full. Any other failure is Broken."""
        words, delay, is_doomed = command.split(), float(PATIENCE), False
        if dice and not self.is_over.is_set() and dice.random() < KILL_ODDS:
            is_doomed = True
            if words[0] != "kcat" and dice.random() < 0.7:
                words = killed_at_a_call(dice) + words
            else:
                delay = dice.random() ** 2 * self.usual_seconds.get(role, 0)
        began, process = time.monotonic(), self.start(words)
        killer = threading.Timer(delay, process.kill)
        killer.start()
        output, errors = process.communicate(stdin)
        killer.cancel()
        status = process.returncode
        if status == 0:
            self.usual_seconds[role], result = time.monotonic() - began, "done"
        elif status == KILLED and is_doomed:
            result = "killed"
        elif dice and status == 1 and os.strerror(errno.ENOSPC) in errors:
            result = "full"
        else:
            require(status in excused, f"{command}: exit status {status}: {errors.strip()}")
            result = "excused"
        self.tally[role, result] += 1
        return Outcome(status == 0, output.split("\n")[:-1])

    def fill_disk(self, dice: random.Random) -> None:
        """Takes all but a few pages for a while, and whatever is freed meanwhile."""
        if self.is_over.wait(dice.uniform(1, 4)):
            return
        ballast, until = self.disk / "ballast", time.monotonic() + dice.uniform(0.3, 1.5)
        with open(ballast, "ab", buffering=0) as file:
            while time.monotonic() < until and not self.is_over.wait(0.05):
                space = os.statvfs(self.disk)
                pages = space.f_bavail - dice.randint(0, 8)
                try:
                    if pages > 0:
                        os.posix_fallocate(file.fileno(), os.fstat(file.fileno()).st_size,
                                           pages * space.f_frsize)
                except OSError as error:
                    if error.errno != errno.ENOSPC:  # a command took some of it first
                        raise
        ballast.unlink()
