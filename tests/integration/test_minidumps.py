"""`symctl core` on minidumps."""

import gzip
import json
import random
import shutil
import signal
import struct
from pathlib import Path

import pytest

from support import elf, minidumps
from support.inputs import compile_program
from support.minidumps import crashpad_dump, lldb_dump, written_dump, x86_64_context
from support.process import run
from support.stacks import TAIL, chain_program, core_of, functions, pcs

CHAIN = ["leaf", "compare", "through_libc", *TAIL]
IDLE = minidumps.thread(7, x86_64_context(0x1010, 0x9000), 0x9000, bytes(64))


def places(thread):
    return [
        (f.get("function"), f.get("line"), f["address"], f["build_id"]) for f in thread["frames"]
    ]


@pytest.fixture(scope="module")
def dump(tmp_path_factory):
    return crashpad_dump(tmp_path_factory.mktemp("dump"), chain_program(), "crash", "libc")


@pytest.mark.parametrize("writer", ["crashpad", "lldb"])
@pytest.mark.parametrize("flags", ["", "-no-pie -fuse-ld=lld -B/usr/lib/llvm-22/bin"])
def test_a_minidump_gives_the_frames_of_a_core(symctl, tmp_path, writer, flags):
    program, args = chain_program(flags), ("crash", "libc")
    dump = (
        lldb_dump(program, *args) if writer == "lldb" else crashpad_dump(tmp_path, program, *args)
    )
    report = symctl.json("core", dump)
    (thread,) = report["threads"]

    assert (report["signal"], report["fault_address"]) == (signal.SIGSEGV, "0x1234")
    assert (report["pid"], thread["crashed"], thread["stop"]) == (
        thread["tid"],
        True,
        "end-of-stack",
    )
    assert "warnings" not in report
    assert functions(thread, program) == CHAIN
    of_core = symctl.json("core", core_of(tmp_path, program, *args))
    assert places(thread) == places(of_core["threads"][0])
    assert symctl.json("core", "--rpc", dump) == report


def test_the_crashed_thread_comes_first_as_it_was_at_the_fault(symctl, tmp_path):
    program = chain_program()
    report = symctl.json("core", crashpad_dump(tmp_path, program, "crash", "signal"))
    crashed, main = report["threads"]
    # The handler has a stack of its own, and a minidump holds one for each thread.
    assert (functions(crashed, program), crashed["stop"]) == (
        ["leaf", "handler"],
        "stack-truncated",
    )
    assert functions(main, program) == ["through_signal", *TAIL]
    assert (main["crashed"], main["tid"], main["name"]) == (False, report["pid"], "program")


def test_a_fault_in_the_vdso_is_unwound_by_this_kernels(symctl, tmp_path):
    program = chain_program()
    (thread,) = symctl.json("core", crashpad_dump(tmp_path, program, "crash", "vdso"))["threads"]
    assert thread["frames"][0]["module"] == "[vdso]"
    assert functions(thread, program) == ["into_vdso", *TAIL]


def test_a_pipe_and_gzip_give_the_same_report(symctl, dump, tmp_path):
    report, data = symctl.json("core", dump), dump.read_bytes()
    for given in data, gzip.compress(data), gzip.compress(data[:999]) + gzip.compress(data[999:]):
        assert symctl.json("core", "-", stdin=given) == report
    noise = random.Random(1).randbytes(400_000)
    (tmp_path / "dump.gz").write_bytes(gzip.compress(data + noise + bytes(400_000)))
    assert symctl.json("core", tmp_path / "dump.gz") == report
    assert "overwrite" in symctl("core", "-o", dump, tmp_path / "dump.gz", status=1).stderr


