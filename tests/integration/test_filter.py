"""symctl filter, on the real output of sanitizers and of glibc."""

import random
import re
import shutil
import subprocess

import pytest

from support import elf
from support.crashes import own_frames, report, sanitized
from support.inputs import compile_program
from support.oracle import LLVM_SYMBOLIZER
from support.paths import FIXTURES, SYMCTL
from support.process import need, run

SOURCE = (FIXTURES / "crashes.cc").read_text().splitlines()


def line_of(text):
    (number,) = (i for i, line in enumerate(SOURCE, 1) if text in line)
    return f"crashes.cc:{number}"


TAKE = ("shop::take(int volatile*)", line_of("(*item)++"))
SELL = ("shop::sell(void*)", line_of("return take("))
MAIN = ("main", line_of("bool sold"))


@pytest.mark.parametrize("compiler", ["g++", "clang++-22"])
def test_an_address_sanitizer_report_comes_out_as_its_own(symctl, compiler):
    program = sanitized(compiler)
    raw = report(program, "symbolize=0")
    filtered = symctl("filter", stdin=raw).stdout

    symbolizer = f"external_symbolizer_path={need(LLVM_SYMBOLIZER)[0]}"
    assert own_frames(filtered) == own_frames(report(program, symbolizer))
    assert own_frames(filtered)[:3] == [("0", *TAKE), ("1", *SELL), ("2", *MAIN)]
    assert re.search(
        rf"SUMMARY: .*overflow \S*{TAKE[1]}\S* in shop::take\(int volatile\*\)\n", filtered
    )
    assert re.sub(r".*(#\d|SUMMARY).*\n", "", filtered) == re.sub(r".*(#\d|SUMMARY).*\n", "", raw)
    assert own_frames(symctl("filter", stdin=filtered).stdout) == own_frames(filtered)


def test_a_thread_sanitizer_report_needs_its_binary_named(symctl):
    program = sanitized("clang++-22", "thread")
    raw = report(program, "symbolize=0", "race")
    assert "program" in symctl("filter", stdin=raw).stderr
    frames = own_frames(symctl("filter", "--binary", program, stdin=raw).stdout)
    assert frames[:2] == [("0", *TAKE), ("1", *SELL)]


def test_markup_comes_out_as_llvm_prints_it(sandbox, symctl):
    program = sanitized("clang++-22")
    raw = report(program, "enable_symbolizer_markup=1")
    base = int(re.search(r"\{\{\{mmap:(\w+)", raw)[1], 16)
    sell, stock = (elf.symbol(program, name) for name in ("_ZN4shop4sellEPv", "_ZN4shop5stockE"))
    raw += "at {{{pc:" + hex(base + sell.address) + "}}},"
    raw += " {{{data:" + hex(base + stock.address + 4) + "}}}"
    raw += " and {{{symbol:_ZN4shop4sellEPv}}} {{{later:1}}}\n"
    elf.install_debug_file(program, sandbox.debug_dir)

    def own_lines(text):
        return [line for line in text.splitlines() if "crashes.cc" in line]

    ours = symctl("filter", stdin=raw).stdout
    flags = ("--filter-markup", "--no-debuginfod", f"--debug-file-directory={sandbox.debug_dir}")
    assert own_lines(ours) == own_lines(run(LLVM_SYMBOLIZER, *flags, stdin=raw).stdout)
    assert re.search(rf"#0\.1 .* shop::take.*{TAKE[1]}", ours)
    assert ours.endswith("], shop::stock and shop::sell(void*) {{{later:1}}}\n")


@pytest.mark.parametrize(
    ("others", "name"), [(255, "shop::sell(void*)"), (256, "_ZN4shop4sellEPv")]
)
def test_a_markup_symbol_is_sought_in_the_first_modules(symctl, others, name):
    program = sanitized("clang++-22")
    modules = [*["/nowhere:elf:01020304"] * others, f"{program}:elf:{elf.build_id(program)}"]
    log = "".join("{{{" + f"module:{i}:{module}" + "}}}\n" for i, module in enumerate(modules))
    output = symctl("filter", stdin=log + "{{{symbol:_ZN4shop4sellEPv}}}\n").stdout
    assert output.splitlines()[-1] == name


