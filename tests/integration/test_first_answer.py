"""Every kind of client is answered before the whole index is built, which is built all the same."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys

import pytest

from support import elf
from support.faults import INDEXER, children, symd_with_indexer
from support.inputs import build
from support.paths import HELPERS, ROOT, SYMCTL
from support.process import need, run
from support.sandbox import is_listening, wait_until
from support.web import Endpoint
from support.wire import Connection

# Forty units of over 50 kB each. Function `space::f7` is on line 7 of its unit.
SCRIPT = """
    for i in $(seq 2500); do echo "struct s$i { int a; };"; done > types.h
    for i in $(seq 40); do
        printf '#include "types.h"\\n#line %d\\n' $i > $i.cc
        echo "namespace space { int f$i(int n) { return n * $i; } }" >> $i.cc
    done
    flags="-O1 -g -fno-eliminate-unused-debug-types -fPIC"
    g++ $flags -c *.cc; g++ -shared *.o -o plain; mkdir objects; mv *.o objects
    objcopy --compress-debug-sections=zlib plain packed
    objcopy --only-keep-debug packed linked.debug
    objcopy --strip-all --add-gnu-debuglink=linked.debug plain linked
    id=$(readelf -n plain | sed -n 's/.*Build ID: //p')
    g++ $flags -g1 -shared *.cc -Wl,--build-id=0x$id -o thin
    sed -i 1d *.cc; g++ $flags -gsplit-dwarf -c *.cc; g++ -shared *.o -o split
"""
# It waits on line 7, and has the forty units too.
WAITER = """
    printf '#include <unistd.h>\\n#line 7\\n' > waiter.cc
    echo 'int main() {{ char c = 10; return write(1, &c, 1) + read(0, &c, 1); }}' >> waiter.cc
    g++ -g waiter.cc {folder}/objects/*.o -o waiter
    objcopy --only-keep-debug waiter debug; strip waiter
"""
# dwz leaves little of the entries, so padding keeps the module large enough.
DWZ = """
    cp {folder}/plain one; cp one two; dwz -m common.dwz -M "$PWD/common.dwz" one two
    objcopy --dump-section .debug_line_str=strings one; truncate -s +2M strings
    objcopy --update-section .debug_line_str=strings one
"""
NUMBERS = [3, 40, 17]
EXPECTED = [(f"space::f{n}(int)", n) for n in NUMBERS]


@pytest.fixture(scope="module")
def folder():
    return build(SCRIPT, tools=["g++"])


def addresses(program):
    return [elf.symbol(program, f"_ZN5space{len(str(n)) + 1}f{n}Ei").address for n in NUMBERS]


def places(answers):
    return [(a["frames"][0]["function"], a["frames"][0]["line"]) for a in answers]


class Gated:
    """A daemon whose indexers build no whole lines part, of a large module, until `open()`."""

    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.gate = sandbox.dir / "gate"
        self.gate.touch()
        relay = f"{sys.executable} -IS {ROOT}/tests/support/gate.py {self.gate}"
        program = symd_with_indexer(sandbox, f'#!/bin/sh\nexec {relay} {INDEXER} "$@"\n')
        self.daemon = sandbox.start_daemon("--http", "127.0.0.1:0", program=program)

    def open(self):
        self.gate.unlink(missing_ok=True)

    def stored(self, kind):
        return list(self.sandbox.cache_dir.glob(f"v1/*/*/{kind}"))


@pytest.fixture
def gated(sandbox):
    held = Gated(sandbox)
    yield held
    held.open()


@pytest.mark.parametrize("flags", [[], ["--rpc"]], ids=["mapped", "socket"])
@pytest.mark.parametrize("name", ["plain", "packed", "linked", "split"])
def test_a_lookup_is_answered_early_and_the_index_follows(sandbox, gated, folder, name, flags):
    asked = addresses(folder / ("split" if name == "split" else "plain"))
    early = sandbox.symctl.lookup(folder / name, asked, *flags)
    assert places(early) == EXPECTED
    assert sandbox.symctl.counters()["early_answers_total"] == 1

    gated.open()
    wait_until(lambda: not sandbox.symctl.json("status")["jobs"], "the jobs to end")
    assert gated.stored("demangled-lines")
    assert sandbox.symctl.lookup(folder / name, asked, *flags) == early
    assert sandbox.symctl.counters()["early_answers_total"] == 1


