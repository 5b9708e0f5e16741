"""Copies of one build that have their code at different file offsets."""

import shutil
from pathlib import Path

import pytest

from support import elf, pprof
from support.inputs import build
from support.paths import BUILD
from support.perf import Synthetic, parse_folded
from support.stacks import FLAGS, TAIL, core_of, functions, waiting
from support.web import Replica

NAMES = ["leaf", "take_route", "outer", "main"]
CHAIN = ["leaf", *TAIL]


def copies() -> list[Path]:
    script = f"""
        gcc {FLAGS} -no-pie chain.c -o plain
        cp plain patched
        patchelf --set-rpath /{"long" * 2000} patched
    """
    folder = build(script, "stacks/chain.c", tools=["gcc", "patchelf"])
    plain, patched = folder / "plain", folder / "patched"
    assert elf.build_id(plain) == elf.build_id(patched)
    assert offsets(plain) != offsets(patched)
    return [plain, patched]


def offsets(program):
    return [elf.file_offset(program, elf.symbol(program, name).address) for name in NAMES]


@pytest.fixture(params=["mapped", "rpc", "server"])
def way(request):
    """A symctl of a daemon that has indexed the plain copy, and the flags for a way to ask it."""
    with Replica() as replica:
        symctl = replica.sandbox.symctl
        symctl("publish", "--incomplete", copies()[0])
        flags = {"mapped": [], "rpc": ["--rpc"], "server": ["--server", replica.http.url]}
        yield symctl, flags[request.param]


def test_lookups_and_rules_take_the_offsets_of_the_given_file(way):
    symctl, flags = way
    addresses = [hex(elf.symbol(copies()[0], name).address) for name in NAMES]
    rules = symctl.json_lines("rules", copies()[0], *addresses)
    for program in copies():
        *named, beyond = symctl.lookup(program, [*offsets(program), 1 << 30], "--offset", *flags)
        assert [answer["frames"][-1]["function"] for answer in named] == NAMES
        assert beyond["status"] == "outside-module"

        found = symctl.json_lines("rules", "--offset", *flags, program, *map(hex, offsets(program)))
        assert [rule | {"address": 0} for rule in found] == [r | {"address": 0} for r in rules]


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("how", ["mapped", "rpc"])
def test_each_copy_in_one_client_has_its_own_segments_and_stacks(sandbox, daemon, how, step):
    programs = copies()[::step]
    args = [arg for program in programs for arg in (program, *offsets(program)[:2])]
    lines = [line.split() for line in sandbox.run(BUILD / "tests/copies", how, *args).lines]
    assert lines[::2] == [[str(s.offset) for s in elf.load_segments(p)] for p in programs]
    assert lines[1::2] == [["leaf", "registers", "take_route", "cfi"]] * 2


def test_one_recording_holds_both_copies(way, tmp_path):
    symctl, flags = way
    recording = Synthetic()
    for pid, program in enumerate(copies(), 1):
        recording.comm(1, pid, program.name).mmap(2, pid, range(1 << 30, 2 << 30), str(program))
        for offset in offsets(program):
            recording.sample(3, pid, Synthetic.USER, (1 << 30) + offset)
    (tmp_path / "perf.data").write_bytes(recording.data)
    stacks = parse_folded(symctl("perf", *flags, tmp_path / "perf.data").stdout)
    assert {(s[0], s[-1]) for s in stacks} == {(p.name, name) for p in copies() for name in NAMES}


def test_a_profile_of_the_other_copy(way, tmp_path):
    symctl, flags = way
    patched = copies()[1]
    profile = pprof.unsymbolized(patched, [elf.symbol(patched, name).address for name in NAMES])
    (tmp_path / "in").write_bytes(profile.SerializeToString())
    symctl("pprof", *flags, tmp_path / "in", "-o", tmp_path / "out")
    named = pprof.new_profile((tmp_path / "out").read_bytes())
    names = {function.id: named.string_table[function.name] for function in named.function}
    assert [names[location.line[-1].function_id] for location in named.location] == NAMES


def test_a_core_goes_by_its_own_headers_whichever_copy_is_at_hand(way, tmp_path):
    symctl, flags = way
    plain, patched = copies()
    program = Path(shutil.copy(patched, tmp_path / "program"))
    core = core_of(tmp_path, program, "crash", "direct")
    symctl("core", core)
    for change in (lambda: None, lambda: shutil.copy(plain, program), program.unlink):
        change()
        (thread,) = symctl.json("core", *flags, core)["threads"]
        assert functions(thread, program) == CHAIN


def test_a_live_process_of_the_other_copy(way):
    symctl, flags = way
    patched = copies()[1]
    with waiting(patched, "wait", "direct") as child:
        for module in {
            f["module"] for f in symctl.json("stack", child.pid)["threads"][0]["frames"]
        }:
            if module != str(patched):
                symctl("publish", "--incomplete", module)
        (thread,) = symctl.json("stack", *flags, child.pid)["threads"]
    assert functions(thread, patched)[-len(CHAIN) :] == CHAIN


@pytest.mark.parametrize("flags", [[], ["--rpc"]])
@pytest.mark.parametrize("has_rules", [True, False])
def test_a_debug_file_alone_names_a_core(symctl, tmp_path, flags, has_rules):
    tables = "-fno-asynchronous-unwind-tables" * has_rules
    script = f"gcc {FLAGS} {tables} chain.c -o app; objcopy --only-keep-debug app app.debug"
    folder = build(script, "stacks/chain.c", tools=["gcc", "objcopy"])
    program = Path(shutil.copy(folder / "app", tmp_path))
    core = core_of(tmp_path, program, "crash", "direct")
    elf.install_debug_file(folder / "app.debug", tmp_path / "debug")
    program.unlink()

    report = symctl.json("core", *flags, "--debug-dir", tmp_path / "debug", core)
    (thread,) = report["threads"]
    # The entry routine's rule is in .eh_frame in any case.
    assert functions(thread, program) == (CHAIN if has_rules else ["leaf"])
    assert thread["stop"] == "no-module"
