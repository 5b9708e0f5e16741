"""What docs/writing-a-profiler.md offers. Only the tests' own children are ever sampled."""

import shutil
import subprocess
from contextlib import contextmanager

import pytest

from support import perf
from support.inputs import compile_program
from support.paths import BUILD
from support.process import need

PYTHON = "/usr/bin/python3.11"
# Goes through the interpreter, libc, libm, zlib, the vdso and a module that is loaded later.
WORK = """
import itertools, json, math, re, time, zlib
def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)
for turn in itertools.count():
    text = json.dumps({str(i): [math.sin(i), time.monotonic()] for i in range(300)})
    zlib.compress(re.sub(r"\\d+", lambda m: m[0][::-1], text).encode())
    sorted(json.loads(text), key=lambda key: fib(len(key) + 4))
    if turn == 0:
        print("ready", flush=True)
    if time.process_time() > 60:
        break
"""

# Spends its time in a signal handler, in the vdso, under a chain of known calls.
CHAIN = """
    #include <signal.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <time.h>
    #define FRAME __attribute__((noipa))
    static long limit;
    FRAME void spin(void) {
        struct timespec now;
        while (clock() < limit)
            for (int i = 0; i < 20000; i++) clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    }
    FRAME void handler(int signal) { puts("ready"); fflush(stdout); spin(); }
    FRAME void sized(int n) { volatile char room[n]; room[0] = 0; raise(SIGUSR1); }
    int main(int argc, char **argv) {
        limit = atol(argv[1]) * 1000;
        signal(SIGUSR1, handler);
        sized(argc * 100);
    }
"""
EXAMPLES = BUILD / "examples"


@contextmanager
def busy(*argv):
    """Gives the pid of a child, once that has said that it is at work."""
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as child:
        try:
            child.stdout.readline()
            yield child.pid
        finally:
            child.kill()


def chain():
    return compile_program({"a.c": CHAIN}, flags="-O2 -fno-optimize-sibling-calls -Wl,-z,now")


def expect_the_chain(stacks):
    spinning = [stack for stack in stacks.elements() if "spin" in stack]
    assert len(spinning) > stacks.total() / 2
    for stack in spinning:
        own = [name for name in stack if name in ("_start", "main", "sized", "handler", "spin")]
        assert (stack[0], own) == ("_start", ["_start", "main", "sized", "handler", "spin"])
    assert any(stack[-2] == "clock_gettime" for stack in spinning), "none was in the vdso"


def bpf_profile(sandbox, pid, count):
    output = sandbox.run(*need(str(EXAMPLES / "bpf_profiler")), pid, count, status=None)
    if output.status == 77:
        pytest.skip(output.stderr.splitlines()[-1])
    assert output.status == 0, output.stderr
    stacks = perf.parse_folded(output.stdout)
    assert stacks.total() >= count
    return stacks


def test_records_of_every_kind_are_mapped(sandbox, daemon):
    first, second = (compile_program({"a.c": f"int main() {{ return {n}; }}"}) for n in (1, 2))
    sandbox.run(BUILD / "tests/mmap_records", shutil.copy(first, sandbox.dir), second)


def test_the_perf_example_gives_whole_stacks(sandbox, daemon):
    perf.need_perf()
    output = sandbox.run(*need(str(EXAMPLES / "perf_profiler")), chain(), 300)
    expect_the_chain(perf.parse_folded(output.stdout))


def test_the_tables_give_libsymds_own_callers(sandbox, daemon):
    with busy(*need(PYTHON), "-c", WORK) as pid:
        assert int(sandbox.run(BUILD / "tests/compact_samples", pid, 500).stdout) >= 475


def test_the_bpf_example_reaches_pythons_outermost_frame(sandbox, daemon):
    with busy(*need(PYTHON), "-c", WORK) as pid:
        stacks = bpf_profile(sandbox, pid, 400)
    whole = [stack for stack in stacks.elements() if stack[0] != "[incomplete]"]
    assert len(whole) >= 0.95 * stacks.total()
    assert all(stack[0] == "_start" and "Py_BytesMain" in stack for stack in whole)


def test_the_bpf_example_walks_through_a_signal_frame(sandbox, daemon):
    with busy(chain(), "60000") as pid:
        expect_the_chain(bpf_profile(sandbox, pid, 100))
