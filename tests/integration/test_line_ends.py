"""Every text that symd reads means the same with LF, CRLF or CR."""

import subprocess

import pytest

from support import elf, known
from support.paths import SYMCTL, SYMD
from support.perf import Synthetic

each_ending = pytest.mark.parametrize("end", ["\n", "\r\n", "\r"], ids=["LF", "CRLF", "CR"])


def write(path, text, end):
    path.write_text(text, newline=end)
    return path


@each_ending
def test_a_configuration_file(sandbox, end):
    text = "# A comment\nthreads = 1\n\nnonsense = 1\n"
    path = write(sandbox.dir / "symd.conf", text, end)
    output = sandbox.run(SYMD, "--config", path, status=2, timeout_s=20)
    assert f'{path}:4: unknown option "nonsense"' in output.stderr


@each_ending
@pytest.mark.parametrize("operands", [[], ["-"]])
def test_kallsyms_and_a_call_trace(sandbox, symctl, end, operands):
    text = "ffffffff81000000 T first\nffffffff81000100 T second\nffffffff81000200 t third\t[ext4]\n"
    options = ["--release", "none", "--kallsyms", write(sandbox.dir / "kallsyms", text, end)]
    trace = f"ffffffff81000104{end} ? first+0x4/0x100{end}ffffffff81000204{end}"
    answers = symctl.json_lines("kernel", *options, *operands, stdin=trace)
    assert [(answer["symbol"]["name"], answer.get("module")) for answer in answers] == [
        ("second", None),
        ("first", None),
        ("third", "[ext4]"),
    ]


def perf_names(sandbox):
    data = Synthetic().comm(0, 7, "vm").sample(1, 7, Synthetic.USER, 0x1004, 0x2004)
    return sandbox.symctl("perf", "--sysroot", sandbox.dir, "-", stdin=data.data)


@each_ending
def test_a_perf_map(sandbox, daemon, end):
    (sandbox.dir / "tmp").mkdir()
    write(sandbox.dir / "tmp/perf-7.map", "1000 10 inner\n2000 10 outer\n", end)
    assert perf_names(sandbox).stdout == "vm;outer;inner 1\n"


def test_a_perf_map_in_utf_16_is_warned_of(sandbox, daemon):
    (sandbox.dir / "tmp").mkdir()
    (sandbox.dir / "tmp/perf-7.map").write_text("1000 10 inner\n", encoding="utf-16")
    assert "perf-7.map is UTF-16" in perf_names(sandbox).stderr


@each_ending
@pytest.mark.parametrize("command", ["lookup", "rules"])
def test_addresses_on_standard_input(symctl, end, command):
    text = f"# A comment{end}0x10{end}{end}0x20, 0x30{end}no_such_name{end}"
    output = symctl(command, known.program(), stdin=text, status=1)
    assert [line.split()[0] for line in output.lines] == ["0x10", "0x20", "0x30"]
    assert "standard input, line 5" in output.stderr


def test_a_crlf_that_two_reads_share_is_one_line_end(sandbox, daemon):
    argv = [SYMCTL, "rules", known.program(), "-"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(argv, env=sandbox.env, bufsize=0, **pipes) as process:
        process.stdin.write(b"0x10\r\n0x20\r")
        assert process.stdout.readline().startswith(b"0x10 ")
        rest, errors = process.communicate(b"\nno_such_name\r\n")
    assert rest.startswith(b"0x20 ")
    assert b"line 3" in errors


@each_ending
def test_a_log(symctl, end):
    program = known.program()
    start = next(s.address for s in elf.symbols(program) if s.name == "start")
    frame = f"    #0 0x1234  ({program}+{start:#x})"
    lines = symctl("filter", stdin=end.join(["before", frame, "after", ""])).stdout.split(end)
    assert lines[1].startswith("    #0 0x1234 in start ")
    assert [lines[0], *lines[2:]] == ["before", "after", ""]


@each_ending
def test_an_autofdo_profile(sandbox, symctl, end):
    text = "main:30:10\n 1: 10\n 2: 20\n"
    assert symctl("autofdo", "merge", write(sandbox.dir / "profile", text, end)).stdout == text
