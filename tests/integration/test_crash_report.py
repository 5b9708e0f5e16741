"""What the report of `symctl core` concludes, and its forms."""

import json
import os
import re
import shutil
import signal
import tempfile
from itertools import pairwise
from pathlib import Path

import pytest

from support import elf
from support.breakpad import MINIDUMP_STACKWALK
from support.inputs import CACHE, build, compile_program
from support.minidumps import crashpad_dump
from support.paths import FIXTURES
from support.process import need, run
from support.stacks import chain_program, core_of, functions, gdb, kernel_core, qemu_core
from support.web import Replica

SOURCE = (FIXTURES / "faults.cc").read_text().splitlines()
FAULT_LINE = next(number for number, line in enumerate(SOURCE, 1) if "// the fault" in line)
WRITES = "SIGSEGV | writes | run | main"


def faults(flags="-O1"):
    return compile_program(
        "faults.cc", flags=f"-g -fno-optimize-sibling-calls {flags}", compiler="g++"
    )


@pytest.fixture
def crash(tmp_path):
    """Only the kernel's cores will do: gdb would stop at a signal that has a handler."""

    def core(how, program=None):
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        path = kernel_core(folder, "prlimit", "--stack=262144", program or faults(), how)
        return path or pytest.skip("the kernel writes no core files here")

    return core


@pytest.mark.parametrize(
    ("how", "message", "signature"),
    [
        ("writes", None, WRITES),
        ("reads", None, "SIGSEGV | reads | run | main"),
        ("abort", None, "SIGABRT | checks | run | main"),
        ("assert", "Assertion `apples == 3' failed.", "SIGABRT | checks | run | main"),
        ("double-free", "double free detected in tcache 2", "SIGABRT | checks | run | main"),
        ("throw", "of type std::out_of_range: no pear 7", "SIGABRT | throws | run | main"),
        ("throw-own", "uncaught exception of type own_error", "SIGABRT | throws | run | main"),
        ("rethrow", "of type std::range_error: kept", "SIGABRT | throws | run | main"),
        ("terminate", None, "SIGABRT | throws | run | main"),
        ("abort-in-catch", None, "SIGABRT | throws | run | main"),
        ("overflow", None, "SIGSEGV | stack overflow | ping | pong"),
    ],
)
def test_a_crash_has_its_message_and_signature(symctl, crash, how, message, signature):
    core = crash(how)
    report = symctl.json("core", core)
    assert report["signature"] == signature
    assert report["message"].endswith(message) if message else "message" not in report
    assert "first_fault" not in report
    assert not message or f"Message: {report['message']}" in symctl("core", core).lines


def test_the_signature_outlasts_rebuilds_options_and_the_kind_of_dump(symctl, crash, tmp_path):
    rebuilt = faults("-O2 -DPADDING -static")
    for how, signature in ("writes", WRITES), ("assert", "SIGABRT | checks | run | main"):
        for dump in crash(how, rebuilt), crashpad_dump(tmp_path, faults(), how):
            assert symctl.json("core", "--no-demangle", dump)["signature"] == signature
    report = symctl.json("core", crash("throw", rebuilt))
    assert report["signature"] == "SIGABRT | throws | run | main"
    assert report["message"] == "uncaught exception of type std::out_of_range: no pear 7"


def test_libcxx_s_exceptions_are_read_too(symctl, crash):
    need("/usr/lib/llvm-22/lib/libc++.so")
    program = compile_program("faults.cc", flags="-O0 -w -stdlib=libc++", compiler="clang++-22")
    for how, message in {
        "throw": "uncaught exception of type std::out_of_range: no pear 7",
        "throw-own": "uncaught exception of type own_error",
        "rethrow": "uncaught exception of type std::range_error: kept",
        "terminate": None,
    }.items():
        report = symctl.json("core", crash(how, program))
        assert report.get("message") == message
        assert report["signature"] == "SIGABRT | throws | run | main"


