"""Indexes every ELF file under some folders, and compares sampled answers with llvm-symbolizer's.

It fails if a file crashes or hangs symd, if one that readelf accepts is refused, or if fewer than
99.5% of the addresses for which llvm-symbolizer has a line get the same chain.
"""

import argparse
import os
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from support import corpus, elf, oracle
from support.process import run
from support.sandbox import Sandbox
from tools.compare import REQUIRED_SHARE

SYSTEM_DEBUG_DIR = Path("/usr/lib/debug")
ET_REL = 1


def elf_files(folders: list[Path]) -> Iterator[tuple[Path, bool]]:
    """Each file, and whether it is relocatable."""
    for path in sorted(
        Path(top, name) for f in folders for top, _, names in os.walk(f) for name in names
    ):
        if path.is_file() and not path.is_symlink():
            with suppress(PermissionError), path.open("rb") as file:
                header = file.read(18)
                if header.startswith(b"\x7fELF"):
                    yield path, ET_REL in header[16:]


class Sweep:
    def __init__(self, sandbox: Sandbox, samples: int) -> None:
        self._sandbox = sandbox
        self._symctl = sandbox.symctl
        self._samples = samples
        self.totals: Counter[str] = Counter()
        self.faults: list[str] = []
        # For each kind of finding, the places where it was seen.
        self.findings: defaultdict[str, list[tuple[Path, str]]] = defaultdict(list)

    def visit(self, path: Path, relocatable: bool) -> None:
        self.totals["files"] += 1
        try:
            if self._index(path):
                self._compare(path, relocatable)
                self._symctl("cache", "evict", path)
        except (AssertionError, subprocess.TimeoutExpired) as fault:
            self.faults.append(f"{path}: {fault}")

    def _index(self, path: Path) -> bool:
        output = self._symctl("info", path, status=None, timeout_s=600)
        if output.status == 0:
            return True
        readelf = run("readelf", "--headers", path, status=None)
        assert output.status == 1, output.stderr
        assert readelf.status or "Error" in readelf.stderr, output.stderr
        self.findings["refused, and readelf finds it damaged too"].append(
            (path, output.stderr.strip())
        )
        return False

    def _compare(self, path: Path, relocatable: bool) -> None:
        if relocatable:
            theirs_file = self._sandbox.dir / "linked"
            try:
                symbols, places, addresses = oracle.link_and_sample(
                    path, theirs_file, self._samples
                )
            except AssertionError:
                self.findings["indexed but not compared, as lld cannot link it"].append((path, ""))
                return
        else:
            theirs_file = path
            symbols = elf.symbols(corpus.debug_file_of(path, SYSTEM_DEBUG_DIR))
            addresses = corpus.sample_addresses(symbols, self._samples, seed=1)
            places = list(map(hex, addresses))
        if not places:
            return

        judge = oracle.Judge(symbols)
        ours = self._symctl.json_lines("lookup", "--no-demangle", path, stdin="\n".join(places))
        for place, answer, theirs in zip(
            places, ours, oracle.llvm_frames(theirs_file, addresses), strict=True
        ):
            assert answer["status"] in ("ok", "no-symbol"), answer
            kind = judge.difference(answer, theirs)
            self.totals["addresses"] += 1
            self.totals["with a line"] += oracle.has_line(theirs)
            self.totals["the same chain"] += oracle.has_line(theirs) and kind in (
                None,
                *oracle.MINOR,
            )
            if kind:
                self.findings[kind].append((path, place))

    def report(self, examples: int) -> bool:
        print(", ".join(f"{name}: {total:,}" for name, total in self.totals.items()))
        for kind, places in sorted(self.findings.items(), key=lambda item: -len(item[1])):
            by_file = dict(places)
            print(f"{len(places):,} in {len(by_file):,} files: {kind}")
            for path, detail in list(by_file.items())[:examples]:
                print(f"    {path} {detail}")
        print(f"{len(self.faults)} faults", *self.faults, sep="\n")
        agrees = self.totals["the same chain"] >= REQUIRED_SHARE * self.totals["with a line"]
        return agrees and not self.faults and self.totals["files"] > 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev sweep", description=__doc__)
    default = [Path("/usr/bin"), Path("/usr/lib")]
    parser.add_argument(
        "folders",
        nargs="*",
        type=Path,
        default=default,
        metavar="FOLDER",
        help="/usr/bin and /usr/lib",
    )
    parser.add_argument("-n", "--count", type=int, default=50, help="addresses per file")
    parser.add_argument("--examples", type=int, default=5, help="how many to show of each kind")
    args = parser.parse_args()

    with Sandbox() as sandbox:
        sandbox.start_daemon("--debug-dir", SYSTEM_DEBUG_DIR)
        sweep = Sweep(sandbox, args.count)
        for path, relocatable in elf_files(args.folders):
            sweep.visit(path, relocatable)
        return not sweep.report(args.examples)


if __name__ == "__main__":
    sys.exit(main())
