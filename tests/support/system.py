"""Real modules in bulk: those of the system that the tests run on."""

import os
from dataclasses import dataclass
from pathlib import Path

from support import elf

FOLDERS = ["/usr/bin", "/usr/sbin", "/usr/lib"]
MAX_SIZE = 4 << 20
LINKED = (b"\2\0", b"\3\0")  # e_type


@dataclass(frozen=True)
class Module:
    path: Path
    build_id: bytes
    functions: list[elf.Symbol]


def _is_candidate(path: Path) -> bool:
    if path.is_symlink() or not os.access(path, os.R_OK) or path.stat().st_size > MAX_SIZE:
        return False
    with path.open("rb") as file:
        header = file.read(18)
    return header.startswith(b"\x7fELF\2") and header[16:] in LINKED


def real_modules(count: int) -> list[Module]:
    """Distinct 64-bit programs and libraries, with their functions as readelf gives them."""
    walks = (entry for folder in FOLDERS for entry in os.walk(folder))
    paths = sorted(Path(top, name) for top, _, names in walks for name in names)
    found: dict[str, Module] = {}
    for path in filter(_is_candidate, paths):
        hex_id = elf.build_id(path)
        functions = [s for s in elf.symbols(path) if s.kind == "FUNC" and s.size]
        if hex_id and functions:
            found.setdefault(hex_id, Module(path, bytes.fromhex(hex_id), functions))
        if len(found) == count:
            return list(found.values())
    raise LookupError(f"this system has only {len(found)} such modules; try ./dev test --all")
