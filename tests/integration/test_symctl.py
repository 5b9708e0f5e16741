"""symctl's command line: what it accepts, what it prints, and how it fails."""

import json
import os
import pty
import random
import re
import shutil
import subprocess

import pytest

from support import elf
from support.faults import jobs_held_up
from support.inputs import build, compile_program
from support.paths import ROOT, SYMCTL, SYMD

SOURCE = {
    "main.c": """\
volatile int counter[4];
static inline __attribute__((always_inline)) void inner(void)
{
	__asm__ volatile(".section .marks; .long 1, 0f; .previous; 0: nop");
}
__attribute__((noinline)) void outer(void)
{
	inner();
}
__attribute__((used)) static void twin(void) { counter[0]++; }
int main(void) { outer(); return 0; }
""",
    "other.c": "__attribute__((used)) static void twin(void) {}\n",
}


@pytest.fixture(scope="module")
def program():
    return compile_program(SOURCE, flags="-O2 -g -no-pie -fcf-protection=none")


@pytest.fixture(scope="module")
def outer(program):
    return elf.symbol(program, "outer")


def test_text_has_a_line_for_each_frame(symctl, program, outer):
    source, address = program.parent / "main.c", hex(outer.address)
    assert symctl("lookup", program, address, "7fffffff").lines == [
        f"{address}  inner at {source}:4:2",
        f"{' ' * len(address)}  inlined in outer at {source}:8:2",
        "0x7fffffff  ?? (outside-module)",
    ]


@pytest.mark.parametrize("mode", [(), ("--rpc",)])
def test_json_leaves_out_what_is_unknown(symctl, program, outer, mode):
    source = str(program.parent / "main.c")
    assert symctl.lookup(program, [outer.address, 0x7FFFFFFF], *mode) == [
        {
            "address": hex(outer.address),
            "status": "ok",
            "symbol": {"name": "outer", "start": hex(outer.address), "size": outer.size},
            "frames": [
                {"function": "inner", "file": source, "line": 4, "column": 2, "start_line": 2},
                {"function": "outer", "file": source, "line": 8, "column": 2, "start_line": 6},
            ],
        },
        {"address": "0x7fffffff", "status": "outside-module", "frames": []},
    ]


def test_flags_say_how_to_take_an_address(symctl, program, outer):
    def said(*args):
        return symctl("lookup", "--no-lines", program, *args).stdout.split()[1]

    text = elf.sections(program)[".text"]
    assert said(hex(outer.address + 1)) == "outer+0x1"
    assert said("--offset", hex(elf.file_offset(program, outer.address))) == "outer"
    assert said("--section", ".text", hex(outer.address - text.address)) == "outer"
    assert said("--return-addresses", f"outer+{outer.size}") == f"outer+{outer.size:#x}"
    assert said("--data", "counter+12") == "counter+0xc"
    assert said("outer+0x1/0x10") == "outer+0x1"


@pytest.mark.parametrize(
    "form",
    [
        "{a:x}\n{b:x}",
        "0X{a:X}\n0x{b:016X}\n",
        "\ufeff{a:#x}\r\n\r\n{b:#x}\r\n",
        "{a:#x}\r{b:#x}\r",
        "\n  {a:#x} \t\n\n\u00a0{b:#x}\u00a0\n\n",
        "{a:#x}, {b:#x};\n",
        '["{a:#x}", "{b:#x}"]',
        "# from the log\n[<{a:016x}>]\n{b:x}: # the last\n",
        "outer\n<outer+1>\n",
        "outer + 0\nouter + 1\n",
        "#0  {a:#x}\n    #1 {b:#018x}\n#2 was noise\n#{a:#x}\n",
        "# from the log\r{a:#x} # the first\r{b:#x}\r",
    ],
)
def test_addresses_as_people_paste_them(symctl, program, outer, form):
    a, b = outer.address, outer.address + 1
    pasted = symctl.json_lines("lookup", program, stdin=form.format(a=a, b=b))
    assert pasted == symctl.lookup(program, [a, b])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"0x12g4", "'0x12g4' is neither"),
        (b"0x10000000000000000", "64-bit"),
        (b"-1", "'-1' is neither"),
        (b"twin+1", "2 symbols are named 'twin'"),
        ("0x10".encode("utf-16"), "ASCII or UTF-8"),
        pytest.param(b"1" * (17 << 20), "longer than the limit", id="endless"),
    ],
)
def test_a_bad_line_is_named_after_the_good_ones_are_answered(symctl, program, line, cause):
    output = symctl("lookup", "--no-lines", program, stdin=b"main\n\n" + line + b"\n", status=1)
    assert output.stdout.endswith("  main\n")
    assert "standard input, line 3: " in output.stderr
    assert cause in output.stderr


