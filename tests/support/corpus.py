"""Real Debian binaries with their debug files, fetched and unpacked outside the repository.

As a program, it fetches the binaries that are named and prints their paths.
"""

import fcntl
import os
import random
import re
import sys
import tempfile
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path

from support import elf
from support.process import run

CACHE_HOME = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
CORPUS = Path(os.environ.get("SYMD_CORPUS_DIR") or CACHE_HOME / "symd-corpus")
UNPACKED = CORPUS / "root"
DEBUG_DIR = UNPACKED / "usr/lib/debug"

_KERNEL = "linux-image-cloud-amd64-dbg"


@dataclass(frozen=True)
class Binary:
    name: str
    packages: tuple[str, ...]
    pattern: str
    large: bool = False

    @cached_property
    def path(self) -> Path:
        """Fetches the packages on first use."""
        CORPUS.mkdir(parents=True, exist_ok=True)
        with (CORPUS / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            for package in self.packages:
                _fetch(package)
        return max(UNPACKED.glob(self.pattern))

    @cached_property
    def build_id(self) -> str:
        return elf.build_id(self.path)

    @property
    def debug_file(self) -> Path:
        return debug_file_of(self.path, DEBUG_DIR)


BINARIES = {
    binary.name: binary
    for binary in (
        Binary("libc", ("libc6", "libc6-dbg"), "lib/x86_64-linux-gnu/libc.so.6"),
        Binary("python3.11", ("python3.11-minimal", "python3.11-dbg"), "usr/bin/python3.11"),
        Binary("vmlinux", (_KERNEL,), "usr/lib/debug/boot/vmlinux-*", large=True),
        Binary(
            "libjvm",
            ("openjdk-17-jre-headless", "openjdk-17-dbg"),
            "usr/lib/jvm/java-17-openjdk-amd64/lib/server/libjvm.so",
            large=True,
        ),
        Binary("ceph-osd", ("ceph-osd", "ceph-osd-dbg"), "usr/bin/ceph-osd", large=True),
    )
}


def _fetch(package: str) -> None:
    debs = CORPUS / "debs"
    if any(debs.glob("linux-image-*-dbg_*.deb" if package == _KERNEL else f"{package}_*.deb")):
        return
    if package == _KERNEL:
        (package,) = re.findall(r"Depends: (\S+)", run("apt-cache", "depends", package).stdout)

    print(f"fetching {package} into {CORPUS}", file=sys.stderr)
    debs.mkdir(exist_ok=True)
    # A package enters debs/ only once it has been unpacked.
    with tempfile.TemporaryDirectory(dir=CORPUS) as scratch:
        run("apt-get", "download", package, cwd=Path(scratch), timeout_s=3600)
        (deb,) = Path(scratch).glob("*.deb")
        run("dpkg-deb", "--extract", deb, UNPACKED, timeout_s=3600)
        deb.rename(debs / deb.name)


def debug_file_of(path: Path, debug_dir: Path) -> Path:
    """The file that the build-id tree holds for a binary, or else the binary itself."""
    separate = elf.debug_path(debug_dir, elf.build_id(path))
    return separate if separate.exists() else path


def derived(name: str, make: Callable[[Path], object]) -> Path:
    """A file that is slow to make, kept with the corpus. `name` must say all that it depends on."""
    path = CORPUS / "derived" / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            make(Path(scratch, name))
            Path(scratch, name).rename(path)
    return path


def sample_addresses(symbols: list[elf.Symbol], count: int, seed: int) -> list[int]:
    """Unsorted, and uniform over the bytes of functions. Empty if there are no functions."""
    sizes = {s.address: s.size for s in symbols if s.kind in ("FUNC", "IFUNC") and s.size}
    starts = sorted(sizes)
    before = [0, *accumulate(sizes[start] for start in starts)]
    generator = random.Random(seed)

    def draw() -> int:
        byte = generator.randrange(before[-1])
        index = bisect_right(before, byte) - 1
        return starts[index] + byte - before[index]

    return [draw() for _ in range(count if starts else 0)]


def address_lines(addresses: list[int]) -> str:
    return "".join(f"{address:#x}\n" for address in addresses)


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        print(BINARIES[argument].path)
