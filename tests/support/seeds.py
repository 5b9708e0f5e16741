"""Real inputs from which each fuzz target starts. A target that has none starts from nothing."""

import struct
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from support import elf
from support.inputs import build
from support.paths import BUILD, ROOT
from support.sandbox import Sandbox
from support.wire import Connection, frame, pb

FUZZ = ROOT / "tests/fuzz"
TARGETS = sorted(path.stem for path in (FUZZ / "targets").glob("*.c"))
MODULE = BUILD / "tests/fuzz/module.so"

Maker = Callable[[], Iterable[bytes]]
_MAKERS: dict[str, Maker] = {}


def _seeds(maker: Maker) -> Maker:
    """The function's name is the target's, after the underscore."""
    _MAKERS[maker.__name__[1:]] = maker
    return maker


def write_seeds(target: str, folder: Path) -> list[Path]:
    """Fills a folder with a target's seeds, and returns them with the findings that are kept."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for number, data in enumerate([b"", *_MAKERS.get(target, list)()]):
        paths.append(folder / f"seed-{number}")
        paths[-1].write_bytes(data)
    return paths + sorted((FUZZ / "found" / target).glob("*"))


def _modules() -> list[Path]:
    script = """
        link='-O2 -shared -fPIC -nostdlib -Wl,--build-id,-z,noseparate-code module.c'
        gcc -g $link -o gcc5.elf
        gcc -gdwarf-4 -gz $link -o zlib.elf
        gcc -gdwarf-3 -fno-asynchronous-unwind-tables $link -o debug-frame.elf
        gcc -g -O2 -m32 -c module.c -o object32.elf
        clang-22 -g -gdwarf64 -fstack-size-section -fuse-ld=lld $link -o clang.elf
        clang-22 -g -gz=zstd -O2 --target=aarch64_be-linux -c module.c -o big-endian.elf
        strip gcc5.elf -o stripped.elf"""
    return sorted(build(script, "fuzz", tools=["gcc", "clang-22"]).glob("*.elf"))


def _sections(name: str) -> Iterator[bytes]:
    for path in [MODULE, *_modules()]:
        if section := elf.sections(path).get(name):
            yield path.read_bytes()[section.offset :][: section.size]


@_seeds
def _elf() -> Iterable[bytes]:
    return (path.read_bytes() for path in _modules())


@_seeds
def _line_program() -> Iterable[bytes]:
    return _sections(".debug_line")


@_seeds
def _cfi() -> Iterable[bytes]:
    return _sections(".eh_frame")


@_seeds
def _expression() -> Iterable[bytes]:
    """The CFA in a PLT, as the GNU linker writes it."""
    return [bytes.fromhex("00 77 08 80 00 3f 1a 3b 2a 33 24 22")]


@_seeds
def _go_table() -> Iterable[bytes]:
    """One function of 16 bytes, "f", on line 1 of "f.go", in the layout of Go 1.20."""
    programs = bytes([0, 2, 16, 0, 4, 16, 0])
    tables = [b"f\0".ljust(32, b"\0"), bytes(4), b"f.go\0", programs]
    record = struct.pack("<10I4B", 0, 0, 0, 0, 0, 1, 4, 0, 0, 1, 0, 0, 0, 0)
    functions = struct.pack("<4I", 0, 16, 16, 0) + record
    return [bytes([0x13, *map(len, tables)]) + b"".join(tables) + functions]


@_seeds
def _config() -> Iterable[bytes]:
    example = (ROOT / "systemd/symd.conf").read_text().splitlines()
    return ["\n".join(line[1:] if " = " in line else line for line in example).encode()]


@_seeds
def _part() -> Iterable[bytes]:
    """Each kind, after the part that it is looked up with."""
    with Sandbox() as sandbox:
        sandbox.start_daemon()
        with Connection(sandbox.socket) as wire:
            hex_id = wire.load(MODULE, *pb.PartKind.values()).hex()
        pairs = [("symbols", kind) for kind in ("lines", "unwind", "demangled-symbols")]
        pairs.append(("lines", "demangled-lines"))
        return [
            b"".join(sandbox.part(hex_id, kind).read_bytes() for kind in pair) for pair in pairs
        ]


@_seeds
def _frames() -> Iterator[bytes]:
    """Each kind of request, after the `load` that it needs."""
    build_id = bytes.fromhex(elf.build_id(MODULE))
    address = elf.symbol(MODULE, "outer").address
    batch = {
        "build_ids": [build_id],
        "addresses": [address] * 2,
        "modules": [0, 0],
        "flags": b"\0\2",
    }
    bodies: dict[str, Any] = {field.name: {} for field in pb.Request.DESCRIPTOR.oneofs[0].fields}
    bodies |= {
        "hello": {"version": 1, "part_formats": [1], "serves_side_files": True},
        "load": {"build_id": build_id, "parts": [1, 2]},
        "symbolize": {"batch": batch, "demangle": True},
        "find": {"build_id": build_id, "names": [b"outer"]},
        "unwind_rules": {"batch": batch},
        "map": {"build_id": build_id, "parts": [0, 3]},
        "evict": {"build_id": build_id},
    }
    load = pb.Request(id=1, fd_count=1, load={"files": [{"name": b"module"}]})
    for name, body in bodies.items():
        requests = [load, pb.Request(id=2, **{name: body})]
        yield b"\1" + b"".join(frame(request.SerializeToString()) for request in requests)
