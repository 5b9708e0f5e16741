"""-o never costs an input, nor an earlier output unless the new one is whole."""

import os
import shutil

import pytest

from support.paths import SYMCTL
from support.process import need, run
from support.samples import sample

PROFILE = "main:7:0\n 1: 7\n"
LONG_PROFILE = "".join(f"f{number}:7:0\n 1: 7\n" for number in range(9000))


@pytest.fixture
def shell(sandbox, tmp_path):
    """Runs a line in a folder that has some inputs, under several names."""
    (tmp_path / "data").write_text("precious\n")
    (tmp_path / "link").symlink_to("data")
    (tmp_path / "twin").hardlink_to(tmp_path / "data")
    (tmp_path / "profile").write_text(PROFILE)
    (tmp_path / "long").write_text(LONG_PROFILE)
    (tmp_path / "perf-12.map").write_text("1000 10 jitted\n")
    (tmp_path / "jit-12.dump").write_bytes(b"DTiJ\1\0\0\0")
    (tmp_path / "symbols").write_text("MODULE Linux x86_64 0 app\n")
    (tmp_path / "app.sym").write_text("a warning comes first\nMODULE Linux x86_64 0 app\n")
    (tmp_path / "base.apk").write_bytes(b"PK\3\4")
    (tmp_path / "recording").mkdir()
    (tmp_path / "recording/data").write_bytes(b"PERFILE2")
    shutil.copy(sample().debug_file, tmp_path / "app.debug")

    def run_line(line, status=0, before=()):
        env = {**sandbox.env, "PATH": f"{SYMCTL.parent}:{os.environ['PATH']}"}
        return run(*before, "bash", "-ec", line, cwd=tmp_path, env=env, status=status)

    return run_line


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "arguments",
    [
        "core -o data data",
        "core -o link $PWD/./data",
        "core -o twin link",
        "core -o data - <data",
        "core -o /dev/stdout data >>data",
        "core data 1<>data",
        "core --executable data -o data profile",
        "core --binary link -o data profile",
        "core -o app.debug data",
        "core -o symbols data",
        "core -o base.apk data",
        "perf -o app.sym recording",
        "stack -o app.debug $$",
        "stack -o perf-12.map $$",
        "perf -o recording/data recording",
        "perf -o recording/data - < <(cat recording/data)",
        "perf --kallsyms data -o data recording",
        "perf --vmlinux data -o data recording",
        "perf -o jit-12.dump recording",
        "pprof --binary data -o data profile",
        "autofdo create --binary app.debug --ranges data -o data",
        "autofdo create --binary app.debug --perf - -o data <data",
        "autofdo create --binary app.debug --ranges data -o app.debug",
        "autofdo merge profile -o app.debug",
        "filter <data >>data",
    ],
)
def test_an_input_is_not_overwritten(shell, tmp_path, arguments):
    before = contents(tmp_path)
    assert "would overwrite" in shell(f"symctl {arguments}", status=1).stderr
    assert contents(tmp_path) == before


def test_a_profile_can_be_added_to_in_place(shell):
    merged = shell("symctl autofdo merge profile profile -o profile; cat profile").stdout
    assert merged == PROFILE.replace("7", "14")


@pytest.mark.parametrize(
    ("line", "earlier"),
    [
        ("$merge /dev/null; $merge /dev/stdout", ""),
        ("$merge /dev/stdout >>data; cat data", "precious\n"),
        ("$merge link; test -L link; cat data", ""),
        ("ln -s new dangling; $merge dangling; test -L dangling; cat new", ""),
        ("exec 3<>long; $merge /dev/fd/3; cat <&3", ""),
        ("exec 3<>data; $merge /dev/fd/3; cat <&3", ""),
        ("mkfifo fifo; cat fifo & $merge fifo; wait; test -p fifo", ""),
    ],
)
def test_any_kind_of_output_is_written(shell, line, earlier):
    assert shell(f"merge='symctl autofdo merge profile -o'; {line}").stdout == earlier + PROFILE


@pytest.mark.parametrize("output", ["data", "link", "new", "/dev/fd/3"])
@pytest.mark.parametrize("trap", ["", "trap '' XFSZ;"], ids=["killed", "refused"])
def test_an_output_that_cannot_be_finished_changes_nothing(shell, tmp_path, output, trap):
    before = contents(tmp_path)
    line = f"{trap} ulimit -c 0 -f 8; symctl autofdo merge long -o {output} 3<>data"
    assert shell(line, status=None).status != 0
    assert contents(tmp_path) == before


def test_a_full_disk_spares_a_file_that_cannot_be_renamed_over(shell):
    line = """mount -t tmpfs -o size=16k none recording; cp data recording/out
        mount --bind recording/out data
        if symctl autofdo merge long -o data; then exit 1; fi; cat data
        symctl autofdo merge profile -o data; cat data"""
    result = shell(line, before=[*need("unshare"), "--map-root-user", "--mount"])
    assert result.stdout == "precious\n" + PROFILE
    assert "No space left" in result.stderr


@pytest.mark.parametrize("output", ["-o /dev/full", ">/dev/full", "-o >(true)"])
def test_output_that_is_lost_is_a_failure(shell, output):
    assert shell(f"symctl autofdo merge long {output}", status=None).status != 0
