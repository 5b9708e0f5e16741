"""Names without parameters and template arguments. The truth is the source text, or c++filt -p."""

import re

from support import elf
from support.inputs import compile_program
from support.process import run

SHORT = {
    "_ZNKSt6vectorIiSaIiEE4sizeEv": "std::vector::size",
    "_Z3mixi.cold": "mix",
    "_Z4nameB5cxx11v": "name",
    "_ZN12_GLOBAL__N_14ringIiEEPFivET_": "(anonymous namespace)::ring",
    "_ZZ4ringIiEvT_ENKUliE_clEi": "ring::{lambda#1}::operator()",
    "_ZltIiEbT_1A": "operator<",
    "_ZlsIiEbT_1A": "operator<<",
    "_ZNK1AIiEptEv": "A::operator->",
    "_ZNK1AIiEcvPKcEv": "A::operator char const*",
    "_ZN1AIiEnaEm": "A::operator new[]",
    "_ZThn8_N1AIiED1Ev": "non-virtual thunk to A::~A",
    "_ZN1AIXltLi1ELi2EEE1fEv": "A::f",
    "_ZN1AIXrsLi1ELi2EEE1fEv": "A::f",
    "_Z1fI1AIFvvEEEvT_": "f",
    # These are read by LLVM's demangler.
    "_Z5fifthIiET_S0_Q5SmallIS0_E": "fifth",
    "_ZN1a1fITnDaLi3EEEPFivEi": "a::f",
    "_ZN1a1fITnDaLi3EEEu14__remove_cvrefIiEi": "a::f",
    "_ZltITnDaLi3EEb1AS0_": "operator<",
    "_ZZ1fITnDaLi3EEvvENKUlvE_clEv": "f::'lambda'::operator()",
    "_RINvNtCs1234_7mycrate6shapes4areahE": "mycrate::shapes::area",
    "_ZN4core3ptr24drop_in_place$LT$Box$GT$17h0123456789abcdefE": "core::ptr::drop_in_place",
    "_ZN26_$LT$A$u20$as$u20$Area$GT$4area17h0123456789abcdefE": "<A as Area>::area",
    "_D4shop__T4TillTiZQi4ringMFiZi": "shop.Till.Till.ring",
    "__till_MOD_ring": "till::ring",
    "plain": "plain",
}


def short_answers(wire, program, addresses):
    return wire.symbolize(wire.load(program), addresses, short_names=True)


def names(answers):
    return [answer["frames"][0]["function"] for answer in answers]


def test_a_short_name_keeps_only_its_scopes(symctl, wire):
    text = "".join(f'.type "{n}", @function; "{n}": ret; .size "{n}", 1\n' for n in SHORT)
    program = compile_program({"names.s": text}, flags="-shared -nostdlib")
    addresses = [elf.symbol(program, name).address for name in SHORT]
    answers = short_answers(wire, program, addresses)
    assert dict(zip(SHORT, names(answers), strict=True)) == SHORT
    assert [answer["symbol"]["name"] for answer in answers] == list(SHORT.values())
    assert names(symctl.lookup(program, addresses, "--short")) == list(SHORT.values())

    log = "".join(f"    #{i} 0x1 ({program}+{at:#x})\n" for i, at in enumerate(addresses))
    for mode in [], ["--rpc"]:
        lines = symctl("filter", "--short", *mode, stdin=log).lines
        assert [line.split(" in ", 1)[1].rpartition(" (")[0] for line in lines] == names(answers)


def without_template_arguments(name):
    shorter = re.sub(r"<[^<>]*>|\[abi:\w+\]", "", name)
    return name if shorter == name else without_template_arguments(shorter)


def test_a_program_has_the_short_names_of_cxxfilt(symctl, wire):
    program = compile_program("containers", flags="-O0 -g", compiler="g++")
    addresses = [s.address for s in elf.symbols(program) if s.kind == "FUNC" and s.size]
    mangled = names(symctl.lookup(program, addresses, "--no-demangle"))
    theirs = run("c++filt", "-ip", stdin="\n".join(mangled)).lines
    ours = names(short_answers(wire, program, addresses))
    pairs = [p for p in zip(ours, theirs, strict=True) if not re.search(r"operator|\(", p[1])]
    assert len(pairs) > 100
    assert [short for short, _ in pairs] == [without_template_arguments(n) for _, n in pairs]


def test_scopes_from_dwarf_are_shortened_too(wire):
    program = compile_program("names/internal.cc", flags="-O1 -g", compiler="g++")
    addresses = [elf.symbol(program, mark).address for mark in ("in_method", "in_lambda")]
    assert names(short_answers(wire, program, addresses)) == [
        "shop::(anonymous namespace)::Till::open",
        "shop::ring::{lambda}::operator()",
    ]


def test_short_names_are_built_only_when_asked_for(sandbox):
    sandbox.start_daemon()
    program = compile_program("names/internal.cc", flags="-O1 -g", compiler="g++")
    address = elf.symbol(program, "in_method").address
    sandbox.symctl.lookup(program, [address])
    sandbox.symctl("publish", program)
    assert not list(sandbox.dir.rglob("short-*"))
