"""Debug information is found wherever it was put, and a file of another build is never used.

The wrong files come from a build that differs only in a function's name, so each would give
answers that look right.
"""

import re
import shutil

import pytest

from support import elf, known, oracle
from support.inputs import build

WRONG = "-Dinnermost=imposter1"
STRIP = "objcopy --strip-all"
DWARF_ONLY = f"{STRIP} --keep-section='.debug_*' whole program"


def make(flags, finish, tools=()):
    """Paths are relative, so the files work from wherever they are copied to."""
    script = f"""
        gcc {known.FLAGS} -g -fdebug-prefix-map=$PWD=. {flags} -c main.c other.c
        gcc {known.FLAGS} {flags} main.o other.o -o whole
        {finish}"""
    return build(script, "known", tools=["gcc", *tools])


def linked(flags=""):
    split = "objcopy --only-keep-debug whole program.debug"
    return make(flags, f"{split}; {STRIP} --add-gnu-debuglink=program.debug whole program")


def shared_by_dwz(flags="", option="", link="common.dwz"):
    share = f"cp program sibling; dwz {option} -m common.dwz -M {link} program sibling"
    return make(flags, f"{DWARF_ONLY}; {share}", ["dwz"])


def split(flags=""):
    return make(f"-gsplit-dwarf {flags}", "cp whole program")


def packaged(flags=""):
    return make(f"-gsplit-dwarf -gdwarf-4 {flags}", "cp whole program; dwp *.dwo -o program.dwp")


def place(file, folder):
    folder.mkdir(parents=True, exist_ok=True)
    return folder / shutil.copy(file, folder)


def is_right(symctl, program, built, *flags):
    return known.look_up(symctl, program, known.marks(built / "whole"), *flags) == known.expected()


def functions(symctl, program, built, *flags):
    answers = symctl.lookup(program, known.marks(built / "whole"), *flags)
    return {frame.get("function") for answer in answers for frame in answer["frames"]}


def assert_refused(symctl, program, built, file, why):
    assert not functions(symctl, program, built) & {"imposter1", "innermost"}
    info = symctl("info", program)
    lines = [line.replace(str(program.parent), "") for line in info.lines if file.name in line]
    assert any(re.search(why, line, re.IGNORECASE) for line in lines), info.stdout


@pytest.mark.parametrize("flags", ["", "-Wl,--build-id=none"])
@pytest.mark.parametrize("where", ["beside", ".debug", "debug-dir"])
def test_a_debuglink_is_followed(symctl, tmp_path, where, flags):
    program = place(linked(flags) / "program", tmp_path / "bin")
    folders = {
        "beside": program.parent,
        ".debug": program.parent / ".debug",
        "debug-dir": tmp_path / f"debug{program.parent}",
    }
    (tmp_path / "debug").mkdir()
    debug = place(linked(flags) / "program.debug", folders[where])
    assert is_right(symctl, program, linked(flags), "--debug-dir", tmp_path / "debug")
    assert debug.name in symctl("info", program, "--debug-dir", tmp_path / "debug").stdout


def test_a_debuglink_is_followed_from_where_a_symbolic_link_leads(symctl, tmp_path):
    (tmp_path / "link").symlink_to(linked() / "program")
    assert is_right(symctl, tmp_path / "link", linked())


def test_a_sysroot_holds_the_debug_directory(symctl, tmp_path):
    program = place(linked() / "program", tmp_path / "usr/bin")
    elf.install_debug_file(linked() / "program.debug", tmp_path / "usr/lib/debug")
    assert is_right(symctl, program, linked(), "--sysroot", tmp_path)


def test_info_says_where_a_missing_debug_file_was_sought(sandbox, symctl, tmp_path):
    program = place(linked() / "program", tmp_path)
    info = symctl("info", program).stdout
    assert str(elf.debug_path(sandbox.debug_dir, elf.build_id(program))) in info
    assert f"{tmp_path}/program.debug" in info
    assert f"{tmp_path}/.debug/program.debug" in info


@pytest.mark.parametrize("finder", ["daemon", "client"])
def test_a_debug_file_that_turns_up_later_improves_the_answers(sandbox, symctl, tmp_path, finder):
    program = place(linked() / "program", tmp_path)
    assert functions(symctl, program, linked()) == set()
    if finder == "daemon":
        elf.install_debug_file(linked() / "program.debug", sandbox.debug_dir)
    else:
        place(linked() / "program.debug", tmp_path)
    assert is_right(symctl, program, linked())