def test_a_program_that_is_gone_is_found_by_its_build_id(symctl, tmp_path):
    program = chain_program("-no-pie")
    app = Path(shutil.copy(program, tmp_path / "app"))
    dump = crashpad_dump(tmp_path, app, "crash", "libc")
    shutil.copy(chain_program(), app)

    report = symctl.json("core", dump)
    assert "build id mismatch" in report["warnings"][0]
    assert functions(report["threads"][0], app) == ["??"]
    assert report["threads"][0]["stop"] == "no-module"

    build_id = elf.build_id(program)
    debug_file = tmp_path / f"store/.build-id/{build_id[:2]}/{build_id[2:]}.debug"
    debug_file.parent.mkdir(parents=True)
    run("objcopy", "--only-keep-debug", program, debug_file)
    (thread,) = symctl.json("core", "--debug-dir", tmp_path / "store", dump)["threads"]
    assert [frame["function"] for frame in thread["frames"]] == ["fault", "leaf"]
    assert all(frame["line"] for frame in thread["frames"])

    for options in ("--binary", program), (), ("--rpc",):
        (thread,) = symctl.json("core", *options, dump)["threads"]
        assert (functions(thread, app), thread["stop"]) == (CHAIN, "end-of-stack")


def test_a_file_without_a_build_id_must_have_the_size_that_was_loaded(symctl, tmp_path):
    app = Path(shutil.copy(chain_program("-Wl,--build-id=none"), tmp_path / "app"))
    dump = crashpad_dump(tmp_path, app, "crash", "libc")
    report = symctl.json("core", dump)
    assert functions(report["threads"][0], app) == CHAIN
    assert "only its size was checked" in report["warnings"][0]

    shutil.copy(compile_program({"a.c": "int main(void) { return 0; }"}), app)
    report = symctl.json("core", dump)
    assert functions(report["threads"][0], app) == ["??"]
    assert "another size" in report["warnings"][0]


def test_a_cut_dump_gives_a_part_of_the_truth_and_says_so(symctl, dump):
    data, whole = dump.read_bytes(), pcs(symctl.json("core", dump)["threads"][0])
    lengths = set()
    for size in range(64, len(data) - 64, len(data) // 30):
        output = symctl("core", "--json", "-", stdin=data[:size], status=None)
        if output.status:
            assert "cut short before its threads' registers" in output.stderr
            continue
        report = json.loads(output.stdout)
        assert report["truncated"]
        found = pcs(report["threads"][0])
        assert found == whole[: len(found)] or not report["threads"][0]["crashed"]
        assert (report["threads"][0]["stop"] == "end-of-stack") == (found == whole)
        lengths.add(len(found))
    assert {1, len(whole)} < lengths


def test_a_dump_that_ends_before_its_system_is_read_by_its_registers(symctl):
    report = symctl.json("core", "-", stdin=written_dump([IDLE])[:-40])
    assert pcs(report["threads"][0]) == [0x1010]
    assert "does not say which system" in report["warnings"][0]


def test_names_are_decoded_from_utf_16_and_stay_text(symctl):
    name = "/gone/é€𝄞\x1b[2J"
    data = written_dump(
        [IDLE], [minidumps.module(0x1000, 0x100, name, "ab" * 20)], system="Android"
    )
    assert symctl.json("core", "-", stdin=data)["threads"][0]["frames"][0]["module"] == name
    assert "\x1b" not in symctl("core", "-", stdin=data).stdout


def test_what_cannot_be_read_is_refused_by_name(symctl):
    def with_threads(count):
        """All of them have one context."""
        data = bytearray(written_dump([IDLE]))
        (offset,) = struct.unpack_from("<I", data, 40)
        struct.pack_into("<II", data, 36, 4 + 48 * count, len(data))
        return data + struct.pack("<I", count) + data[offset + 4 : offset + 52] * count

    inputs = {
        "a minidump of Windows;": written_dump([IDLE], system="Win32NT"),
        "a minidump of macOS;": written_dump([IDLE], system="MacOSX"),
        "a minidump of MIPS": written_dump([IDLE], processor="MIPS"),
        "holds no thread": b"MDMP" + bytes(99),
        "records overlap": with_threads(5000),
        "65537 threads, past the limit of 65536": with_threads(65537),
    }
    for words, data in inputs.items():
        assert words in symctl("core", "-", stdin=bytes(data), status=1).stderr
