"""One program with known answers, in builds that cover every pair of choices that can be made."""

from itertools import combinations, product
from typing import NamedTuple

import pytest

from support import known
from support.inputs import build

TRIPLES = {
    "x86_64": "x86_64-linux-gnu",
    "i386": "i686-linux-gnu",
    "aarch64": "aarch64-linux-gnu",
    "arm": "arm-linux-gnueabihf",
    "riscv64": "riscv64-linux-gnu",
    "ppc64": "powerpc64-linux-gnu",
}

# For each form: flags for the compiler, and a script that turns `whole` into `program` and checks
# that the form is really there. No program keeps .symtab, so that cannot hide a failure.
DWARF_ONLY = "$objcopy --strip-all --keep-section='.debug_*' whole program"
FORMS = {
    "plain": ("", DWARF_ONLY),
    "lto": ("-flto", DWARF_ONLY),
    "dwo": ("-gsplit-dwarf", f"{DWARF_ONLY}; test -s main.dwo"),
    "dwp": (
        "-gsplit-dwarf",
        f"{DWARF_ONLY}; $dwp main.dwo other.dwo -o program.dwp; rm *.dwo",
    ),
    "dwz": (
        "",
        f"""{DWARF_ONLY}; cp program sibling
        dwz $dwz_flags -m common.dwz -M common.dwz program sibling; lacks innermost""",
    ),
    "compressed": (
        "",
        f"{DWARF_ONLY}; $objcopy --compress-debug-sections=$method program; lacks innermost",
    ),
    "debuglink": (
        "",
        """$objcopy --only-keep-debug whole program.debug
        $objcopy --strip-all --add-gnu-debuglink=program.debug whole program; lacks innermost""",
    ),
    "mini": (
        "",
        """$objcopy --only-keep-debug whole mini; $objcopy --strip-debug mini; xz mini
        $objcopy --strip-all --add-section .gnu_debugdata=mini.xz whole program; lacks two_parts""",
    ),
}


class Choice(NamedTuple):
    arch: str
    compiler: str
    linker: str
    dwarf: int
    form: str


def can_be_made(c):
    return not (
        (c.linker, c.arch) in (("gold", "riscv64"), ("lld", "ppc64"))  # lld has no .opd ABI
        or (c.compiler, c.linker, c.form) == ("gcc", "lld", "lto")
        or (c.compiler, c.dwarf, c.form) == ("clang", 5, "dwz")  # dwz lacks DW_FORM_strx
        # gcc leaves the sizes in a .dwo to the linker's relaxation, which never sees that file.
        or ((c.compiler, c.arch) == ("gcc", "riscv64") and c.form in ("dwo", "dwp"))
        # binutils' dwp lacks DWARF 5, and llvm-dwp hangs on gcc's.
        or (c.compiler, c.dwarf, c.form) == ("gcc", 5, "dwp")
    )


def covering_choices():
    """Greedily takes the build that covers the most pairs that are still open."""
    every = product(TRIPLES, ("gcc", "clang"), ("bfd", "gold", "lld"), (4, 5), FORMS)
    pairs = {c: set(combinations(c, 2)) for c in map(Choice._make, every) if can_be_made(c)}
    still_open = set().union(*pairs.values())
    while still_open:
        best = max(pairs, key=lambda choice: len(pairs[choice] & still_open))
        still_open -= pairs[best]
        yield best


def make(c):
    triple = TRIPLES[c.arch]
    compiler = f"{triple}-gcc" if c.compiler == "gcc" else f"clang-22 --target={triple}"
    form_flags, finish = FORMS[c.form]
    flags = f"-gdwarf-{c.dwarf} {form_flags} -fuse-ld={c.linker} -B/usr/lib/llvm-22/bin"
    flags += {"arm": " -mthumb", "riscv64": " -mno-relax" * bool(form_flags)}.get(c.arch, "")
    dwp = "llvm-dwp-22" if c.compiler == "clang" else f"{triple}-dwp"
    script = f"""
        objcopy={triple}-objcopy method={"zlib" if c.dwarf == 4 else "zstd"}
        dwp={dwp} dwz_flags={"-5" * (c.dwarf == 5)}
        lacks() {{ ! grep -q "$1" program; }}
        {compiler} {known.FLAGS} {flags} -c main.c other.c
        {compiler} {known.FLAGS} {flags} main.o other.o -o whole
        {finish}"""
    tools = [f"{triple}-gcc", "clang-22", "ld.lld-22", "llvm-dwp-22", "dwz", "xz"]
    return build(script, "known", tools=tools)


@pytest.mark.parametrize("choice", covering_choices(), ids=lambda c: "-".join(map(str, c)))
def test_a_build_gives_the_known_answers(symctl, choice):
    folder = make(choice)
    marks = known.marks(folder / "whole")
    got = known.look_up(symctl, folder / "program", marks)
    if choice.form == "mini":
        assert known.physical(got) == known.physical(known.expected())
    else:
        assert got == known.expected(lto=choice.form == "lto")
