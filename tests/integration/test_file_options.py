"""Every command that meets mapped files takes --binary, --debug-dir and --sysroot alike.

A stripped copy of a program runs, so names can come only from the file that the option leads to.
"""

import json
import shutil
from pathlib import Path

import pytest

from support import elf
from support.autofdo import CodeMapping, Recording
from support.pprof import new_profile, unsymbolized
from support.process import run
from support.stacks import chain_program, core_of, parse_maps, waiting


@pytest.fixture
def program():
    return chain_program("-no-pie")


@pytest.fixture
def stripped(sandbox, program):
    path = sandbox.dir / "stripped"
    run("strip", "-o", path, program)
    return path


@pytest.fixture(params=["--binary", "--debug-dir", "--sysroot"])
def option(request, sandbox, program):
    if request.param == "--binary":
        return "--binary", program
    root, build_id = sandbox.dir / "elsewhere", elf.build_id(program)
    debug_dir = root / "usr/lib/debug" if request.param == "--sysroot" else root
    debug_file = debug_dir / ".build-id" / build_id[:2] / f"{build_id[2:]}.debug"
    debug_file.parent.mkdir(parents=True)
    shutil.copy(program, debug_file)
    return request.param, root


def without_and_with(symctl, option, command, *args, stdin=b""):
    return [symctl(command, *given, *args, stdin=stdin) for given in ((), option)]


def names(output):
    threads = json.loads(output.stdout)["threads"]
    return {frame.get("function") for thread in threads for frame in thread["frames"]}


def test_core(sandbox, symctl, option, stripped):
    core = core_of(sandbox.dir, stripped, "crash", "libc")
    bare, named = without_and_with(symctl, option, "core", "--json", core)
    assert names(named) - names(bare) >= {"leaf", "inner", "outer", "main"}


def test_stack(symctl, option, stripped):
    with waiting(stripped, "wait", "libc") as child:
        bare, named = without_and_with(symctl, option, "stack", "--json", str(child.pid))
    assert names(named) - names(bare) >= {"leaf", "inner", "outer", "main"}


def test_pprof(symctl, option, program, stripped):
    data = unsymbolized(stripped, [elf.symbol(program, "outer").address]).SerializeToString()
    outputs = without_and_with(symctl, option, "pprof", "-", stdin=data)
    assert ["outer" in new_profile(output.raw).string_table for output in outputs] == [False, True]


def test_filter(symctl, option, program, stripped):
    address = elf.symbol(program, "outer").address
    log = f"#0 {address:#x} ({stripped}+{address:#x}) (BuildId: {elf.build_id(program)})\n"
    outputs = without_and_with(symctl, option, "filter", stdin=log.encode())
    assert [" in outer " in output.stdout for output in outputs] == [False, True]


@pytest.fixture
def recording(sandbox, program, stripped):
    with waiting(stripped, "wait", "libc") as child:
        regions = parse_maps(Path(f"/proc/{child.pid}/maps").read_text())
    (code,) = (region for region in regions if region.executable and region.path == str(stripped))
    recording = Recording()
    mapping = CodeMapping(
        start=code.start, size=code.end - code.start, file_offset=code.offset, path=code.path
    )
    recording.map(1, mapping, elf.build_id(program))
    recording.sample(1, elf.symbol(program, "outer").address)
    return recording.write(sandbox.dir / "perf.data")


def test_perf(symctl, option, recording):
    outputs = without_and_with(symctl, option, "perf", recording)
    assert [";outer 1" in output.stdout for output in outputs] == [False, True]


def test_autofdo(symctl, option, stripped, recording):
    create = ("autofdo", "create", "--binary", stripped, "--perf", recording)
    symctl(*create, status=1)
    assert symctl(*create, *option).lines[0].startswith("outer:")
