"""pprof's own schema and tools."""

import gzip
import importlib
import sys
from pathlib import Path
from typing import Any

from support import elf
from support.inputs import build
from support.process import Arg, need, run

SOURCE = "/usr/share/gocode/src/github.com/google/pprof"
LOAD_ADDRESS = 0x55D0_0000_0000


def new_profile(data: bytes = b"") -> Any:
    """A perftools.profiles.Profile, decoded from `data`."""
    script = f"protoc --python_out=. -I {SOURCE}/proto profile.proto"
    sys.path.append(str(build(script, tools=["protoc", f"{SOURCE}/proto/profile.proto"])))
    profile = importlib.import_module("profile_pb2").Profile()
    profile.ParseFromString(gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data)
    return profile


def unsymbolized(program: Path, addresses: list[int]) -> Any:
    """A sample for each ELF address of a program that was loaded somewhere else."""
    profile = new_profile()
    profile.string_table.extend(["", "samples", "count", str(program), elf.build_id(program)])
    profile.sample_type.add(type=1, unit=2)
    (code,) = (segment for segment in elf.load_segments(program) if segment.executable)
    start = LOAD_ADDRESS + code.address
    profile.mapping.add(
        id=7,
        memory_start=start,
        memory_limit=start + code.file_size,
        file_offset=code.offset,
        filename=3,
        build_id=4,
    )
    for number, address in enumerate(addresses, 1):
        profile.location.add(id=number, mapping_id=7, address=LOAD_ADDRESS + address)
        profile.sample.add(location_id=[number], value=[number])
    return profile


def go_pprof(*args: Arg) -> str:
    need("go")
    return run("go", "tool", "pprof", "-symbolize=none", *args).stdout


def standalone() -> Path:
    """Unlike Go's, it runs addr2line or llvm-symbolizer."""
    script = """GO111MODULE=off GOPATH=/usr/share/gocode GOCACHE=$PWD/cache \
        go build -o pprof github.com/google/pprof; rm -r cache"""
    return build(script, tools=["go", f"{SOURCE}/pprof.go"]) / "pprof"
