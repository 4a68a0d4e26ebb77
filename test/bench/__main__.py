"""Measure each job beside the plain tool that bounds it. Exits 1 if a "must" is missed.

An area is a module in areas/ with a function `measure(bench)` that yields results.
"""
import argparse
import importlib
import pkgutil
import signal
import sys
import tempfile
from pathlib import Path

import report
from harness import Bench, BenchError, Unavailable


def measure(area: str, home: Path, records: int) -> bool:
    """An area that cannot run does not stop the others."""
    passed = True
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=home) as scratch:
        bench = Bench(home.parent / "bin", home, Path(scratch), records)
        try:
            for result in importlib.import_module(f"areas.{area}").measure(bench):
                report.print_row(result)
                passed &= not result.is_missed
        except Unavailable as reason:
            print(f"{area}: not measured: {reason}", flush=True)
        except (BenchError, OSError) as error:
            print(f"make bench: {area}: {error}", file=sys.stderr)
            return False
    return passed


def main() -> int:
    areas = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent / "areas")])]
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("only", nargs="*", metavar="AREA", help=", ".join(areas))
    options = parser.parse_args()
    for area in options.only:
        if area not in areas:
            parser.error(f"no area '{area}'; there are: {', '.join(areas)}")
    if options.records < 1000:
        parser.error("give at least 1000 records")

    # Not under /tmp, which may be in memory, where a sync costs nothing.
    home = options.build.resolve() / "bench"
    home.mkdir(parents=True, exist_ok=True)
    report.print_heading(home, options.records)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the scratch is removed
    passed = [measure(area, home, options.records) for area in options.only or areas]
    return 0 if all(passed) else 1


try:
    sys.exit(main())
except KeyboardInterrupt:
    sys.exit("make bench: interrupted")
