"""Code that is made at run time: the table, perf maps and jitdumps."""

import os
import struct
import subprocess
from pathlib import Path

import pytest

from support import perf
from support.inputs import compile_program
from support.paths import BUILD, SYMCTL
from support.perf import Synthetic, parse_folded
from support.pprof import new_profile
from support.process import need, run

SCRIPT = """\
function innerLoop(n) {
  let sum = 0;
  for (let i = 0; i < n; i++) sum = (sum * 31 + i) | 0;
  return sum;
}
function outerLoop() {
  for (const start = process.cpuUsage(); process.cpuUsage(start).user < 400e3; ) innerLoop(1e6);
}
outerLoop();
console.log(process.pid);
"""

# Calls back into the program from anonymous code: push rbp; mov rbp, rsp; call rdi.
JIT_HOST = r"""
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
static void callback(void) { puts("ready"); fflush(stdout); getchar(); _exit(0); }
int main(void)
{
	char *code = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), path[32];
	memcpy(code, "\x55\x48\x89\xe5\xff\xd7", 6);
	sprintf(path, "/tmp/perf-%d.map", getpid());
	FILE *map = fopen(path, "w");
	fprintf(map, "%p 6 made at run time\n", code);
	fclose(map);
	((void (*)(void *))code)(callback);
}
"""


@pytest.mark.parametrize(
    ("seed", "longest", "base"), [(1, 4, 0), (2, 16, 1 << 47), (3, 300, 2**64 - 40_001)]
)
def test_the_table_agrees_with_a_naive_model(sandbox, seed, longest, base):
    sandbox.run(BUILD / "tests/jit_model", seed, longest, base)


def record_node(sandbox, flag):
    perf.need_perf()
    (sandbox.dir / "loops.js").write_text(SCRIPT)
    record = [*perf.RECORD.split(), "-k", "mono", "-e", "cpu-clock:u", "-g", "-o", "perf.data"]
    node = (
        *need("node"),
        flag,
        "--no-turbo-inlining",
        "--interpreted-frames-native-stack",
        "loops.js",
    )
    return int(run(*record, *node, cwd=sandbox.dir).stdout)


def assert_mostly_in_the_loops(stacks):
    inside = sum(n for s, n in stacks.items() if "innerLoop" in s[-1] and "outerLoop" in s[-2])
    assert inside > 0.5 * stacks.total()


def test_node_through_its_perf_map(sandbox, symctl):
    pid = record_node(sandbox, "--perf-basic-prof")
    try:
        assert_mostly_in_the_loops(parse_folded(symctl("perf", sandbox.dir / "perf.data").stdout))
    finally:
        Path(f"/tmp/perf-{pid}.map").unlink()


def test_node_through_its_jitdump_with_lines(sandbox, symctl):
    record_node(sandbox, "--perf-prof")
    assert_mostly_in_the_loops(parse_folded(symctl("perf", sandbox.dir / "perf.data").stdout))

    profile = new_profile(symctl("perf", "--format", "pprof", sandbox.dir / "perf.data").raw)
    leaves = [
        profile.location[s.location_id[0] - 1].line
        for s in profile.sample
        for _ in range(s.value[0])
    ]
    files = {function.id: profile.string_table[function.filename] for function in profile.function}
    lines = [
        leaf[0].line for leaf in leaves if leaf and files[leaf[0].function_id].endswith("loops.js")
    ]
    assert lines.count(3) > 0.4 * len(leaves)


def jitdump(order, *records):
    header = struct.pack(f"{order}IIIIIIQQ", 0x4A695444, 1, 40, 62, 0, 7, 0, 0)
    return header + b"".join(
        struct.pack(f"{order}IIQ", kind, 16 + len(body), time) + body
        for kind, time, body in records
    )