def test_operands_as_people_type_them(symctl, program, outer):
    expected = symctl("lookup", program, "outer", "main").stdout
    assert symctl("lookup", program, "outer # the first\nmain").stdout == expected
    assert symctl("lookup", program, "-", stdin="outer\nmain\n").stdout == expected
    assert symctl("lookup", f"0X{elf.build_id(program).upper()}", "outer,main").stdout == expected


def test_standard_input_is_answered_in_lockstep(sandbox, daemon, program):
    argv = [SYMCTL, "lookup", "--json", program]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(argv, env=sandbox.env, bufsize=0, **pipes) as process:
        for name in ("main", "outer"):
            process.stdin.write(name[:2].encode())
            process.stdin.write(f"{name[2:]}\n".encode())
            assert json.loads(process.stdout.readline())["symbol"]["name"] == name
    assert process.returncode == 0


def test_long_input_keeps_its_order(symctl, program, outer):
    generator = random.Random(1)
    addresses = [outer.address + generator.randrange(-300, 300) for _ in range(30_000)]
    answers = symctl.lookup(program, addresses)
    assert [int(answer["address"], 16) for answer in answers] == addresses
    assert symctl.lookup(program, addresses, "--rpc") == answers


def test_any_bytes_in_a_name_stay_text(symctl):
    generator = random.Random(2)
    pieces = [b"plain_text", b"\x1b[31m", b'"', b"\\", b"\n", b"\xff", b"\xc0\x80", b"\xed\xa0\x80"]
    pieces += ["é".encode(), "€".encode(), "\U0001f600".encode(), b"\xf4\x90\x80\x80", b"\xc2\x9b"]
    names = [b"".join(generator.choices(pieces, k=6)) + b"%d" % i for i in range(40)]
    renames = "".join(
        f" --redefine-sym f{i}=$'{''.join(f'{chr(92)}x{byte:02x}' for byte in name)}'"
        for i, name in enumerate(names)
    )
    built = build(
        f"gcc -shared -O0 a.c -o plain; objcopy plain odd{renames}",
        {"a.c": "".join(f"static void f{i}(void) {{}}\n" for i in range(len(names)))},
    )
    starts = {symbol.name: symbol.address for symbol in elf.symbols(built / "plain")}
    addresses = [hex(starts[f"f{i}"]) for i in range(len(names))]

    lines = symctl("lookup", "--json", built / "odd", *addresses).raw.splitlines()
    got = [json.loads(line.decode())["symbol"]["name"] for line in lines]
    assert got == [name.decode(errors="replace") for name in names]
    text = symctl("lookup", built / "odd", *addresses).raw
    assert text.count(b"\n") == len(names)
    assert b"\x1b" not in text
    assert b"\xc2\x9b" not in text


@pytest.mark.parametrize("mode", [(), ("--rpc",)])
def test_find_lists_every_match(symctl, program, mode):
    symbols = sorted(elf.symbols(program), key=lambda symbol: symbol.address)
    output = symctl("find", *mode, program, "twin", "absent", "main")
    assert output.lines == [
        f"{s.address:#x} {s.size} {name}"
        for name in ("twin", "main")
        for s in symbols
        if s.name == name
    ]
    assert "no symbol named 'absent'" in output.stderr
    found = symctl.json_lines("find", *mode, program, "twin", "absent")
    assert [(entry["name"], len(entry["matches"])) for entry in found] == [
        ("twin", 2),
        ("absent", 0),
    ]


