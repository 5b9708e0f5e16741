"""Stacks of Go programs, from Debian's Go and the newest. The truth is the calls in the programs'
source, and how a stack may change from one instruction to the next.

Go compiles each package of its library on first use, so the programs import few."""

import bisect
import itertools
import re
import shutil

import pytest

from support import elf, perf
from support.inputs import CACHE, build
from support.paths import NEWEST_GO
from support.process import run
from support.stacks import gdb, gdb_core, kernel_core, waiting
from support.stepping import follows, step_in_qemu

MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}
RETURN = {"amd64": bytes.fromhex("c3"), "arm64": bytes.fromhex("c0035fd6")}
# A step costs qemu a millisecond, and these take thousands.
STEPPED_OVER = re.compile(
    r"runtime\.(callers\.func1|copystack|findfunc|funcMaxSPDelta|newobject|(re)?entersyscall|exitsyscall"
    r"|(un)?lockOSThread|casgstatus|callbackUpdateSystemStack)|time.Time.Sub|_cgo_wait_runtime_init_done"
)
every_go = pytest.mark.parametrize("go", ["go", str(NEWEST_GO)], ids=["debian", "newest"])


def go_build(go, arch):
    """Debian ships its library built for this machine; any other is quicker without DWARF."""
    flags = "" if (go, arch) == ("go", "amd64") else "-gcflags=all=-dwarf=false"
    return f"GOGC=400 GOCACHE={CACHE}/go GOARCH={arch} {go} build {flags}"


def with_c(go, arch="amd64"):
    """The folder holds `whole` and `stripped`."""
    triple = f"{MACHINES[arch]}-linux-gnu"
    script = f"""
        CGO_ENABLED=1 CC={triple}-gcc \\
            {go_build(go, arch)} -buildvcs=false -ldflags='-w -extldflags=-static' -o whole
        {triple}-strip whole -o stripped"""
    return build(script, "go_stacks", tools=[go, f"{triple}-gcc"])


def without_c(go, source):
    script = f"CGO_ENABLED=0 {go_build(go, 'amd64')} -ldflags='-s -w' -o program main.go"
    return build(script, {"main.go": source}, tools=[go]) / "program"


def names(thread):
    return [frame.get("function", "??").removesuffix(".abi0") for frame in thread["frames"]]


def step_through(sandbox, folder, arch):
    """The stop and the pcs at each instruction from enter() to c_wait(); None where left out."""
    program = sandbox.dir / "program"
    # The runtime's monitor would preempt so slow a goroutine, at any point.
    shutil.copy(folder / "stripped", program)
    with program.open("r+b") as file:
        file.seek(elf.file_offset(program, elf.symbol(folder / "whole", "runtime.retake").address))
        file.write(RETURN[arch])

    bounds = [elf.symbol(folder / "whole", end).address for end in ("main.enter", "c_wait")]
    over = [s.address for s in elf.symbols(folder / "whole") if STEPPED_OVER.fullmatch(s.name)]
    return step_in_qemu(sandbox, MACHINES[arch], program, bounds, over)


@every_go
@pytest.mark.parametrize("arch", MACHINES)
def test_the_stack_is_right_at_every_instruction(sandbox, daemon, go, arch):
    folder = with_c(go, arch)
    symbols = sorted(
        (s.address, s.name.removesuffix(".abi0")) for s in elf.symbols(folder / "whole")
    )

    def name(pc):
        return symbols[bisect.bisect(symbols, (pc + 1,)) - 1][1]

    steps = step_through(sandbox, folder, arch)
    seen = {name(step[1][0]) for step in steps if step}
    switches = ["asmcgocall", "cgocallback", "systemstack", "morestack", "nanotime1"]
    assert not {"crosscall2", *(f"runtime.{switch}" for switch in switches)} - seen

    # gogo() abandons one stack for another, and so has no caller to find.
    def is_checked(step):
        return step and not any(name(pc).endswith("gogo") for pc in step[1][:2])

    def shown(step):
        return step[0], [f"{name(pc)}@{pc:x}" for pc in step[1]]

    ends = ["main.main", "runtime.main", "runtime.goexit"]
    cut_short = [
        shown(step)
        for step in filter(is_checked, steps)
        if step[0] != "end-of-stack" or [name(pc) for pc in step[1][-3:]] != ends
    ]
    assert not cut_short, "\n".join(map(str, cut_short[:5]))
    jumps = [
        (shown(before), shown(after))
        for before, after in itertools.pairwise(steps)
        if is_checked(before) and is_checked(after) and not follows(before[1], after[1])
    ]
    assert not jumps, "\n".join(map(str, jumps[:5]))