@pytest.mark.parametrize("order", ["<", ">"])
def test_a_sample_gets_the_code_of_its_time(sandbox, symctl, order):
    def load(time, start, name):
        return 0, time, struct.pack(f"{order}8xQQQQ", start, start, 16, 0) + name + bytes(17)

    move = 1, 50, struct.pack(f"{order}8xQQQQQ", 0x2000, 0x1000, 0x2000, 16, 0)
    dump = jitdump(
        order, load(10, 0x1000, b"old"), load(30, 0x1000, b"new"), move, load(70, 0, b"half")
    )
    (sandbox.dir / "jit-7.dump").write_bytes(dump[:-20])

    data = (
        Synthetic().comm(0, 7, "vm").mmap(1, 7, range(0x9000, 0xA000), f"{sandbox.dir}/jit-7.dump")
    )
    for time, pc in [(5, 0x1004), (20, 0x1004), (40, 0x1004), (60, 0x1004), (80, 0x2004)]:
        data.sample(time, 7, data.USER, pc)
    samples = perf.parse_script(symctl("perf", "--format", "script", "-", stdin=data.data).stdout)
    assert [frames[0].function for _, frames in samples] == [
        "[unknown]",
        "old",
        "new",
        "[unknown]",
        "new",
    ]


@pytest.mark.parametrize("others", [0, 40])
def test_a_perf_map_is_read_again_as_it_grows(sandbox, daemon, others):
    (sandbox.dir / "tmp").mkdir()
    steps = [
        # As stdio leaves it, cut after 4,096 bytes.
        ("\ufeff0x1000 0x10 first name \r\nno symbol".ljust(4082) + "\n1000 10 sec", "first name"),
        ("ond\n", "second"),
        ("1004 2 no newline", "no newline"),
        (" yet\n", "no newline yet"),
    ]
    argv = [SYMCTL, "perf", "-q", "--format", "script", "--sysroot", sandbox.dir, "-"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(argv, env=sandbox.env, bufsize=0, **pipes) as process:
        data = Synthetic()
        for pid in range(100, 100 + others):
            (sandbox.dir / f"jit-{pid}.dump").write_bytes(jitdump("<"))
            data.mmap(0, pid, range(0x9000, 0xA000), f"/jit-{pid}.dump")
        for time, (text, name) in enumerate(steps, 1):
            with (sandbox.dir / "tmp/perf-7.map").open("a", newline="") as perf_map:
                perf_map.write(text)
            process.stdin.write(
                data.sample(time, 7, data.USER, 0x1004).end_round().end_round().data
            )
            data.data = b""
            assert f" {name}+0x".encode() in [process.stdout.readline() for _ in range(3)][1]


def test_a_forked_child_keeps_the_names_of_its_parents_code(sandbox, symctl):
    (sandbox.dir / "tmp").mkdir()
    (sandbox.dir / "tmp/perf-7.map").write_text("1000 10 early\n2000 10 parents\n")
    (sandbox.dir / "tmp/perf-9.map").write_text("2000 10 own\n")
    data = Synthetic().comm(0, 7, "vm").mmap(1, 7, range(0x1000, 0x3000), "//anon")
    data.fork(2, 8, parent=7).fork(3, 9, parent=8).sample(4, 9, data.USER, 0x2004, 0x1004)
    output = symctl("perf", "--sysroot", sandbox.dir, "-", stdin=data.data)
    assert output.stdout == "vm;early;own 1\n"


def test_relatives_that_diverge_each_get_their_own_names(sandbox, symctl):
    (sandbox.dir / "tmp").mkdir()
    maps = {7: "1000 100 shared\n", 8: "1000 10 first\n", 9: "1000 10 second\n"}
    for pid, text in maps.items():
        (sandbox.dir / f"tmp/perf-{pid}.map").write_text(text)
    data = Synthetic().comm(0, 7, "vm").mmap(1, 7, range(0x1000, 0x3000), "//anon")
    data.fork(2, 8, parent=7).fork(2, 9, parent=7).fork(2, 10, parent=7).fork(3, 20, parent=9)
    for pid in range(21, 30):
        data.fork(pid, pid, parent=pid - 1)
    for time, pid in enumerate([8, 9, 10, 7, 29, 8], 100):
        data.sample(time, pid, data.USER, 0x1004, 0x1084)
    output = symctl("perf", "--format", "script", "--sysroot", sandbox.dir, "-", stdin=data.data)
    assert [[f.function for f in frames] for _, frames in perf.parse_script(output.stdout)] == [
        [name, "shared"] for name in ["first", "second", "shared", "shared", "second", "first"]
    ]


def test_a_parents_map_is_opened_once_for_all_its_workers(sandbox, daemon):
    need("strace")
    (sandbox.dir / "tmp").mkdir()
    (sandbox.dir / "tmp/perf-7.map").write_text("1000 10 shared\n")
    data = Synthetic().comm(0, 7, "vm").mmap(1, 7, range(0x1000, 0x3000), "//anon")
    for pid in range(100, 140):
        data.fork(pid, pid, parent=7).sample(pid, pid, data.USER, 0x1004)
    argv = ["strace", "-e", "trace=openat", SYMCTL, "perf", "--sysroot", sandbox.dir, "-"]
    output = sandbox.run(*argv, stdin=data.data, env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert output.stdout == "vm;shared 40\n"
    assert output.stderr.count("perf-7.map") == 1


@pytest.mark.parametrize("kind", ["perf map", "jitdump"])
def test_more_processes_than_descriptors_keep_their_names(sandbox, daemon, kind):
    (sandbox.dir / "tmp").mkdir()
    pids = range(5_000_000, 5_002_000)
    data = Synthetic()
    for pid in pids:
        data.comm(0, pid, "vm")
        if kind == "perf map":
            (sandbox.dir / f"tmp/perf-{pid}.map").write_text(f"1000 10 code_{pid}\n")
        else:
            load = struct.pack("<8xQQQQ", 0x1000, 0x1000, 16, 0) + b"code_%d" % pid + bytes(17)
            (sandbox.dir / f"jit-{pid}.dump").write_bytes(jitdump("<", (0, 1, load)))
            data.mmap(0, pid, range(0x9000, 0xA000), f"/jit-{pid}.dump")
    for time, pid in enumerate([*pids, *pids], 2):
        data.sample(time, pid, data.USER, 0x1004)
    argv = ["prlimit", "--nofile=64", SYMCTL, "perf", "--sysroot", sandbox.dir, "-"]
    output = sandbox.run(*argv, stdin=data.data)
    assert parse_folded(output.stdout) == {("vm", f"code_{pid}"): 2 for pid in pids}


def test_a_map_that_gets_no_descriptor_is_warned_of(sandbox, daemon):
    (sandbox.dir / "tmp").mkdir()
    data = Synthetic()
    for pid in range(100, 120):
        (sandbox.dir / f"tmp/perf-{pid}.map").write_text("1000 10 code\n")
        data.comm(pid, pid, "vm").sample(pid, pid, data.USER, 0x1004)
    argv = ["prlimit", "--nofile=12", SYMCTL, "perf", "-q", "--sysroot", sandbox.dir, "-"]
    output = sandbox.run(*argv, stdin=data.data)
    unnamed = 20 - parse_folded(output.stdout)["vm", "code"]
    assert output.stderr.count(".map: Too many open files") == unnamed > 0


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="the JIT code is x86-64's")
def test_stack_finds_the_map_inside_the_processs_namespaces(symctl):
    program = compile_program({"host.c": JIT_HOST}, flags="-O1 -g -fno-omit-frame-pointer")
    isolate = ["unshare", "--map-root-user", "--mount", "--pid", "--fork", "sh", "-c"]
    script = 'exec 3<"$0"; mount -t tmpfs tmpfs /tmp && exec /proc/self/fd/3'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*isolate, script, program], **pipes) as process:
        if process.stdout.readline() != b"ready\n":
            pytest.skip("namespaces may not be made here")
        pid = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().strip()
        (thread,) = symctl.json("stack", pid)["threads"]
    names = [frame.get("function") for frame in thread["frames"]]
    assert names[names.index("callback") :][:3] == ["callback", "made at run time", "main"]
