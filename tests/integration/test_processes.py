"""`symctl stack`, address spaces of live processes, and the example that reports its own crash."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from support import elf
from support.inputs import build
from support.paths import BUILD, ROOT, SYMCTL
from support.process import need, run
from support.sandbox import wait_until
from support.stacks import (
    TAIL,
    chain_program,
    functions,
    gdb,
    parse_maps,
    pcs,
    seized,
    states,
    still_runs,
    waiting,
)

SWITCHES = ["leaf", "call_on_stack", "on_lower_stack", "call_on_stack", "through_other_stacks"]
THREADS = """
import ctypes, json, os, queue, re, select, sys, threading, time
ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1))  # PR_SET_PTRACER, to anyone
ready = threading.Barrier(5)
def then(wait):
    ready.wait()
    wait()
for work in (
    lambda: then(lambda: time.sleep(999)),
    lambda: sorted([1], key=lambda _: then(queue.Queue().get)),
    lambda: re.sub("a", lambda _: then(lambda: select.select([], [], [])), "a"),
    lambda: json.dumps([[{1: ...}]], default=lambda _: then(lambda: os.read(os.pipe()[0], 1))),
):
    threading.Thread(target=work, daemon=True).start()
ready.wait()
time.sleep(0.1)
print(flush=True)
sys.stdin.read()
"""


@pytest.mark.parametrize(
    ("route", "chains"),
    [
        ("libc", [["leaf", "compare", "through_libc", *TAIL]]),
        ("jit", [["leaf", "through_jit", *TAIL]]),
        ("moved", [["leaf", "from_moved_code", *TAIL]]),
        ("stacks", [[*SWITCHES, *TAIL]]),
        ("signal", [["through_signal", *TAIL], ["leaf", "handler", "signalled_thread"]]),
        ("orphan", [["leaf", "plain_thread"]]),
    ],
)
def test_every_thread_is_reported_and_the_process_goes_on(symctl, route, chains):
    program = chain_program()
    with waiting(program, "wait", route) as child:
        report = symctl.json("stack", "--no-lines", child.pid)
        assert symctl.json("stack", "--no-lines", "--rpc", child.pid) == report
        assert still_runs(child)

    assert [functions(thread, program) for thread in report["threads"]] == chains
    assert {(t["stop"], t["crashed"], t["name"]) for t in report["threads"]} == {
        ("end-of-stack", False, "program")
    }
    assert (report["pid"], report["command"]) == (child.pid, f"{program} wait {route}")


def eu_stack(*args):
    threads = run("eu-stack", "-q", "-n", 0, *args).stdout.split("TID ")[1:]
    return {
        int(text.partition(":")[0]): [int(pc, 16) for pc in re.findall(r"#\d+ +(0x\w+)", text)]
        for text in threads
    }


def test_pythons_threads_are_those_of_eu_stack_live_and_in_a_core(symctl, tmp_path):
    python, _ = need("/usr/bin/python3.11", "eu-stack")
    with waiting(python, "-c", THREADS) as child:
        live = symctl.json("stack", "--no-lines", child.pid)
        wait_until(lambda: states(child.pid) == {"S"}, "its threads to sleep again")
        wanted = eu_stack("-p", child.pid)
        gdb(
            "-iex",
            "set auto-load off",
            "--readnever",
            "-p",
            child.pid,
            "-ex",
            f"gcore {tmp_path}/core",
        )
    in_core = symctl.json("core", "--no-lines", tmp_path / "core")

    assert len(wanted) == 5
    assert sum(map(len, wanted.values())) > 60
    assert {thread["tid"]: pcs(thread) for thread in live["threads"]} == wanted
    wanted = eu_stack("--core", tmp_path / "core")
    assert {thread["tid"]: pcs(thread) for thread in in_core["threads"]} == wanted
    for report in (live, in_core):
        assert {thread["stop"] for thread in report["threads"]} == {"end-of-stack"}
        assert (report["threads"][0]["tid"], "signal" in report) == (child.pid, False)


def library_and_program(folder):
    source = {"relay.c": "int relay(void (*to)(void)) { to(); return 1; }"}
    built = build("gcc -O2 -g -shared -fPIC relay.c -o librelay.so", source, tools=["gcc"])
    library = Path(shutil.copy(built / "librelay.so", folder))
    return library, Path(shutil.copy(chain_program(), folder / "app"))


def names(report):
    frames = report["threads"][0]["frames"]
    return [frame.get("function") for frame in frames if "libc.so" not in frame["module"]]


THROUGH_LIBRARY = ["leaf", "relay", "through_library", *TAIL]


def can_open_mapped_files():
    try:
        next(Path("/proc/self/map_files").iterdir()).open("rb").close()
    except PermissionError:
        return False
    return True


def without_privileges():
    """A prefix that takes away the right to open /proc/PID/map_files."""
    if not can_open_mapped_files():
        return []
    return [*need("setpriv"), "--bounding-set=-sys_admin,-checkpoint_restore"]


def test_a_deleted_or_replaced_binary_is_read_through_the_process(sandbox, daemon, tmp_path):
    library, app = library_and_program(tmp_path)
    with waiting("env", f"LD_PRELOAD={library}", app, "wait", "library") as child:
        app.unlink()
        shutil.copy(chain_program("-Os"), app)
        stack = [*without_privileges(), SYMCTL, "stack", child.pid]
        text = sandbox.run(*stack).stdout
        assert "Warning" not in text
        assert re.findall(r"0x\w+  (\w+).*\((?:app|librelay)", text) == THROUGH_LIBRARY


def test_a_deleted_library_takes_privileges_and_is_reported_without(sandbox, symctl, tmp_path):
    library, app = library_and_program(tmp_path)
    with waiting("env", f"LD_PRELOAD={library}", app, "wait", "library") as child:
        library.unlink()
        text = sandbox.run(*without_privileges(), SYMCTL, "stack", child.pid).stdout
        assert f"Warning: {library}: cannot open" in text
        assert "cut short (no-module)" in text
        if can_open_mapped_files():
            assert names(symctl.json("stack", child.pid)) == THROUGH_LIBRARY


def test_files_in_another_mount_namespace_are_read_there(sandbox, daemon, tmp_path):
    library, app = library_and_program(tmp_path)
    inside = tmp_path / "inside"
    inside.mkdir()
    shutil.copy(chain_program("-Os"), inside / "app")
    unshare = [*need("unshare"), "--user", "--map-root-user", "--mount"]
    if run(*unshare, "mount", "-t", "tmpfs", "none", inside, status=None).status:
        pytest.skip("namespaces are not allowed here")

    script = f"""mount -t tmpfs none {inside} && cp {app} {library} {inside} &&
        LD_PRELOAD={inside}/librelay.so exec {inside}/app wait library"""
    with waiting(*unshare, "sh", "-c", script) as child:
        text = sandbox.run(*without_privileges(), SYMCTL, "stack", child.pid).stdout
    assert "Warning" not in text
    assert re.findall(r"0x\w+  (\w+).*\((?:app|librelay)", text) == THROUGH_LIBRARY


@pytest.mark.parametrize("name", ["a b\nc", "a\\012c"])
def test_a_library_is_found_whatever_proc_makes_of_its_path(sandbox, daemon, tmp_path, name):
    (tmp_path / name).mkdir()
    library, app = library_and_program(tmp_path / name)
    with waiting(
        "env", "-C", app.parent, "LD_PRELOAD=./librelay.so", app, "wait", "library"
    ) as child:
        stack = [*without_privileges(), SYMCTL, "stack", "--json", "--no-lines", child.pid]
        report = json.loads(sandbox.run(*stack).stdout)
    assert "warnings" not in report
    assert functions(report["threads"][0], library) == ["relay"]


def test_a_thread_id_stands_for_its_process(symctl):
    with waiting(chain_program(), "wait", "signal") as child:
        (other,) = {int(task.name) for task in Path(f"/proc/{child.pid}/task").iterdir()} - {
            child.pid
        }
        report = symctl.json("stack", "--no-lines", other)
    assert (report["pid"], [t["tid"] for t in report["threads"]]) == (child.pid, [child.pid, other])


def test_a_thread_that_another_tracer_has_is_not_left_out_in_silence(symctl):
    with waiting(chain_program(), "wait", "signal") as child, seized(child.pid):
        report = symctl.json("stack", "--no-lines", child.pid)
    assert report["warnings"] == [f"thread {child.pid} is traced already, so it is left out"]
    assert [thread["stop"] for thread in report["threads"]] == ["end-of-stack"]
    with waiting(chain_program(), "wait", "direct") as child, seized(child.pid):
        assert "traced already" in symctl("stack", child.pid, status=1).stderr


def test_a_stopped_process_stays_stopped(symctl):
    with waiting(chain_program(), "wait", "signal") as child:
        child.send_signal(signal.SIGSTOP)
        wait_until(lambda: states(child.pid) == {"T"}, "it to stop")
        assert len(symctl.json("stack", "--no-lines", child.pid)["threads"]) == 2
        wait_until(lambda: states(child.pid) == {"T"}, "it to stop again")
        child.send_signal(signal.SIGCONT)
        assert still_runs(child)


@pytest.mark.parametrize(
    ("route", "caller"), [("vfork", "in_vfork"), ("libc-vfork", "in_libc_vfork")]
)
def test_a_thread_that_cannot_stop_is_read_where_it_sleeps(symctl, route, caller):
    program = chain_program()
    with waiting(program, "wait", route) as child:
        report = symctl.json("stack", "--no-lines", child.pid)
        assert "did not stop" in report["warnings"][0]
        assert functions(report["threads"][0], program) == [caller, *TAIL]
        child.stdin.close()
        assert child.wait(timeout=30) == 1


def test_a_thread_that_only_lacks_a_processor_is_waited_for(symctl):
    pinned = [*need("taskset"), "-c", max(os.sched_getaffinity(0))]
    urgent = [*pinned, *need("chrt"), "--fifo", 1]
    if run(*urgent, "true", status=None).status:
        pytest.skip("real-time scheduling is not allowed here")

    hog = "import time\nend = time.monotonic() + 0.9\nprint()\nwhile time.monotonic() < end: pass"
    argv = map(str, [*urgent, sys.executable, "-uc", hog])
    program = chain_program()
    with (
        waiting(*pinned, program, "wait", "direct") as child,
        subprocess.Popen(argv, stdout=subprocess.PIPE) as rival,
    ):
        rival.stdout.readline()
        report = symctl.json("stack", "--no-lines", child.pid)
    assert "warnings" not in report
    assert functions(report["threads"][0], program) == ["leaf", *TAIL]


def test_no_signal_is_lost_while_the_process_is_held(symctl):
    source = """
        #include <signal.h>
        #include <sys/prctl.h>
        #include <unistd.h>
        static void answer(int signal) { write(1, "!", 1); }
        int main(void) {
            prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
            signal(SIGRTMIN, answer);
            write(1, "\\n", 1);
            for (char c; read(0, &c, 1) > 0;) continue;
        }
    """
    program = build("gcc -O2 main.c -o program", {"main.c": source}, tools=["gcc"]) / "program"
    with waiting(program) as child:
        done, answers = threading.Event(), []

        def pester():
            while not done.is_set():
                os.kill(child.pid, signal.SIGRTMIN)
                answers.append(child.stdout.read(1))

        thread = threading.Thread(target=pester, daemon=True)
        thread.start()
        stops = [
            symctl.json("stack", "--no-lines", child.pid)["threads"][0]["stop"] for _ in range(15)
        ]
        done.set()
        thread.join(timeout=30)
        assert not thread.is_alive(), "it still waits for a signal to be answered"
    assert (set(answers), set(stops)) == ({b"!"}, {"end-of-stack"})


def test_a_process_that_cannot_be_traced_gets_a_message(symctl):
    assert "there is no process 2147483647" in symctl("stack", 2**31 - 1, status=1).stderr
    assert "PID must be a number" in symctl("stack", "init", status=2).stderr
    with subprocess.Popen(["true"]) as ended:
        wait_until(lambda: states(ended.pid) == {"Z"}, "it to end")
        assert "has ended" in symctl("stack", ended.pid, status=1).stderr


@pytest.mark.parametrize("check", ["model", "wrong-calls"])
def test_address_spaces(sandbox, daemon, check):
    sandbox.run(BUILD / "tests/spaces", check)


def test_a_space_outlasts_its_process_and_its_files(sandbox, daemon, tmp_path):
    need("ld.lld-22")
    app = Path(shutil.copy(chain_program("-fuse-ld=lld -B/usr/lib/llvm-22/bin"), tmp_path))
    inner = elf.symbol(app, "inner").address
    assert elf.file_offset(app, inner) != inner

    with waiting(app, "wait", "direct") as child:
        regions = parse_maps(Path(f"/proc/{child.pid}/maps").read_text())
        base = min(region.start for region in regions if region.path == str(app))
        argv = [BUILD / "tests/spaces", "outlasts", str(child.pid), str(base + inner)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        user = subprocess.Popen(argv, env=sandbox.env, text=True, **pipes)
        assert user.stdout.readline() == "loaded\n"
    app.unlink()
    assert user.communicate("\n", timeout=60)[0] == f"inner {inner}\n"
    assert user.returncode == 0


def test_the_example_reports_its_own_crash(sandbox, daemon, tmp_path):
    example = BUILD / "examples/crash_reporter"
    lines = sandbox.run(example, status=-signal.SIGABRT, cwd=tmp_path).lines
    source = ROOT / "examples/crash_reporter.c"
    line = source.read_text().splitlines().index("\t\tabort();") + 1
    assert f"  withdraw at {source}:{line}" in lines
    assert lines[lines.index(f"  withdraw at {source}:{line}") + 1].startswith("  main at ")
    assert "  (end-of-stack)" in lines
