"""`symctl core`."""

import json
import re
import shutil
import signal
import struct
from pathlib import Path

import pytest

from support import elf
from support.inputs import build
from support.paths import FIXTURES, SYMCTL
from support.process import need, run
from support.stacks import TAIL, chain_program, core_of, functions, gdb_core, kernel_core, pcs

SOURCE = (FIXTURES / "stacks/chain.c").read_text().splitlines()


def line_of(comment):
    return next(number for number, line in enumerate(SOURCE, 1) if f"/* {comment} */" in line)


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    return core_of(tmp_path_factory.mktemp("core"), chain_program(), "crash", "libc")


@pytest.mark.parametrize("writer", [kernel_core, gdb_core])
def test_the_report_has_the_signal_the_fault_and_every_thread(symctl, tmp_path, writer):
    program = chain_program()
    core = writer(tmp_path, program, "crash", "signal")
    if not core:
        pytest.skip("the kernel writes no core files here")
    report = symctl.json("core", core)
    crashed, main = report["threads"]

    assert (report["signal"], report["fault_address"]) == (signal.SIGSEGV, "0x1234")
    assert "warnings" not in report
    assert (crashed["crashed"], main["crashed"], main["tid"]) == (True, False, report["pid"])
    assert functions(crashed, program) == ["leaf", "handler", "signalled_thread"]
    assert functions(main, program) == ["through_signal", *TAIL]
    assert crashed["stop"] == "end-of-stack"

    inlined, physical = crashed["frames"][:2]
    assert (inlined["function"], inlined["line"]) == ("fault", line_of("the fault"))
    assert (physical["function"], physical["line"]) == ("leaf", line_of("the inlined call"))
    assert (inlined["inlined"], "inlined" in physical) == (True, False)
    assert physical["build_id"] == elf.build_id(program)
    leaf = elf.symbol(program, "leaf")
    assert 0 <= int(physical["address"], 16) - leaf.address < leaf.size


def test_the_text_report_is_for_reading(symctl, core):
    lines = symctl("core", core).lines
    assert lines[1].startswith(
        "Ended by signal 11, SIGSEGV (address not mapped), at address 0x1234"
    )
    assert lines[2].startswith("Signature: SIGSEGV | fault | leaf | compare | through_libc")
    assert lines[4].endswith("(crashed)")
    assert f"fault at {chain_program().parent}/chain.c:{line_of('the fault')}" in lines[5]
    assert lines[6].strip().startswith("inlined in leaf at ")
    assert "_start+0x" in lines[lines.index("Registers") - 2]


@pytest.mark.parametrize(
    ("flags", "route", "chain"),
    [
        ("-no-pie", "direct", ["leaf"]),
        ("-static", "direct", ["leaf"]),
        ("-fuse-ld=lld -B/usr/lib/llvm-22/bin", "libc", ["leaf", "compare", "through_libc"]),
        ("", "jit", ["leaf", "through_jit"]),
        ("-no-pie", "moved", ["leaf", "from_moved_code"]),
        ("-fuse-ld=lld -B/usr/lib/llvm-22/bin", "moved", ["leaf", "from_moved_code"]),
        ("", "vdso", ["into_vdso"]),
        (
            "",
            "stacks",
            ["leaf", "call_on_stack", "on_lower_stack", "call_on_stack", "through_other_stacks"],
        ),
    ],
)
def test_layouts_and_detours_unwind_to_the_end(symctl, tmp_path, flags, route, chain):
    need(*["ld.lld-22"] * ("lld" in flags))
    program = chain_program(flags)
    (thread,) = symctl.json("core", core_of(tmp_path, program, "crash", route))["threads"]
    own = [name for name in functions(thread, program) if not name.startswith("__libc")]
    assert (own, thread["stop"]) == ([*chain, *TAIL], "end-of-stack")
    assert (thread["frames"][0]["module"] == "[vdso]") == (route == "vdso")


