"""JIT code is unwound by the unwinding records of its jitdump."""

import os
from pathlib import Path

import pytest

from support import perf
from support.inputs import compile_program
from support.paths import NEWEST_PYTHON
from support.process import need, run
from support.stacks import waiting
from support.web import Replica

pytestmark = pytest.mark.skipif(os.uname().machine != "x86_64", reason="the code is x86-64's")

modes = pytest.mark.parametrize("mode", [[], ["--rpc"]], ids=["mapped", "rpc"])


def host():
    return compile_program("stacks/jit_host.c", flags="-O2 -fno-optimize-sibling-calls")


@modes
def test_a_live_process_is_unwound_through_code_that_has_moved(symctl, tmp_path, mode):
    with waiting(host(), tmp_path, "wait") as child:
        (thread,) = symctl.json("stack", "--no-lines", *mode, child.pid)["threads"]
    chain = [(frame.get("function"), frame["found_by"]) for frame in thread["frames"]]
    assert chain[chain.index(("block", "cfi")) + 1 :][:2] == [("small", "cfi"), ("main", "cfi")]
    assert thread["stop"] == "end-of-stack"


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    perf.need_perf()
    folder = tmp_path_factory.mktemp("jit")
    record = f"{perf.RECORD} {perf.DWARF} -k mono -o perf.data".split()
    run(*record, host(), folder, "spin", cwd=folder)
    return folder / "perf.data"


@modes
def test_a_sample_is_unwound_by_the_record_of_its_time(symctl, recording, mode):
    stacks = perf.parse_folded(symctl("perf", "--no-inlines", *mode, recording).stdout)
    spinning = [stack for stack in stacks if stack[-1] == "spin"]
    assert {stack[-2] for stack in spinning} == {"small", "large", "unrecorded", "damaged"}
    for stack in spinning:
        has_rules = stack[-2] in ("small", "large")
        assert (stack[-3] == "main", "_start" in stack) == (has_rules, has_rules), stack


def test_with_a_server_that_has_nothing_the_host_s_daemon_gives_the_same(symctl, recording):
    with Replica() as replica:
        served = symctl("perf", "--server", replica.http.url, recording).stdout
    assert "main;small;spin" in served
    assert served == symctl("perf", recording).stdout


# Python buffers its jitdump.
PYTHON = """
import ctypes
def inner(): ctypes.CDLL(None).fflush(None); print(flush=True); input()
def outer(): inner()
outer()
"""


def test_pythons_trampolines_are_unwound_by_their_records(symctl):
    with waiting(*need(str(NEWEST_PYTHON)), "-IS", "-X", "perf_jit", "-c", PYTHON) as child:
        try:
            (thread,) = symctl.json("stack", "--no-lines", child.pid)["threads"]
        finally:
            Path(f"/tmp/jit-{child.pid}.dump").unlink()
    names = [frame.get("function", "") for frame in thread["frames"]]
    in_python = [name.split(":")[2] for name in names if name.startswith("py::")]
    assert (in_python, thread["stop"]) == (["inner", "outer", "<module>"], "end-of-stack")
    assert {frame["found_by"] for frame in thread["frames"]} == {"registers", "cfi"}
