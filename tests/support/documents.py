"""Minidumps, profiles and Mozilla's stacks, as they are posted."""

import json
from collections.abc import Iterable
from pathlib import Path

from support import elf, minidumps, pprof
from support.breakpad import debug_ids
from support.samples import Sample
from support.web import Response

FORM = {"Content-Type": "multipart/form-data; boundary=---Boundary-1---"}


def form(**fields: bytes) -> bytes:
    line = b"-----Boundary-1---"
    head = b'\r\nContent-Disposition: form-data; name="%s"; filename="a"\r\n\r\n'
    parts = (line + head % name.encode() + value + b"\r\n" for name, value in fields.items())
    return b"".join(parts) + line + b"--\r\n"


def library(path: Path) -> list[str]:
    """An entry of a memory map."""
    return [path.name, debug_ids(elf.build_id(path))[0]]


def stacks(path: Path, addresses: Iterable[int]) -> bytes:
    """One job with one stack, of these ELF addresses."""
    base = elf.load_segments(path)[0].address
    frames = [[0, address - base] for address in addresses]
    return json.dumps({"jobs": [{"memoryMap": [library(path)], "stacks": [frames]}]}).encode()


def dump_in(module: Sample, name: str = "lib.so") -> bytes:
    """Its thread stands at the module's function."""
    context = minidumps.x86_64_context(0x10000 + module.address, 0x9000)
    listed = minidumps.module(0x10000, 0x8000, name, module.build_id.hex())
    return minidumps.written_dump([minidumps.thread(1, context, 0x9000, bytes(64))], [listed])


def bodies_about(module: Sample) -> dict[str, bytes]:
    """One for each route."""
    return {
        "/v1/minidump": dump_in(module, module.path.name),
        "/v1/pprof": pprof.unsymbolized(module.path, [module.address]).SerializeToString(),
        "/symbolicate/v5": stacks(module.path, [module.address]),
    }


def missing(response: Response) -> dict[str, str]:
    """What each module lacked, by "NAME/BUILD_ID"."""
    entries = response.headers.get("Symd-Missing-Modules", "").split(", ")
    return dict(entry.split("=") for entry in entries if "=" in entry)