@pytest.mark.parametrize("option", ["", "-5"], ids=["gnu_debugaltlink", "debug_sup"])
def test_a_dwz_file_is_found_by_its_path(symctl, option):
    built = shared_by_dwz(option=option)
    assert is_right(symctl, built / "program", built)


def test_a_dwz_file_is_found_by_its_build_id(sandbox, symctl, tmp_path):
    built = shared_by_dwz()
    elf.install_debug_file(built / "common.dwz", sandbox.debug_dir)
    assert is_right(symctl, place(built / "program", tmp_path), built)


def test_a_dwz_file_s_absolute_path_lies_in_the_sysroot(symctl, tmp_path):
    built = shared_by_dwz(link="/usr/lib/debug/.dwz/common.dwz")
    place(built / "common.dwz", tmp_path / "usr/lib/debug/.dwz")
    assert is_right(symctl, place(built / "program", tmp_path), built, "--sysroot", tmp_path)


def test_a_dwz_path_is_relative_to_the_debug_file_that_holds_it(symctl, tmp_path):
    built = shared_by_dwz(link="../../.dwz/common.dwz")
    elf.install_debug_file(built / "program", tmp_path / "debug")
    place(built / "common.dwz", tmp_path / "debug/.dwz")
    stripped = build(f"{STRIP} whole stripped", built / "whole") / "stripped"
    assert is_right(symctl, stripped, built, "--debug-dir", tmp_path / "debug")


def test_a_missing_dwo_costs_only_its_unit_and_is_named(symctl, tmp_path):
    program = place(split() / "program", tmp_path)
    place(split() / "other.dwo", tmp_path)
    got = known.look_up(symctl, program, known.marks(program))
    assert got >= {entry for entry in known.expected() if entry[1][-1].file == "other.c"}
    assert known.physical(got) == known.physical(known.expected())
    # The line table stays in the program.
    lines = {(mark, frames[0].line) for mark, frames in known.expected()}
    assert {(mark, frames[0].line) for mark, frames in got} == lines
    assert "main.dwo" in symctl("info", program).stdout

    place(split() / "main.dwo", tmp_path)
    assert is_right(symctl, program, split())


def test_a_debug_file_of_another_build_id_is_refused_by_the_daemon(sandbox, symctl, tmp_path):
    program = place(linked() / "program", tmp_path)
    wrong = linked(WRONG) / "program.debug"
    installed = elf.install_debug_file(wrong, sandbox.debug_dir, elf.build_id(program))
    assert_refused(
        symctl, program, linked(), installed, "build.id.*(differ|other|not|match)|other build"
    )


@pytest.mark.parametrize(("flags", "why"), [("", "build id|CRC"), ("-Wl,--build-id=none", "CRC")])
def test_a_debuglink_to_another_build_is_refused(symctl, tmp_path, flags, why):
    program = place(linked(flags) / "program", tmp_path)
    wrong = place(linked(f"{flags} {WRONG}") / "program.debug", tmp_path)
    assert_refused(symctl, program, linked(flags), wrong, why)
    answers = symctl.lookup(program, known.marks(linked(flags) / "whole"))
    assert not any(oracle.has_line(answer["frames"]) for answer in answers)


@pytest.mark.parametrize("flags", ["", "-Wl,--build-id=none"])
def test_the_search_goes_on_past_a_wrong_file(symctl, tmp_path, flags):
    program = place(linked(flags) / "program", tmp_path)
    place(linked(f"{flags} {WRONG}") / "program.debug", tmp_path)
    place(linked(flags) / "program.debug", tmp_path / ".debug")
    assert is_right(symctl, program, linked(flags))


@pytest.mark.parametrize("option", ["", "-5"], ids=["gnu_debugaltlink", "debug_sup"])
def test_a_dwz_file_of_another_build_is_refused(symctl, tmp_path, option):
    built = shared_by_dwz(option=option)
    program = place(built / "program", tmp_path)
    wrong = place(shared_by_dwz(WRONG, option) / "common.dwz", tmp_path)
    assert_refused(symctl, program, built, wrong, "build id|checksum")


@pytest.mark.parametrize("version", ["-gdwarf-4", "-gdwarf-5"])
def test_a_dwo_of_another_build_is_refused(symctl, tmp_path, version):
    program = place(split(version) / "program", tmp_path)
    wrong = place(split(f"{version} {WRONG}") / "main.dwo", tmp_path)
    assert_refused(symctl, program, split(version), wrong, "dwo id")


def test_a_dwp_of_another_build_is_refused(symctl, tmp_path):
    program = place(packaged() / "program", tmp_path)
    wrong = place(packaged(WRONG) / "program.dwp", tmp_path)
    assert_refused(symctl, program, packaged(), wrong, "dwo id")
