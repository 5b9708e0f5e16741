"""Facts about ELF files, as binutils gives them."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from support.process import run

EM_ARM = 40


@dataclass(frozen=True)
class Symbol:
    name: str
    address: int
    size: int
    kind: str  # FUNC, OBJECT, ...
    section: int


@dataclass(frozen=True)
class Section:
    index: int
    kind: str  # PROGBITS, NOBITS, ...
    address: int
    offset: int
    size: int


@dataclass(frozen=True)
class Segment:
    offset: int
    address: int
    file_size: int
    executable: bool


def _readelf(path: Path, option: str, pattern: str) -> list[tuple[str, ...]]:
    text = run("readelf", "--wide", option, path).stdout
    return [match.groups() for match in re.finditer(pattern, text, re.MULTILINE)]


def _machine(path: Path) -> int:
    with Path(path).open("rb") as file:
        header = file.read(20)
    return int.from_bytes(header[18:], "little" if header[5] == 1 else "big")


def build_id(path: Path) -> str:
    """In hex; empty if the file has none."""
    found = _readelf(path, "--notes", r"Build ID: (\w+)")
    return found[0][0] if found else ""


def symbols(path: Path) -> list[Symbol]:
    """Those of .dynsym and .symtab that are defined in a section."""
    pattern = r"^ *\d+: (\w+) +(\w+) (\w+) +\w+ +\w+ +(?:\[.*\] +)?(\d+) (\S+)"
    # The lowest bit of an ARM function's value says that it is Thumb code.
    masks = {"FUNC": ~1} if _machine(path) == EM_ARM else {}
    return [
        Symbol(name, int(value, 16) & masks.get(kind, ~0), int(size, 0), kind, int(section))
        for value, size, kind, section, name in _readelf(path, "--syms", pattern)
    ]


def symbol(path: Path, name: str) -> Symbol:
    return {entry.name: entry for entry in symbols(path)}[name]


def sections(path: Path) -> dict[str, Section]:
    pattern = r"^ *\[ *(\d+)\] (\S+) +(\S+) +([0-9a-f]{8,}) (\w+) (\w+)"
    return {
        name: Section(int(index), kind, int(address, 16), int(offset, 16), int(size, 16))
        for index, name, kind, address, offset, size in _readelf(path, "--sections", pattern)
    }


def load_segments(path: Path) -> list[Segment]:
    pattern = r"^ *LOAD +(\w+) (\w+) \w+ (\w+) \w+ (...)"
    return [
        Segment(int(offset, 16), int(address, 16), int(size, 16), "E" in flags)
        for offset, address, size, flags in _readelf(path, "--segments", pattern)
    ]


def file_offset(path: Path, address: int) -> int:
    (segment,) = (s for s in load_segments(path) if 0 <= address - s.address < s.file_size)
    return address - segment.address + segment.offset


def debug_path(debug_dir: Path, hex_id: str) -> Path:
    """Where the debug file of a build id belongs."""
    return debug_dir / ".build-id" / hex_id[:2] / f"{hex_id[2:]}.debug"


def install_debug_file(file: Path, debug_dir: Path, hex_id: str = "") -> Path:
    """Copies a file into a build-id tree, by default under its own build id."""
    target = debug_path(debug_dir, hex_id or build_id(file))
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(file, target)
    return target