@every_go
def test_go_and_c_alternate_in_a_process_and_in_its_core(symctl, tmp_path, go):
    program = with_c(go) / "whole"
    with waiting(program) as child:
        live = symctl.json("stack", "--no-lines", child.pid)["threads"]
        remote = symctl.json("stack", "--no-lines", "--rpc", child.pid)["threads"]
        filter_file = f"/proc/{child.pid}/coredump_filter"
        run("bash", "-c", f"echo 0x33 > {filter_file}")
        gdb("--readnever", "-p", child.pid, "-ex", "gcore core", cwd=tmp_path)
    dead = symctl.json("core", "--no-lines", tmp_path / "core")["threads"]

    expected = ["c_wait", "c_inner", "runtime.cgocallback", "c_outer", "main.enter", "main.main"]
    for threads in (live, remote, dead):
        assert [name for name in names(threads[0]) if name in expected] == expected
        assert threads[0]["stop"] == "end-of-stack"


FAULT = """package main
import "runtime"
//go:noinline
func load(p *int) int { return *p }
//go:noinline
func handler(p *int) int { return load(p) + 1 }
func init() { runtime.LockOSThread() }
func main() { println(handler(nil)) }
"""


@every_go
def test_a_fault_in_a_leafs_first_instruction_is_found_under_the_panic(symctl, tmp_path, go):
    core = kernel_core(tmp_path, "GOTRACEBACK=crash", without_c(go, FAULT))
    if not core:
        pytest.skip("the kernel writes no core files here")
    (thread,) = [t for t in symctl.json("core", core)["threads"] if "main.main" in names(t)]
    frames = thread["frames"][names(thread).index("runtime.sigpanic") + 1 :]
    assert [(frame["function"], frame["line"]) for frame in frames[:3]] == [
        ("main.load", 4),
        ("main.handler", 6),
        ("main.main", 8),
    ]
    assert (frames[0]["found_by"], thread["stop"]) == ("signal-frame", "end-of-stack")


@every_go
def test_a_leaf_without_a_frame_does_not_hide_its_caller(symctl, tmp_path, go):
    thread = symctl.json("core", gdb_core(tmp_path, without_c(go, FAULT)))["threads"][0]
    chain = ["main.load", "main.handler", "main.main", "runtime.main", "runtime.goexit"]
    assert (names(thread), thread["stop"]) == (chain, "end-of-stack")


IDLE = """package main
import ("runtime"; "syscall"; "time")
func main() {
    runtime.GC()
    time.Sleep(time.Millisecond)
    syscall.Write(1, []byte("ready\\n"))
    syscall.Read(0, make([]byte, 1))
}
"""


@every_go
def test_every_thread_ends_where_it_began(symctl, go):
    with waiting(without_c(go, IDLE)) as child:
        threads = symctl.json("stack", child.pid)["threads"]
    assert {thread["stop"] for thread in threads} == {"end-of-stack"}
    outermost = {names(thread)[-1].removeprefix("runtime.") for thread in threads}
    assert {"goexit", "clone"} <= outermost <= {"goexit", "clone", "mcall", "morestack"}
    (monitor,) = [names(thread) for thread in threads if "runtime.sysmon" in names(thread)]
    assert monitor[-2:] == ["runtime.mstart", "runtime.clone"]


@every_go
def test_a_sample_in_c_is_cut_short_at_the_switch_and_frame_pointers_are_advised(
    symctl, tmp_path, go
):
    perf.need_perf()
    record = f"{perf.RECORD} {perf.DWARF} -o perf.data".split()
    run("env", "BUSY=1", *record, with_c(go) / "whole", cwd=tmp_path)
    output = symctl("perf", "--no-inlines", tmp_path / "perf.data")
    in_c = [stack for stack in perf.parse_folded(output.stdout) if stack[-1] == "c_busy"]
    assert in_c
    assert all("main.main" not in stack and "asmcgocall" in " ".join(stack) for stack in in_c)
    (advice,) = [line for line in output.stderr.splitlines() if "goroutine" in line]
    assert "record with -g" in advice
