"""durable.py TRACE: checks a log of strace -f -y for what a power cut could have taken.

A file's bytes are safe once it is synced, and its name once its directory is. Indexes, hints and
spans are made anew from the segments, and a lock file holds nothing, so they need neither.
"""
import os
import re
import sys

EXPENDABLE = re.compile(r"(index|/\.hint|/\.spans|/\.maintenance)$")
CALL = re.compile(r"(\w+)\((.*)\) += (-?\d+)(?:<(.*)>)?")
WRITES = {"write", "pwrite64", "writev", "pwritev", "ftruncate"}


def calls(trace):
    """Yields each successful call as it ends, joining those that another thread interrupted."""
    begun = {}
    for line in trace:
        pid, text = line.rstrip("\n").split(None, 1)
        if text.endswith("<unfinished ...>"):
            begun[pid] = text[:-len(" <unfinished ...>")]
            continue
        if text.startswith("<..."):
            text = begun.pop(pid) + text.split("resumed>", 1)[1]
        match = CALL.match(text)
        if match and int(match[3]) >= 0:
            yield match[1], match[2], match[4]


def named_paths(arguments):
    return [os.path.abspath(os.path.join(directory, name))
            for directory, name in re.findall(r'(?:<([^>]*)>, )?"([^"]*)"', arguments)]


def check(trace):
    unsynced, syncs = set(), 0

    def require_synced(moment, below=""):
        exposed = sorted(path for path in unsynced if (path + "/").startswith(below))
        if exposed:
            sys.exit(f"not synced at {moment}: {', '.join(exposed)}")

    for name, arguments, opened in calls(trace):
        descriptor = re.match(r"(\d+)<([^>]*)>", arguments)
        if name in WRITES and descriptor[1] == "1":
            require_synced("a write to standard output")
        elif name in WRITES and int(descriptor[1]) > 2:
            if descriptor[2].startswith("/") and not EXPENDABLE.search(descriptor[2]):
                unsynced.add(descriptor[2])
        elif name in ("fsync", "fdatasync"):
            unsynced.discard(descriptor[2])
            syncs += 1
        elif name == "openat" and "O_CREAT" in arguments and not EXPENDABLE.search(opened):
            unsynced.add(os.path.dirname(opened))
        elif name.startswith("mkdir"):
            unsynced.add(os.path.dirname(named_paths(arguments)[0]))
        elif name.startswith(("rename", "link")):
            old, new = named_paths(arguments)
            require_synced(f"the rename of {old}", old + "/")
            if not EXPENDABLE.search(new):
                unsynced.add(os.path.dirname(new))
    require_synced("the end")
    if not syncs:
        sys.exit("nothing was synced")


if __name__ == "__main__":
    with open(sys.argv[1], encoding="latin-1") as log:
        check(log)