def test_a_deep_stack_stops_at_the_limit_and_prints_a_run_once(symctl, tmp_path):
    core = core_of(tmp_path, chain_program(), "crash", "deep")
    (thread,) = symctl.json("core", core)["threads"]
    assert (len(pcs(thread)), thread["stop"]) == (1024, "frame-limit")
    text = symctl("core", "--max-frames", 5000, core).stdout
    assert "the same frame 2999 more times" in text
    assert "cut short" not in text
    assert "--max-frames must be" in symctl("core", "--max-frames", "0", core, status=2).stderr


def test_a_recursion_through_several_functions_prints_one_turn(symctl, tmp_path):
    core = core_of(tmp_path, chain_program(), "crash", "mutual")
    text = symctl("core", "--no-lines", core).stdout
    before, _, after = text.partition("the same 2 frames 99 more times")
    numbered = r"#(\d+) +0x\w+  (\w+)"
    assert re.findall(numbered, before) == [
        ("0", "leaf"),
        ("1", "pong"),
        ("2", "ping"),
        ("3", "pong"),
    ]
    assert re.findall(numbered, after)[:2] == [("202", "ping"), ("203", "back_and_forth")]


def test_a_missing_file_of_data_is_not_worth_a_warning(symctl, tmp_path):
    core = gdb_core(tmp_path, chain_program(), "crash", "data")
    report = symctl.json("core", "--no-lines", core)
    assert functions(report["threads"][0], chain_program()) == ["leaf", "with_deleted_data", *TAIL]
    assert "warnings" not in report


@pytest.mark.parametrize(
    ("flags", "is_gone", "stop"), [("", True, "no-module"), ("-DFROM_JIT", False, "no-rule")]
)
def test_a_caller_with_zero_for_a_frame_pointer_is_not_the_outermost(
    symctl, tmp_path, flags, is_gone, stop
):
    source = r"""
        #include <string.h>
        #include <sys/mman.h>
        int main(void) {
            /* xor %ebp, %ebp; call 1f; nop; 1: push %rbp; mov %rsp, %rbp; ud2 */
            static const char code[] = "\x31\xed\xe8\1\0\0\0\x90\x55\x48\x89\xe5\x0f\x0b";
            char *page = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            memcpy(page, code, sizeof(code));
        #ifndef FROM_JIT
            page += 8;
        #endif
            __asm__ volatile("xor %%ebp, %%ebp; call *%%rax; nop" : : "a"(page) : "memory");
        }
    """
    built = build(f"gcc -O2 {flags} main.c -o app", {"main.c": source}, tools=["gcc"])
    app = Path(shutil.copy(built / "app", tmp_path))
    core = core_of(tmp_path, app)
    if is_gone:
        app.unlink()
    (thread,) = symctl.json("core", "--no-lines", core)["threads"]
    assert [frame["found_by"] for frame in thread["frames"]] == ["registers", "frame-pointer"]
    assert thread["stop"] == stop


def test_a_new_thread_does_not_inherit_its_creators_callers(symctl, tmp_path):
    source = r"""
        #include <stdlib.h>
        /* As after clone(): another stack, the old frame pointer, and no rule. */
        __asm__(".text; begin: mov %rdi, %rsp; ud2");
        void begin(void *top);
        int main(void) { begin((char *)calloc(2, 4096) + 4096); }
    """
    program = build("gcc main.c -o app", {"main.c": source}, tools=["gcc"]) / "app"
    (thread,) = symctl.json("core", "--no-lines", core_of(tmp_path, program))["threads"]
    assert (len(thread["frames"]), thread["stop"]) == (1, "no-rule")