@pytest.mark.parametrize("flags", ["-O", "-C symbol-mangling-version=v0"])
def test_rust_s_library_is_no_part_of_a_signature(symctl, crash, flags):
    script = f"rustc -g -C panic=abort {flags} faults.rs"
    program = build(script, "faults.rs", tools=["rustc"]) / "faults"
    for how, signature in {
        "unwraps": "SIGABRT | faults::unwraps | faults::main",
        "indexes": "SIGABRT | faults::indexes | faults::main",
        "writes": "SIGSEGV | faults::writes | faults::main",
    }.items():
        assert symctl.json("core", crash(how, program))["signature"] == signature


def test_go_s_runtime_is_no_part_of_a_signature(symctl, tmp_path):
    source = """package main
        import "os"
        var nowhere *int
        func writes() { *nowhere = 1 }
        func indexes() { println(os.Args[9]) }
        func main() { if os.Args[1] == "writes" { writes() }; indexes() }"""
    script = f"GOCACHE={CACHE}/go CGO_ENABLED=0 go build -ldflags='-s -w' -o program main.go"
    program = build(script, {"main.go": source}, tools=["go"]) / "program"
    for how in "writes", "indexes":
        (tmp_path / how).mkdir()
        core = kernel_core(tmp_path / how, "GOTRACEBACK=crash", program, how)
        report = symctl.json("core", core or pytest.skip("the kernel writes no core files here"))
        assert report["signature"] == f"SIGABRT | main.{how} | main.main"


@pytest.mark.parametrize(
    ("how", "fatal"),
    [
        ("handler-aborts", "SIGABRT"),
        ("handler-with-info", "SIGABRT"),
        ("handler-raises", "SIGSEGV"),
    ],
)
def test_the_first_fault_is_found_behind_its_handler(symctl, crash, how, fatal):
    core = crash(how)
    report = symctl.json("core", core)
    first = report["first_fault"]
    assert (report["signal_name"], report["signal_code_name"]) == (fatal, "SI_TKILL")
    assert (first["signal"], first["fault_address"]) == (signal.SIGSEGV, "0x1234")
    (frame,) = (frame for frame in report["threads"][0]["frames"] if frame["pc"] == first["pc"])
    assert (frame["line"], report["signature"]) == (FAULT_LINE, WRITES)
    assert re.search("^First fault.*SIGSEGV.*0x1234", symctl("core", core).stdout, re.MULTILINE)


def test_a_signal_that_was_no_fault_is_not_taken_for_one(symctl, crash):
    report = symctl.json("core", crash("alarm-aborts"))
    assert "first_fault" not in report
    assert report["signature"] == "SIGABRT | aborts | run | main"


def test_the_registers_are_gdbs_and_the_modules_say_what_they_lack(symctl, tmp_path):
    app = Path(shutil.copy(chain_program(), tmp_path / "app"))
    core = core_of(tmp_path, app, "crash", "direct")
    listed = gdb("--readnever", "-ex", "info registers", app, core)
    app.unlink()
    report = symctl.json("core", core)

    registers = report["threads"][0]["registers"]
    assert registers == dict(re.findall(r"^(r\w+) +(0x\w+)", listed, re.MULTILINE))
    assert (report["signal_code"], report["signal_code_name"]) == (1, "SEGV_MAPERR")
    (module,) = (module for module in report["modules"] if module["path"] == str(app))
    assert (module["build_id"], module["status"]) == (
        elf.build_id(chain_program()),
        "unknown-module",
    )
    assert int(module["start"], 16) < int(registers["rip"], 16) < int(module["end"], 16)
    assert {other["status"] for other in report["modules"] if other != module} == {"ok"}

    text = symctl("core", core)
    assert f"rip {int(registers['rip'], 16):016x}" in text.stdout
    assert text.lines[-1].startswith(f"  {app}, build id {module['build_id']} (unknown-module): ")


