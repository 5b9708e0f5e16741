"""Measures symd beside its peers, and prints a Markdown table, which build/benchmarks.md keeps.

The corpus, about 1.1 GB of Debian packages, is fetched on first use into $SYMD_CORPUS_DIR, by
default ~/.cache/symd-corpus.
"""

import argparse
import importlib
import os
import pkgutil
import platform
import re
import sys
import time
import traceback
from pathlib import Path

from bench import page, targets
from bench.session import Session
from bench.target import HEADER, Row, Target, name_order
from support import corpus
from support.process import MissingToolError


def all_targets() -> list[Target]:
    modules = pkgutil.iter_modules(targets.__path__, f"{targets.__name__}.")
    values = (v for module in modules for v in vars(importlib.import_module(module.name)).values())
    found = dict.fromkeys(value for value in values if isinstance(value, Target))
    return sorted(found, key=lambda target: name_order(target.name))


def is_named(target: Target, name: str) -> bool:
    """T7 stands for T7a and T7b."""
    return bool(re.fullmatch(f"{re.escape(name)}[a-z]?", target.name, re.IGNORECASE))


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
        f"{memory_gib:.0f} GiB, Linux {platform.release()}; "
        f"load average {os.getloadavg()[0]:.1f} at the start."
    )


def parse_arguments(known: list[Target]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description=__doc__,
        epilog="targets:\n" + "\n".join(f"  {t.name:8} {t.work}" for t in known),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("targets", nargs="*", metavar="TARGET", help="by default all")
    parser.add_argument(
        "-b", "--binary", action="append", choices=corpus.BINARIES, help="by default all"
    )
    parser.add_argument(
        "-r", "--repeats", type=int, default=3, metavar="N", help="runs of what takes seconds (3)"
    )
    parser.add_argument(
        "--write",
        action="store_true",
        help="put the judged rows and the losses in docs/benchmarks.md",
    )
    args = parser.parse_args()
    if args.write and args.binary:
        parser.error("--write needs every binary")
    for name in args.targets:
        if not any(is_named(target, name) for target in known):
            parser.error(f"there is no target named {name}")
    if args.repeats < 1:
        parser.error("--repeats must be at least 1")
    return args


def measure(target: Target, session: Session) -> list[tuple[Target, Row]] | None:
    """Prints the rows as they come. One target's failure does not cost the others' results."""
    rows = []
    try:
        for row in target.measure(session):
            rows.append((target, row))
            print(target.markdown(row), flush=True)
    except MissingToolError as missing:
        print(f"{target.name} is skipped: {missing}", file=sys.stderr)
    except Exception:
        print(f"{target.name} failed:\n{traceback.format_exc()}", file=sys.stderr)
        return None
    return rows


def main() -> int:
    known = all_targets()
    args = parse_arguments(known)
    chosen = [t for t in known if not args.targets or any(is_named(t, n) for n in args.targets)]
    binaries = [corpus.BINARIES[name] for name in args.binary or corpus.BINARIES]

    started, hardware = time.monotonic(), machine()
    print(f"{hardware}\n\n{HEADER}", flush=True)
    with Session(binaries, args.repeats) as session:
        results = [measure(target, session) for target in chosen]
    rows = [row for rows in results for row in rows or []]
    page.write_report(hardware, [target.markdown(row) for target, row in rows])
    if args.write:
        published = [target.markdown(row) for target, row in rows if target.is_published(row)]
        page.write(hardware, {target.name for target, _ in rows}, published)
    print(f"\nThis took {time.monotonic() - started:.0f} s.", file=sys.stderr)
    return None in results


if __name__ == "__main__":
    sys.exit(main())