@pytest.mark.parametrize("program", ["filter", "llvm-symbolizer"])
def test_text_is_answered_early(sandbox, gated, folder, program):
    path, address = folder / "packed", addresses(folder / "plain")[0]
    if program == "filter":
        output = sandbox.symctl("filter", stdin=f"#0 0x1 ({path}+{address:#x})\n")
    else:
        output = sandbox.run(HELPERS / program, stdin=f"CODE {path} {address:#x}\n")
    assert "space::f3(int)" in output.stdout
    assert "/3.cc:3" in output.stdout
    assert not gated.stored("lines")


@pytest.mark.parametrize("command", ["stack", "core"])
def test_a_stack_is_answered_early(sandbox, gated, folder, command):
    """The debug file lies only in perf's cache."""
    program = build(WAITER.format(folder=folder), tools=["g++"]) / "waiter"
    build_id = elf.build_id(program)
    cached = sandbox.dir / ".debug/.build-id" / build_id[:2] / build_id[2:]
    cached.mkdir(parents=True)
    shutil.copy(program.with_name("debug"), cached)
    with subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as waiter:
        waiter.stdout.readline()
        subject = str(waiter.pid)
        if command == "core":
            need("gcore")
            run("gcore", "-o", sandbox.dir / "core", subject)
            subject = sandbox.dir / f"core.{subject}"
        report = sandbox.symctl(command, subject, env={"HOME": str(sandbox.dir)}, timeout_s=30)
    assert "/waiter.cc:7" in report.stdout
    assert not list(sandbox.cache_dir.glob(f"v1/*/{build_id}*/lines"))


def test_short_names_are_answered_early(sandbox, gated, folder):
    log = f"#0 0x1 ({folder}/plain+{addresses(folder / 'plain')[0]:#x})\n"
    assert re.search(
        r" space::f3 \S*/3.cc:3", sandbox.symctl("filter", "--short", stdin=log).stdout
    )
    assert not gated.stored("lines")


def test_a_module_with_a_dwz_file_is_answered_early(sandbox, gated, folder):
    program = build(DWZ.format(folder=folder), tools=["dwz"]) / "one"
    assert places(sandbox.symctl.lookup(program, addresses(program))) == EXPECTED
    assert sandbox.symctl.counters()["early_answers_total"] == 1


def test_http_is_answered_early(sandbox, gated, folder):
    elf.install_debug_file(folder / "packed", sandbox.debug_dir)
    wait_until(lambda: "serving http" in gated.daemon.log, "HTTP")
    http = Endpoint(int(re.search(r"serving http://127.0.0.1:(\d+)", gated.daemon.log)[1]))
    build_id = bytes.fromhex(elf.build_id(folder / "packed"))
    assert places(http.symbolize(build_id, addresses(folder / "plain"))) == EXPECTED
    assert not gated.stored("lines")


def test_a_shared_part_is_answered_from_early_for_a_stripped_binary(sandbox, gated, folder):
    elf.install_debug_file(folder / "linked.debug", sandbox.debug_dir)
    binary = shutil.copy(folder / "linked", sandbox.dir)
    assert places(sandbox.symctl.lookup(binary, addresses(folder / "plain"))) == EXPECTED


def test_no_early_answer_comes_of_one_copy_before_the_other_is_weighed(sandbox, gated, folder):
    elf.install_debug_file(folder / "packed", sandbox.debug_dir)
    with Connection(sandbox.socket) as wire:
        build_id = wire.load(folder / "thin")
        batch = {"build_ids": [build_id], "addresses": addresses(folder / "plain")}
        (state,) = wire.call(symbolize={"batch": batch}, timeout_ms=500).modules
        assert not state.early