@pytest.mark.parametrize("flags", ["", "-fuse-ld=lld -B/usr/lib/llvm-22/bin"])
def test_deleted_libraries_that_had_one_path_are_told_apart(symctl, tmp_path, flags):
    need(*["ld.lld-22"] * ("lld" in flags))
    sources = {
        "plugin.c": "int NAME(void (*to)(void)) { to(); return 1; }",
        "main.c": """
            #include <dlfcn.h>
            #include <stdio.h>
            #include <unistd.h>
            static int (*first)(void (*)(void)), (*second)(void (*)(void));
            static void *load(const char *name, const char *path) {
                rename(name, path);
                void *library = dlopen(path, RTLD_NOW);
                unlink(path);
                return dlsym(library, name);
            }
            static void crash(void) { __builtin_trap(); }
            static void between(void) { second(crash); }
            int main(void) {
                first = load("first", "./plugin.so");
                second = load("second", ".//plugin.so");
                first(between);
            }
        """,
    }
    script = f"""gcc main.c -o app
        for name in first second; do
            gcc {flags} -shared -fPIC -DNAME=$name plugin.c -o $name
        done"""
    built = build(script, sources, tools=["gcc"])
    for name in ("first", "second"):
        symctl("rules", shutil.copy(built / name, tmp_path), name)
    (thread,) = symctl.json("core", "--no-lines", core_of(tmp_path, built / "app"))["threads"]
    assert functions(thread, tmp_path / "plugin.so") == ["second", "first"]


def test_a_compressed_or_piped_core_gives_the_same_report(symctl, core, tmp_path):
    need("zstd")
    wanted = symctl.json("core", core)
    assert functions(wanted["threads"][0], chain_program())[-5:] == TAIL
    packed = tmp_path / "core.zst"
    run("zstd", core, "-o", packed)
    assert symctl.json("core", packed) == wanted
    assert symctl.json("core", "-", stdin=core.read_bytes()) == wanted
    assert symctl.json("core", "-", stdin=packed.read_bytes()) == wanted

    half = len(core.read_bytes()) // 2
    frames = [
        run("zstd", stdin=part).raw for part in (core.read_bytes()[:half], core.read_bytes()[half:])
    ]
    assert symctl.json("core", "-", stdin=b"".join(frames)) == wanted


def test_it_serves_as_a_core_pattern_handler_with_no_output_streams(
    sandbox, symctl, core, tmp_path
):
    output = tmp_path / "report.json"
    script = 'cat "$1" | "$0" core --json -o "$2" - >&- 2>&-'
    sandbox.run("sh", "-c", script, SYMCTL, core, output, cwd=Path("/"))
    assert json.loads(output.read_text()) == symctl.json("core", core)