@pytest.mark.parametrize("flags", ["", "-rdynamic", "-no-pie", "-no-pie -rdynamic"])
def test_glibcs_backtrace_lines_get_their_calls(symctl, flags):
    program = compile_program("crashes.cc", flags=f"-O1 -g -DTRACE {flags}", compiler="g++")
    raw = run(program).stderr.replace("\n", "\r\n")
    filtered = symctl("filter", stdin=raw).stdout

    calls = [
        ("shop::trace()", line_of("= backtrace(")),
        (TAKE[0], line_of("\ttrace();")),
        SELL,
        MAIN,
    ]
    assert re.findall(r"(?:0x\w+\]|inlined in) (.*) at \S*(crashes\.cc:\d+)", filtered) == calls * 2
    assert (
        re.sub(r"(0x\w+\]) .*\r|    inlined in .*\n", lambda m: m[1] and m[1] + "\r", filtered)
        == raw
    )


def test_a_binary_that_is_rebuilt_while_the_log_goes_on_is_read_again(sandbox, daemon):
    path = sandbox.dir / "app"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([SYMCTL, "filter"], env=sandbox.env, bufsize=0, **pipes) as process:
        for name in ("first", "second"):
            built = compile_program({"a.c": f"void {name}(void) {{}}"}, flags="-shared")
            shutil.copy(built, sandbox.dir / "next")
            (sandbox.dir / "next").rename(path)
            process.stdin.write(f"#0 0x1 ({path}+{elf.symbol(built, name).address:#x})\n".encode())
            assert f" in {name} ".encode() in process.stdout.readline()


@pytest.mark.parametrize(
    "form",
    [
        "\ufeff{path}(+{address:#x})[{address:#x}]",
        "12:00:01 [bt]:{path}(+{address:#x}) [{address:#x}]",
        "    #0 0x1  ({path}+{address:#x})",
    ],
)
def test_a_path_may_hold_spaces_and_touch_a_prefix(sandbox, symctl, form):
    built = compile_program({"a.c": "void named(void) {}"}, flags="-shared")
    path = shutil.copy(built, sandbox.dir / "my lib (copy).so")
    line = form.format(path=path, address=elf.symbol(built, "named").address + 1)
    assert " named" in symctl("filter", stdin=line).stdout


def test_the_log_outlasts_a_failure(sandbox):
    log = "before\n#0 0x1 (/bin/sh+0x10)\n" + "after\n" * 100_000
    (sandbox.dir / "file").touch()
    env = {"SYMD_SOCKET": str(sandbox.dir / "file/socket")}
    output = sandbox.run(SYMCTL, "filter", stdin=log, env=env, status=1)
    assert output.stdout == log
    assert "file" in output.stderr


def test_other_bytes_pass_through(symctl):
    pieces = [
        b"#1 ",
        b"#",
        b"0x",
        b"0x1f",
        b" (",
        b"/no/file",
        b"+0x",
        b")",
        b"[0x10]",
        b"\0",
        b"\xff",
    ]
    pieces += [
        b"{{{",
        b"}}}",
        b"bt:0:0x1",
        b":",
        b" (BuildId: ",
        b"SUMMARY: ",
        b"\r",
        b"\n",
        b" ",
        b"a",
    ]
    log = b"\xef\xbb\xbf" + b"".join(random.Random(1).choices(pieces, k=40_000)) + b"x" * (17 << 20)
    assert symctl("filter", stdin=log).raw == log


def test_markup_goes_by_the_latest_mapping_until_a_reset(symctl):
    program = compile_program({"a.c": "int first, second; int main() {}"})
    first, second = (
        next(s.address for s in elf.symbols(program) if s.name == name)
        for name in ("first", "second")
    )
    elements = [
        f"module:9:{program}:elf:{elf.build_id(program)}",
        f"mmap:0x1000:0x100:load:9:rw:{first:#x}",
        "data:0x1000",
        f"mmap:0x1000:0x4:load:9:rw:{second:#x}",
        "mmap:0x1000:0x4:load:8:rw:0x0",
        "data:0x1000",
        "reset",
        "data:0x1000",
    ]
    lines = symctl("filter", stdin="".join("{{{" + text + "}}}\n" for text in elements)).lines
    assert [lines[2], lines[5], lines[7]] == ["first", "second", "{{{data:0x1000}}}"]
