"""Source names. The truth is c++filt, llvm-cxxfilt, or the source text."""

import pytest

from support import corpus, elf, known
from support.inputs import build, compile_program
from support.process import need, run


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
        ("_Z6scaledITnDaLi3EEii", "int scaled<3>(int)"),
        ("_D4shop4ringFiZi", "shop.ring(int)"),
        ("_Dmain", "D main"),
        ("_DYNAMIC_hook", "_DYNAMIC_hook"),
        ("__till_MOD_ring", "till::ring"),
        ("__a_MOD_", "__a_MOD_"),
        ("_QMtillFringPinner", "till::ring::inner"),
        ("camlShop__$3e$3e_12", "Shop.>>_12"),
        ("camlShop.ring_12", "Shop.ring_12"),
        ("caml_call_gc", "caml_call_gc"),
        ("shop__ring", "shop__ring"),
        ("ring_", "ring_"),
    ],
    ids=lambda name: name[:20],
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


def test_a_name_that_only_llvm_reads_is_also_bounded(symctl):
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    doubling = "".join(f"S0_IS{digit}_S{digit}_E" for digit in digits[1:33])
    small, huge = (f"_Z1fITnDaLi3EEv1AIiiE{tail}" for tail in (doubling[:11], doubling))
    answers = symctl.lookup(*program_of(small, huge, "_Z5afterv"))
    assert functions(answers) == [
        "void f<3>(A<int, int>, A<A<int, int>, A<int, int>>)",
        huge,
        "after()",
    ]


def modern_program():
    need("/usr/lib/llvm-22/lib/libc++.so")
    return compile_program(
        "names/modern.cc", flags="-std=c++23 -stdlib=libc++ -g", compiler="clang++-22"
    )


def function_addresses(program):
    return sorted({s.address for s in elf.symbols(program) if s.kind == "FUNC" and s.size})


def test_what_cxxfilt_cannot_read_is_spelled_as_by_llvm(symctl):
    need("llvm-cxxfilt-22")
    program = modern_program()
    addresses = function_addresses(program)
    mangled = functions(symctl.lookup(program, addresses, "--no-demangle"))
    gnu, llvm = cxxfilt(mangled), run("llvm-cxxfilt-22", stdin="\n".join(mangled)).lines
    expected = [g if g != m else other for m, g, other in zip(mangled, gnu, llvm, strict=True)]
    assert expected != gnu
    assert functions(symctl.lookup(program, addresses)) == expected


def name_at(symctl, program, symbol, *flags):
    return functions(symctl.lookup(program, [elf.symbol(program, symbol).address], *flags))[0]


@pytest.mark.parametrize(
    "flags", ["", "-gdwarf-4", "-gsplit-dwarf", "-flto", "-fdebug-types-section"]
)
def test_an_inlined_function_without_a_linkage_name_has_its_scopes(symctl, flags):
    program = compile_program("names/internal.cc", flags=f"-O1 -g {flags}", compiler="g++")
    expected = {
        "in_plain": "plain",
        "in_helper": "shop::helper",
        "in_method": "shop::(anonymous namespace)::Till<int>::open",
        "in_nested": "shop::(anonymous namespace)::Till<int>::Drawer::pull",
        "in_local": "shop::ring(int)::Local::call",
        "in_lambda": "shop::ring(int)::{lambda}::operator()",
        "in_inner_lambda": "shop::ring(int)::{lambda}::operator()::{lambda}::operator()",
    }
    assert {mark: name_at(symctl, program, mark) for mark in expected} == expected
    assert name_at(symctl, program, "in_lambda", "--no-demangle") == "operator()"


FORTRAN = """
module till
contains
  subroutine ring(n)
    call inner_()
  contains
    subroutine inner_()
      n = n * 3
    end subroutine
  end subroutine
end module
subroutine outside(n)
  n = 1
end subroutine
"""
ADA = {
    "shop.ads": 'package Shop is procedure Ring; function "+" (A : Boolean) return Boolean; end;',
    "shop.adb": "package body Shop is procedure Ring is begin null; end;"
    ' function "+" (A : Boolean) return Boolean is begin return A; end; end;',
}
C_NAMES = ["shop__ring", "ring_", "__till_MOD_ring", "camlShop__ring_1", "_D4shop4ringFiZi"]


@pytest.mark.parametrize(
    ("command", "sources", "expected"),
    [
        (
            "gfortran -g -shared -fPIC shop.f90",
            {"shop.f90": FORTRAN},
            {"till::ring", "till::ring::inner_", "outside"},
        ),
        (
            "gnatmake -g -c shop.adb; gcc -shared shop.o",
            ADA,
            {"shop.ring", 'shop."+"'},
        ),
        (
            "gdc -g -shared -fPIC shop.d",
            {"shop.d": "module shop; struct Till { int ring(int n) { return n; } }"},
            {"shop.Till.ring(int)"},
        ),
        (
            "gcc -g -shared shop.c",
            {"shop.c": "".join(f"void {name}(void) {{}}" for name in C_NAMES)},
            set(C_NAMES),
        ),
    ],
    ids=["fortran", "ada", "d", "c"],
)
def test_a_name_is_read_by_the_language_of_its_unit(symctl, command, sources, expected):
    program = build(f"{command} -o program", sources, tools=command.split()[:1]) / "program"
    assert set(functions(symctl.lookup(program, function_addresses(program)))) >= expected


def test_an_ocaml_function_has_its_module(symctl):
    source = {"shop.ml": "let ring n = n * 3"}
    program = (
        build("ocamlopt -g -shared shop.ml -o program", source, tools=["ocamlopt"]) / "program"
    )
    (ring,) = {s.name for s in elf.symbols(program) if "ring_" in s.name and s.kind == "FUNC"}
    assert name_at(symctl, program, ring) == f"Shop.ring_{ring.rpartition('_')[2]}"
