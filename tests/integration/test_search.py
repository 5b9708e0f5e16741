"""The places in which libsymd looks for the files that a module lacks."""

import shutil

import pytest

from support import elf
from support.inputs import build

SOURCES = {
    "shared.h": "struct pair { long a, b; };\n"
    "static inline __attribute__((always_inline)) long inner(struct pair *p)\n"
    "{ return *(volatile long *)&p->a; }\n",
    "main.c": '#include "shared.h"\n'
    "long outer(struct pair *p) { return inner(p); }\n"
    "int main(void) { return VALUE; }\n",
}
COMPILE = "gcc -O2 -g -fcf-protection=none -DVALUE=0 main.c"
DETACH = """
objcopy --only-keep-debug program program.dbg
objcopy --strip-debug --add-gnu-debuglink=program.dbg program
"""
WHOLE = ["inner", "outer"]


def lay_out(sandbox, built, places):
    """Copies files of a build to places in the sandbox. The program goes to root/app/program."""
    hex_id = elf.build_id(built / "program")
    words = {"id": f".build-id/{hex_id[:2]}/{hex_id[2:]}.debug", "sandbox": sandbox.dir}
    (sandbox.dir / "extra").mkdir()
    for name, place in {"program": "root/app/program", **places}.items():
        target = sandbox.dir / place.format(**words)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(built / name, target)
    return sandbox.dir / "root/app/program"


def chain(sandbox, program, *flags):
    (answer,) = sandbox.symctl.json_lines("lookup", *flags, program, "outer", cwd=sandbox.dir)
    return [frame["function"] for frame in answer["frames"]]


@pytest.mark.parametrize(
    ("place", "flags"),
    [
        ("root/app/program.dbg", ""),
        ("root/app/.debug/program.dbg", "--rpc"),
        ("extra/{id}", "--debug-dir extra"),
        ("extra{sandbox}/root/app/program.dbg", "--debug-dir extra"),
        ("extra/program.dbg", "--debug-dir debug --debug-dir extra"),
        ("root/usr/lib/debug/{id}", "--sysroot root"),
        ("root/usr/lib/debug/app/program.dbg", "--sysroot root/"),
    ],
)
def test_a_debug_file_is_found(sandbox, daemon, place, flags):
    built = build(f"{COMPILE} -o program {DETACH}", SOURCES)
    program = lay_out(sandbox, built, {"program.dbg": place})
    assert chain(sandbox, program, *flags.split()) == WHOLE


def test_a_link_to_the_program_leads_to_its_debug_file(sandbox, daemon):
    built = build(f"{COMPILE} -Wl,--build-id=none -o program {DETACH}", SOURCES)
    program = lay_out(sandbox, built, {"program.dbg": "root/app/program.dbg"})
    (sandbox.dir / "link").symlink_to(program)
    assert chain(sandbox, "link") == WHOLE


def test_wrong_candidates_are_passed_over_and_listed(sandbox, symctl):
    built = build(f"{COMPILE} -o program {DETACH} {COMPILE} -O0 -o stranger", SOURCES)
    places = {"main.c": "root/app/program.dbg", "stranger": "root/app/.debug/program.dbg"}
    program = lay_out(sandbox, built, places)
    assert chain(sandbox, program) == ["outer"]

    info = symctl.json("info", "--debug-dir", sandbox.dir / "extra", program)
    assert any("program.dbg" in line for line in info["wanted"])
    assert {
        f"debug file {program}.dbg: not an ELF file",
        f"debug file {program.parent}/.debug/program.dbg: offered",
        f"debug file {sandbox.dir}/extra/program.dbg: not found",
    } <= set(info["searched"])

    shutil.copy(built / "program.dbg", sandbox.dir / "extra")
    assert chain(sandbox, program, "--debug-dir", "extra") == WHOLE


def with_dwz(recorded_name):
    script = f"""{COMPILE} -o program; {COMPILE} -UVALUE -DVALUE=1 -o sibling
        dwz -m common -M {recorded_name} program sibling {DETACH}"""
    return build(script, SOURCES, tools=["dwz"])


@pytest.mark.parametrize(
    ("recorded_name", "place", "flags"),
    [
        ("../dwz/common", "root/app/dwz/common", ""),
        ("/usr/lib/debug/.dwz/common", "root/usr/lib/debug/.dwz/common", "--sysroot root"),
        ("/usr/lib/debug/.dwz/common", "extra/.dwz/common", "--debug-dir extra"),
    ],
)
def test_a_dwz_file_is_found_by_its_name(sandbox, daemon, recorded_name, place, flags):
    places = {"program.dbg": "root/app/.debug/program.dbg", "common": place}
    program = lay_out(sandbox, with_dwz(recorded_name), places)
    assert chain(sandbox, program, *flags.split()) == WHOLE


def test_a_dwz_file_that_comes_after_a_restart_is_used(sandbox):
    built = with_dwz("../dwz/common")
    program = lay_out(sandbox, built, {"program.dbg": "root/app/.debug/program.dbg"})
    assert any("dwz file" in line for line in sandbox.symctl.json("info", program)["wanted"])
    sandbox.symctl("stop")

    elf.install_debug_file(built / "common", sandbox.dir / "extra")
    assert chain(sandbox, program, "--debug-dir", "extra") == WHOLE


def split(directory):
    script = f"""clang-22 -O2 -g -gsplit-dwarf -fno-split-dwarf-inlining -DVALUE=0 \
            -fdebug-compilation-dir={directory} -c main.c
        clang-22 main.o -o program
        llvm-dwp-22 main.dwo -o package"""
    return build(script, SOURCES, tools=["clang-22", "llvm-dwp-22"])


@pytest.mark.parametrize(
    ("directory", "file", "place", "flags"),
    [
        ("/gone", "main.dwo", "root/gone/main.dwo", "--sysroot root"),
        ("/gone", "main.dwo", "root/app/main.dwo", ""),
        ("/gone", "main.dwo", "extra/main.dwo", "--debug-dir extra"),
        ("objects", "main.dwo", "root/app/objects/main.dwo", ""),
        ("/gone", "package", "root/app/program.dwp", ""),
        ("/gone", "package", "extra/program.dwp", "--debug-dir extra"),
    ],
)
def test_split_dwarf_is_found(sandbox, daemon, directory, file, place, flags):
    program = lay_out(sandbox, split(directory), {file: place})
    assert chain(sandbox, program, *flags.split()) == WHOLE


def test_more_dwo_files_than_one_request_holds(symctl):
    count = 150
    sources = {
        f"{i}.c": f'#include "shared.h"\nlong f{i}(void *p) {{ return inner(p); }}\n'
        for i in range(count)
    }
    script = "gcc -O2 -g -gsplit-dwarf -fcf-protection=none -c [0-9]*.c; gcc -shared *.o -o program"
    program = build(script, SOURCES, sources) / "program"
    answers = symctl.json_lines("lookup", program, *(f"f{i}+0" for i in range(count)))
    chains = [[frame["function"] for frame in answer["frames"]] for answer in answers]
    assert chains == [["inner", f"f{i}"] for i in range(count)]