def test_a_build_id_serves_until_it_is_evicted(symctl, program, outer):
    hex_id = elf.build_id(program)
    by_path = symctl.lookup(program, [outer.address])
    assert symctl.lookup(hex_id.upper(), [outer.address]) == by_path

    symctl("cache", "evict", hex_id)
    assert symctl.lookup(hex_id, [outer.address])[0]["status"] == "unknown-module"
    assert hex_id in symctl("find", hex_id, "main", status=1).stderr
    assert hex_id in symctl("info", hex_id, status=1).stderr


def test_a_file_named_like_a_build_id_is_a_file(sandbox, symctl, program):
    shutil.copy(program, sandbox.dir / "deadbeef")
    assert symctl("find", "deadbeef", "main", cwd=sandbox.dir).stdout.endswith(" main\n")


def test_info_says_what_went_into_each_part(symctl, program):
    info = symctl.json("info", program)
    assert (info["build_id"], info["machine"]) == (elf.build_id(program), "x86-64")
    assert "dwarf" in info["parts"]["lines"]["inputs"]
    assert {"symbols", "unwind"} < info["parts"].keys()
    assert re.search(r"^lines: \d+ entries, .* from .*dwarf", symctl("info", program).stdout, re.M)


def test_status_describes_the_daemon(sandbox, symctl, daemon):
    status = symctl.json("status")
    assert (status["pid"], status["cache_dir"]) == (daemon.pid, str(sandbox.cache_dir))
    text = symctl("status").stdout
    assert status["counters"]
    assert all(name in text for name in status["counters"])


def test_a_file_that_cannot_be_used_is_named_with_the_cause(sandbox, symctl, program):
    (sandbox.dir / "text").write_text("#!/bin/sh\n" * 20)
    os.mkfifo(sandbox.dir / "fifo")
    causes = {
        "missing": "No such file",
        "debug": "Is a directory",
        "fifo": "not a regular file",
        "text": "not an ELF file",
    }
    for name, cause in causes.items():
        output = symctl("lookup", sandbox.dir / name, "0x10", status=1)
        assert not output.stdout
        assert output.stderr.count(str(sandbox.dir / name)) == 1
        assert cause in output.stderr


def test_a_full_disk_is_an_error(sandbox, daemon, program):
    for argv in (
        [SYMCTL, "find", program, "main"],
        [SYMCTL, "find", "--help"],
        [SYMCTL, "--help"],
        [SYMCTL, "--version"],
        [SYMD, "--help"],
    ):
        output = sandbox.run("sh", "-c", '"$@" >/dev/full', "-", *argv, status=1)
        assert "No space left" in output.stderr


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ("frobnicate", "no command 'frobnicate'"),
        ("lookup", "expected MODULE"),
        ("lookup --jsno a", "unsupported option --jsno"),
        ("lookup --no a", "ambiguous option --no"),
        ("lookup -x a", "unsupported option -x"),
        ("lookup --json=1 a", "--json takes no value"),
        ("lookup a --section", "--section needs a value"),
        ("lookup --timeout soon a", "--timeout takes a time"),
        ("lookup --timeout -1 a", "--timeout takes a time"),
        ("lookup --debug-dir /nonexistent a", "/nonexistent: No such file"),
        ("lookup --offset --section .text a", "exclude each other"),
        ("info a b", "unexpected argument 'b'"),
    ],
)
def test_a_wrong_call_exits_2_and_starts_nothing(sandbox, args, cause):
    assert cause in sandbox.symctl(*args.split(), status=2).stderr
    assert not sandbox.socket.exists()


