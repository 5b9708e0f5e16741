"""C++ and Rust names. The truth is c++filt, or the source text."""

import pytest

from support import corpus, elf, known
from support.inputs import build, compile_program
from support.process import run


def functions(answers):
    return [frame["function"] for answer in answers for frame in answer["frames"]]


def symbol_names(answers):
    return [answer["symbol"]["name"] for answer in answers]


def cxxfilt(names):
    # Without -i, c++filt spells out abbreviations such as std::string.
    return run("c++filt", "-i", stdin="\n".join(names)).lines


def program_of(*names):
    """A function of one byte for each name, and their addresses."""
    text = "".join(
        f'.type "{name}", @function; "{name}": ret; .size "{name}", 1\n' for name in names
    )
    program = compile_program({"names.s": text}, flags="-shared -nostdlib")
    return program, [elf.symbol(program, name).address for name in names]


@pytest.mark.parametrize("mode", [[], ["--rpc"], ["--no-lines"]])
def test_cxx_names_equal_those_of_cxxfilt(symctl, mode):
    program = compile_program("containers", flags="-O2 -g", compiler="g++")
    addresses = corpus.sample_addresses(elf.symbols(program), 2000, seed=1)
    mangled = symctl.lookup(program, addresses, "--no-demangle", *mode)
    demangled = symctl.lookup(program, addresses, *mode)
    assert "shop::Ledger<int>::largest(int)" in " ".join(functions(demangled))
    assert functions(demangled) == cxxfilt(functions(mangled))
    assert symbol_names(demangled) == cxxfilt(symbol_names(mangled))


@pytest.mark.parametrize(
    ("mangled", "demangled"),
    [
        ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
        ("_RNvNtCs1234_7mycrate6shapes4area", "mycrate::shapes::area"),
        ("_Z3mixi.cold", "mix(int) [clone .cold]"),
        ("_Znot_a_mangled_name", "_Znot_a_mangled_name"),
        ("i", "i"),
        (f"_Z1500{'x' * 1500}v", f"{'x' * 1500}()"),
    ],
    ids=["rust-legacy", "rust-v0", "clone", "malformed", "like-a-type", "long"],
)
def test_a_name_is_demangled_or_left_as_it_is(symctl, mangled, demangled):
    assert functions(symctl.lookup(*program_of(mangled))) == [demangled]


def test_a_name_that_would_expand_to_gigabytes_costs_only_itself(symctl):
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    doubling = "_Z1f1AIiiE" + "".join(f"S_IS{digit}_S{digit}_E" for digit in digits[:30])
    answers = symctl.lookup(*program_of("_Z6beforev", doubling, "_Z5afterv"))
    assert functions(answers) == ["before()", doubling, "after()"]


@pytest.mark.parametrize("flags", ["", "-C symbol-mangling-version=v0"])
def test_a_rust_program_has_its_names_lines_and_inline_frames(symctl, flags):
    folder = build(f"rustc -O -g {flags} shapes.rs", "shapes.rs", tools=["rustc"])
    source = (folder / "shapes.rs").read_text().splitlines()

    def line_of(text):
        return next(number for number, line in enumerate(source, 1) if text in line)

    (answer,) = symctl.lookup(folder / "shapes", known.marks(folder / "shapes"))
    method = "<shapes::shapes::Square as shapes::shapes::Area>::area"
    assert [(frame.function, frame.file, frame.line) for frame in known.chain(answer)] == [
        ("shapes::shapes::squared", "shapes.rs", line_of("asm!")),
        (method, "shapes.rs", line_of("squared(self.0)")),
    ]
    assert answer["symbol"]["name"] == method