def test_the_text_shows_a_stack_once_for_all_threads_that_have_it(symctl, crash):
    core = crash("threads")
    stacks = {}
    for thread in symctl.json("core", core)["threads"]:
        stacks.setdefault(tuple(frame["pc"] for frame in thread["frames"]), set()).add(
            thread["tid"]
        )

    groups = []
    for tids in re.findall(r"^Threads? ([\d, -]+)", symctl("core", core).stdout, re.MULTILINE):
        runs = re.findall(r"(\d+)(?:-(\d+))?", tids)
        groups.append({tid for a, b in runs for tid in range(int(a), int(b or a) + 1)})
    assert groups == list(stacks.values())
    assert sum(map(len, groups)) == 21


def test_source_lines_come_from_a_mapped_folder_with_a_warning_if_newer(symctl, crash, tmp_path):
    core, moved = crash("writes"), tmp_path / "moved/faults.cc"
    report = symctl.json("core", "--source", core)
    around = {"first_line": FAULT_LINE - 2, "lines": SOURCE[FAULT_LINE - 3 : FAULT_LINE + 2]}
    assert (report["threads"][0]["frames"][0]["source"], "warnings" in report) == (around, False)
    assert re.search(rf"> +{FAULT_LINE} +\*nowhere = 1;", symctl("core", "--source", core).stdout)

    option = ("--source-map", f"{faults().parent}/={moved.parent}")
    assert "no source file" in symctl.json("core", *option, core)["warnings"][0]
    moved.parent.mkdir()
    moved.write_bytes(b"\xef\xbb\xbf" + "\r\n".join(SOURCE).encode())
    report = symctl.json("core", *option, core)
    assert report["threads"][0]["frames"][0]["source"] == around
    assert report["warnings"] == [f"{moved} is newer than {faults()}, so its lines may have moved"]
    os.utime(moved, (1000, 1000))
    assert "warnings" not in symctl.json("core", *option, core)
    assert "FROM=TO" in symctl("core", "--source-map", "here", core, status=2).stderr


def test_stackwalk_json_agrees_with_breakpad(symctl, tmp_path):
    need(MINIDUMP_STACKWALK)
    dump = crashpad_dump(tmp_path, chain_program(), "crash", "direct")
    report = json.loads(symctl("core", "--format", "stackwalk-json", dump).stdout)
    rows = [line.split("|") for line in run(MINIDUMP_STACKWALK, "-m", dump).lines]
    text = run(MINIDUMP_STACKWALK, dump).stdout

    (crash,) = (row for row in rows if row[0] == "Crash")
    info = report["crash_info"]
    assert (info["type"], info["address"]) == ("SIGSEGV / SEGV_MAPERR", "0x0000000000001234")
    assert (info["type"].replace(" ", ""), info["crashing_thread"]) == (
        crash[1].replace(" ", ""),
        0,
    )
    theirs = {(row[4], int(row[5], 16), int(row[6], 16) + 1) for row in rows if row[0] == "Module"}
    ours = {
        (m["debug_id"], int(m["base_addr"], 16), int(m["end_addr"], 16)) for m in report["modules"]
    }
    assert ours == theirs
    assert (report["main_module"], report["modules"][0]["filename"]) == (0, "program")

    first, second, *_ = report["crashing_thread"]["frames"]
    registers = text.partition("Thread 0")[2].partition("Found by")[0]
    assert first.pop("registers") == dict(re.findall(r"(\w+) = (0x\w+)", registers))
    assert report["threads"][0]["frames"] == report["crashing_thread"]["frames"]
    assert (first["trust"], first["function"], second["trust"]) == ("context", "leaf", "cfi")
    assert [call["function"] for call in first["inlines"]] == ["fault"]
    for frame in first, second:
        start = elf.symbol(chain_program(), frame["function"]).address
        assert int(frame["module_offset"], 16) == start + int(frame["function_offset"], 16)