def test_every_command_has_help_with_examples(sandbox):
    commands = re.findall(r"^  ([a-z-]+)  +\w", sandbox.symctl("--help").stdout, re.MULTILINE)
    assert "lookup" in commands
    for command in commands:
        text = sandbox.symctl(command, "--help").stdout
        assert f"symctl {command}" in text.partition("Examples:")[2]
        assert max(map(len, text.splitlines())) <= 100
        assert sandbox.symctl("help", command).stdout == text


def test_cache_lists_verifies_and_evicts(sandbox, symctl, program, outer):
    hex_id = elf.build_id(program)
    before = symctl.lookup(program, [outer.address], "--no-demangle")
    (entry,) = symctl.json_lines("cache")
    assert (entry["build_id"], entry["uid"]) == (hex_id, os.geteuid())
    assert entry["parts"] == ["symbols", "lines"]
    assert symctl("cache", "verify").lines == ["0 of 1 modules had damaged parts"]

    part = sandbox.part(hex_id, "lines")
    data = part.read_bytes()
    part.unlink()
    part.write_bytes(data[:100] + bytes([data[100] ^ 1]) + data[101:])
    assert re.match(f"{hex_id} .*set aside: lines\n1 of 1 ", symctl("cache", "verify").stdout)
    assert symctl.lookup(program, [outer.address], "--no-demangle") == before

    symctl("cache", "evict", "--shared", hex_id)
    assert not symctl("cache", "list").stdout

    for path in (program, compile_program({"a.c": "int main(void) {}"})):
        symctl("find", path, "main")
    assert "either modules or --all" in symctl("cache", "evict", status=2).stderr
    assert len(symctl("cache").lines) == 2
    symctl("cache", "evict", "--all")
    assert not symctl("cache").stdout


def test_a_long_build_shows_in_answers_in_status_and_on_a_terminal(sandbox, program, outer):
    sandbox.symctl("find", program, "main")
    sandbox.symctl("stop")
    with jobs_held_up(sandbox):
        (answer,) = sandbox.symctl.lookup(
            program, [outer.address], "--timeout=200ms", "--no-demangle"
        )
        assert (answer["status"], answer["frames"]) == ("pending", [{"function": "outer"}])
        (job,) = sandbox.symctl.json("status")["jobs"]
        assert "lines" in job["subject"]

        terminal, other_end = pty.openpty()
        argv = [SYMCTL, "lookup", program, "outer"]
        process = subprocess.Popen(argv, env=sandbox.env, stdout=subprocess.PIPE, stderr=other_end)
        assert b"% indexing /" in os.read(terminal, 4096)
    assert b"inlined in outer" in process.communicate()[0]
    assert os.read(terminal, 65536).endswith(b"\r\x1b[K")
    os.close(terminal)
    os.close(other_end)


def test_status_lists_recent_failures(sandbox, symctl, program):
    (sandbox.dir / "short").write_bytes(program.read_bytes()[:40])
    symctl("find", sandbox.dir / "short", "main", status=1)
    (failure,) = symctl.json("status")["failures"]
    assert failure["reason"] in symctl("status").stdout.partition("failed lately:")[2]


def test_the_manual_page_and_the_completion_know_every_command_and_option(sandbox):
    page = (ROOT / "man/symctl.1").read_text().replace("\\-", "-")

    def completions(*words):
        script = (
            '. "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _symctl; echo "${COMPREPLY[@]}"'
        )
        return sandbox.run(
            "bash", "-c", script, ROOT / "completions/symctl.bash", SYMCTL, *words
        ).stdout.split()

    commands = re.findall(r"^  ([a-z-]+)  +\w", sandbox.symctl("--help").stdout, re.MULTILINE)
    assert completions("") == commands
    assert all(f"Cm {command}" in page for command in commands)
    options = {option for command in commands for option in completions(command, "--")}
    assert options - {f"-{name}" for name in re.findall(r" (-[a-z-]+)", page)} == {"--help"}
    assert completions("lookup", "--no-") == ["--no-demangle", "--no-lines"]
    assert completions("perf", "--format", "s") == ["script", "svg"]
    assert completions("cache", "") == ["list", "verify", "evict"]