def test_one_address_at_a_time_takes_one_conversion(sandbox, gated, folder):
    argv = [HELPERS / "addr2line", "-e", folder / "packed"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(argv, env=sandbox.env, text=True, **pipes) as program:
        jobs = set()
        for address, number in zip(addresses(folder / "plain"), NUMBERS, strict=True):
            print(hex(address), file=program.stdin, flush=True)
            assert program.stdout.readline().endswith(f"/{number}.cc:{number}\n")
            jobs.add(sandbox.symctl.counters()["jobs_total"])
    assert len(jobs) == 1
    assert sandbox.symctl.counters()["early_answers_total"] == len(NUMBERS)


def test_stop_stores_the_index_first(sandbox, gated, folder):
    sandbox.symctl.lookup(folder / "plain", addresses(folder / "plain"))
    with subprocess.Popen([SYMCTL, "stop"], env=sandbox.env):
        wait_until(lambda: not is_listening(sandbox.socket), "the daemon to begin to stop")
        assert not gated.stored("lines")
        gated.open()
    assert gated.stored("lines")
    assert gated.stored("demangled-lines")


@pytest.mark.parametrize("victim", ["indexer", "daemon"])
def test_a_kill_after_the_early_answer_leaves_no_partial_part(sandbox, gated, folder, victim):
    program = folder / "packed"
    early = sandbox.symctl.lookup(program, addresses(folder / "plain"), "--no-demangle")
    if victim == "daemon":
        gated.daemon.kill()
        sandbox.start_daemon()
    else:
        (relay,) = children(gated.daemon.pid)
        for pid in (*children(relay), relay):
            os.kill(pid, signal.SIGKILL)
    assert not gated.stored("lines")

    gated.open()
    symbols = [s for s in elf.symbols(folder / "plain") if s.name.startswith("_ZN5space")]
    everything = sorted({symbol.address for symbol in symbols})
    assert "lines" in sandbox.symctl.json("info", program)["parts"]
    answers = sandbox.symctl.lookup(program, everything, "--no-demangle")
    assert sorted(line for _, line in places(answers)) == list(range(1, 41))
    assert all(answer in answers for answer in early)
    assert sandbox.symctl.counters()["parts_damaged_total"] == 0
    wait_until(lambda: not list((sandbox.cache_dir / "v1/tmp").iterdir()), "drafts to be swept")


RELEASE = "8fb44e1"


@pytest.fixture(scope="module")
def old_symctl():
    script = f"""
        mkdir source; git -C '{ROOT}' archive {RELEASE} | tar -xC source
        cmake -S source -B tree -G Ninja -DCMAKE_BUILD_TYPE=None -DBUILD_TESTING=OFF
        ninja -C tree -j2 symctl
        mv tree/bin/symctl .; rm -r source tree
    """
    return build(script, tools=["cmake", "ninja"]) / "symctl"


@pytest.mark.parametrize("mode", [[], ["--rpc"]], ids=["mapped", "socket"])
class TestTheReleasedSymctl:
    # Not a skip, since no package can bring the project's history.
    __test__ = bool(shutil.which("git")) and (
        run("git", "-C", ROOT, "cat-file", "-e", RELEASE, status=None).status == 0
    )

    @pytest.mark.parametrize("name", ["packed", "linked", "split"])
    def test_it_looks_up_cold_and_warm(self, sandbox, daemon, old_symctl, folder, name, mode):
        asked = addresses(folder / ("split" if name == "split" else "plain"))
        for _ in range(2):
            output = sandbox.run(
                old_symctl, "lookup", "--json", *mode, folder / name, *map(hex, asked)
            )
            assert places(map(json.loads, output.lines)) == EXPECTED

    def test_it_finds_names_and_rules(self, sandbox, daemon, old_symctl, folder, mode):
        program = folder / "plain"
        symbol = elf.symbol(program, "_ZN5space2f3Ei")
        found = sandbox.run(old_symctl, "find", *mode, program, symbol.name)
        assert found.stdout.startswith(f"{symbol.address:#x} {symbol.size} ")
        assert (
            "rsp+8" in sandbox.run(old_symctl, "rules", *mode, program, hex(symbol.address)).stdout
        )