def test_a_truncated_core_gives_what_it_holds_and_says_so(symctl, tmp_path):
    program = chain_program()
    core = kernel_core(tmp_path, program, "crash", "signal")
    if not core:
        pytest.skip("the kernel writes no core files here")
    whole = [pcs(thread) for thread in symctl.json("core", core)["threads"]]
    data = core.read_bytes()
    first_load = min(s.offset for s in elf.load_segments(core))

    complete = []
    for size in (first_load, len(data) // 2, len(data) - 150_000):
        report = symctl.json("core", "-", stdin=data[:size])
        assert report["truncated"]
        assert f"it has {size} of {len(data)} bytes" in report["warnings"][0]
        for thread, chain in zip(report["threads"], whole, strict=True):
            assert pcs(thread) == chain[: len(pcs(thread))]
            assert (thread["stop"] == "end-of-stack") == (pcs(thread) == chain)
        assert functions(report["threads"][0], program)[0] == "leaf"
        complete.append([thread["stop"] == "end-of-stack" for thread in report["threads"]])
    assert (complete[0], complete[-1]) == ([False, False], [True, False])

    need("zstd")
    packed = run("zstd", stdin=data).raw
    assert "core is truncated" in symctl("core", "-", stdin=packed[:-200]).stdout


def crash_a_copy(tmp_path, program):
    copy = Path(shutil.copy(program, tmp_path / "app"))
    return copy, core_of(tmp_path, copy, "crash", "direct")


@pytest.mark.parametrize(
    ("flags", "words"), [("", "build id mismatch"), ("-Wl,--build-id=none", "not the one")]
)
def test_a_rebuilt_binary_is_reported_and_never_used(symctl, tmp_path, flags, words):
    app, core = crash_a_copy(tmp_path, chain_program(flags))
    shutil.copy(chain_program(f"{flags} -Os"), app)

    report = symctl.json("core", core)
    (thread,) = report["threads"]
    assert set(functions(thread, app)) == {"??"}
    assert thread["stop"] == "no-module"
    assert words in thread["frames"][0]["problem"]
    assert thread["frames"][0].get("build_id", "") == elf.build_id(chain_program(flags))
    assert f"Warning: {app}: " in symctl("core", core).stdout

    (thread,) = symctl.json("core", "--executable", chain_program(flags), core)["threads"]
    assert functions(thread, app) == ["leaf", *TAIL]


def test_a_binary_that_is_gone_is_still_known_if_it_was_once_indexed(symctl, tmp_path):
    app, core = crash_a_copy(tmp_path, chain_program())
    symctl("info", app)
    app.unlink()
    report = symctl.json("core", core)
    assert "No such file" in report["warnings"][0]
    assert functions(report["threads"][0], app) == ["leaf", *TAIL]


def test_a_moved_binary_is_found_among_the_named_ones_or_in_perfs_cache(sandbox, symctl, tmp_path):
    app, core = crash_a_copy(tmp_path, chain_program())
    build_id = elf.build_id(app)
    cached = tmp_path / "ids/.build-id" / build_id[:2] / build_id[2:] / "elf"
    cached.parent.mkdir(parents=True)
    app.rename(cached)

    def check(*args):
        report = symctl.json("core", *args, core)
        assert functions(report["threads"][0], app) == ["leaf", *TAIL]
        assert "warnings" not in report

    check("--binary", chain_program("-Os"), "--binary", cached)
    assert "No such file" in symctl.json("core", core)["warnings"][0]
    sandbox.env["PERF_BUILDID_DIR"] = str(tmp_path / "ids")
    check()


def test_files_are_found_under_the_sysroot(symctl, tmp_path):
    app, core = crash_a_copy(tmp_path, chain_program("-static"))
    root = tmp_path / "root"
    moved = root / app.relative_to("/")
    moved.parent.mkdir(parents=True)
    app.rename(moved)
    assert symctl.json("core", core)["threads"][0]["stop"] == "no-module"
    report = symctl.json("core", "--sysroot", root, core)
    assert (report["threads"][0]["stop"], "warnings" in report) == ("end-of-stack", False)


def test_names_from_the_core_stay_text(symctl, tmp_path):
    app = Path(shutil.copy(chain_program(), tmp_path / 'a "b"\n\x1b[2Jé'))
    core = core_of(tmp_path, app, "crash", "direct")
    assert "\x1b" not in symctl("core", core).stdout
    assert symctl.json("core", core)["threads"][0]["frames"][0]["module"].endswith("\x1b[2Jé")


def test_what_is_no_core_gets_a_message_that_names_the_cause(symctl, core, tmp_path):
    data = core.read_bytes()
    all_as_notes = struct.pack("<II6Q", 4, 0, 0, 0, 0, len(data), 0, 4)
    inputs = {
        data[:64] + all_as_notes * 2 + data[64 + 2 * 56 :]: "note segments overlap",
        b"": "it has only 0 bytes",
        b"hello, world\n" * 99999: "not a core file",
        chain_program().read_bytes(): "but a program or a library",
        data[:100]: "inside its program headers",
        data[: 64 + 56 * data[56] + 20]: "before its threads' registers",
        data[:18] + b"\x15\0" + data[20:]: "ELF machine 21",
        b"\xfd7zXZ\0": "xz -dc",
        b"\x1f\x8b\x08" + bytes(7) + b"\xff" * 99: "gzip data is damaged",
        b"\x28\xb5\x2f\xfd" + b"\xff" * 99: "zstd data is damaged",
    }
    for content, words in inputs.items():
        (tmp_path / "input").write_bytes(content)
        message = symctl("core", tmp_path / "input", status=1).stderr
        assert words in message
        assert str(tmp_path / "input") in message
    assert "No such file" in symctl("core", tmp_path / "absent", status=1).stderr
    assert "Is a directory" in symctl("core", tmp_path, status=1).stderr