def test_a_scan_finds_the_callers_of_a_smashed_frame_and_nothing_else(symctl, crash, tmp_path):
    program = faults("-O1")
    for dump in crash("smash", program), crashpad_dump(tmp_path, program, "smash"):
        (plain,) = symctl.json("core", dump)["threads"]
        report = symctl.json("core", "--scan", "--short", dump)
        assert symctl.json("core", "--scan", "--short", "--rpc", dump) == report

        (thread,) = report["threads"]
        scanned = thread["frames"][len(plain["frames"]) :]
        assert (thread["stop"], "warnings" in report) == (plain["stop"], False)
        assert [frame["pc"] for frame in plain["frames"]][1:] == ["0x4141414141414141"]
        assert {frame["found_by"] for frame in scanned if not frame.get("inlined")} == {"scan"}
        assert functions({"frames": scanned}, program) == ["run", "main", "_start"]
    assert symctl("core", "--scan", dump).stdout.count("[by scan]") == 5


def test_a_scan_finds_callers_on_aarch64(symctl, tmp_path):
    source = """#define FRAME __attribute__((noipa))
        FRAME void crashes(void) { *(volatile int *)0 = 1; }
        FRAME void smashes(void) { ((long *)__builtin_frame_address(0))[1] = 64; crashes(); }
        FRAME void holds_callback(void) { void (*volatile f)(void) = crashes; smashes(); f(); }
        FRAME void run(void) { holds_callback(); }
        int main(void) { run(); }"""
    program = compile_program(
        {"a.c": source}, flags="-O1 -static", compiler="aarch64-linux-gnu-gcc"
    )
    core = qemu_core(tmp_path, *need("qemu-aarch64"), program)
    (thread,) = symctl.json("core", "--scan", "--executable", program, core)["threads"]
    scanned = [frame["function"] for frame in thread["frames"] if frame["found_by"] == "scan"]
    assert (scanned[:2], scanned[-1]) == (["run", "main"], "_start")


def test_a_scan_without_the_binary_says_so_and_guesses_nothing(symctl, tmp_path):
    app = Path(shutil.copy(faults("-O1"), tmp_path / "app"))
    dump = crashpad_dump(tmp_path, app, "smash")
    run("objcopy", "--only-keep-debug", app)
    report = symctl.json("core", "--scan", dump)
    assert "calls are not known" in report["warnings"][-1]
    assert len(functions(report["threads"][0], app)) == 1


@pytest.mark.parametrize("triple", ["x86_64-linux-gnu", "aarch64-linux-gnu"])
def test_the_calls_are_those_that_objdump_shows(wire, triple):
    program = compile_program("portable", flags="-O2 -D_GNU_SOURCE", compiler=f"{triple}-gcc")
    listing = run(f"{triple}-objdump", "--disassemble", "--no-show-raw-insn", program).stdout
    rows = re.findall(r"^ +(\w+):\t(\w+)", listing, re.MULTILINE)
    expected = {int(b[0], 16) for a, b in pairwise(rows) if a[1] in ("call", "bl", "blr")}
    addresses = range(int(rows[0][0], 16), int(rows[-1][0], 16) + 1)
    batch = {"build_ids": [wire.load(program)], "addresses": addresses}
    verdicts = wire.call(find_calls={"batch": batch}).find_calls.verdicts
    assert {at for at, verdict in zip(addresses, verdicts, strict=True) if verdict == 2} == expected


def test_calls_are_found_over_http(sandbox):
    program = chain_program()
    listing = run("objdump", "--disassemble=main", "--no-show-raw-insn", program).stdout
    rows = re.findall(r"^ +(\w+):\t(\w+)", listing, re.MULTILINE)
    elf.install_debug_file(program, sandbox.dir / "debug")
    hex_id = elf.build_id(program)
    shutil.copy(program, sandbox.dir / "debug/.build-id" / hex_id[:2] / hex_id[2:])
    with Replica("--debug-dir", sandbox.dir / "debug") as replica:
        path = f"/v1/modules/{hex_id}/find-calls"
        results = replica.http.post(path, addresses=[address for address, _ in rows[1:]])["results"]
    assert [result["after_call"] for result in results] == [name == "call" for _, name in rows[:-1]]
