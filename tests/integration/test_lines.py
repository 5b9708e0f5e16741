"""DWARF gives whole inline chains. The truth is the source text, or else llvm-symbolizer."""

import random
import shutil
from pathlib import Path

import pytest

from support import corpus, elf, known, oracle
from support.inputs import build, compile_program
from support.process import run

CLANG = "clang-22"


def containers(flags="-O2 -g", compiler="g++"):
    return compile_program("containers", flags=flags, compiler=compiler)


def every_code_byte(program):
    functions = (symbol for symbol in elf.symbols(program) if symbol.kind == "FUNC")
    return sorted({a for f in functions for a in range(f.address, f.address + f.size)})


@pytest.mark.parametrize("version", [2, 3, 4, 5])
@pytest.mark.parametrize("compiler", ["gcc", CLANG])
def test_chains_have_their_files_lines_columns_and_declarations(symctl, compiler, version):
    program = known.program(f"-gdwarf-{version}", compiler)
    assert known.look_up(symctl, program, known.marks(program)) == known.expected()
    assert known.look_up(symctl, program, known.marks(program), "--rpc") == known.expected()


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [("gcc", "-flto"), (CLANG, "-flto -fuse-ld=lld"), (CLANG, "-flto=thin -fuse-ld=lld")],
)
def test_a_function_inlined_from_another_unit_keeps_its_own_file(symctl, compiler, flags):
    program = known.program(f"-g {flags}", compiler)
    # ThinLTO also keeps a copy that is not inlined.
    out_of_line = known.expected() - known.expected(lto=True)
    assert known.look_up(symctl, program, known.marks(program)) - out_of_line == known.expected(
        lto=True
    )


@pytest.mark.parametrize("version", [4, 5])
@pytest.mark.parametrize("compiler", ["gcc", CLANG])
def test_paths_are_absolute(symctl, compiler, version):
    program = known.program(f"-gdwarf-{version}", compiler)
    answers = symctl.lookup(program, known.marks(program))
    files = {Path(frame["file"]) for answer in answers for frame in answer["frames"]}
    assert files == {program.parent / name for name in ("main.c", "other.c", "steps.h")}


def test_a_cold_part_has_its_own_symbol_and_the_name_of_its_function(symctl):
    program = known.program()
    (address,) = (address for address, mark in known.marks(program).items() if mark == 5)
    (answer,) = symctl.lookup(program, [address])
    assert answer["symbol"]["name"] == "two_parts.cold"
    assert [frame["function"] for frame in answer["frames"]] == ["recover", "two_parts"]


@pytest.mark.parametrize("method", ["zlib", "zstd"])
def test_compressed_sections_are_read(symctl, tmp_path, method):
    packed = tmp_path / "packed"
    run("objcopy", f"--compress-debug-sections={method}", known.program(), packed)
    assert method.upper() in run("readelf", "--section-details", packed).stdout
    assert known.look_up(symctl, packed, known.marks(packed)) == known.expected()


def test_a_return_address_stands_for_the_call_before_it(symctl):
    program = known.program()
    after = {address + 1: mark for address, mark in known.marks(program).items()}
    assert known.look_up(symctl, program, after, "--return-addresses") == known.expected()


def test_line_rows_come_back_exactly_as_the_assembler_was_given_them(symctl):
    """Seeded rows, with values past what libdw and narrow encodings hold."""
    generator = random.Random(7)

    def number(most_bits):
        return generator.getrandbits(generator.randint(1, most_bits))

    rows = [(1 + number(9), 1 + number(30), number(20), number(31)) for _ in range(2000)]
    sizes = [1 + number(9) for _ in rows]
    text = "".join(f'.file {n} "/src/{n}.c"\n' for n in range(1, 513))
    text += ".globl main\n.type main, @function\nmain:\n"
    for (file, line, column, discriminator), size in zip(rows, sizes, strict=True):
        text += f".loc {file} {line} {column} discriminator {discriminator}\n"
        text += f"nop\n.fill {size - 1}, 1, 0x90\n"
    text += '.size main, . - main\n.section .note.GNU-stack, "", @progbits\n'
    program = compile_program({"rows.s": text}, flags="-Wa,--gdwarf-4")

    main = elf.symbol(program, "main")
    answers = symctl.lookup(program, range(main.address, main.address + main.size))
    got = [
        (frame["file"], frame["line"], frame.get("column", 0), frame.get("discriminator", 0))
        for answer in answers
        for frame in answer["frames"]
    ]
    expected = [(f"/src/{file}.c", *rest) for file, *rest in rows]
    assert got == [row for row, size in zip(expected, sizes, strict=True) for _ in range(size)]


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        ("g++", "-O2 -g"),
        ("g++", "-O2 -gdwarf-4 -flto"),
        ("clang++-22", "-O2 -g -fdebug-info-for-profiling"),
    ],
)
def test_every_byte_of_a_cxx_program_agrees_with_llvm_symbolizer(symctl, compiler, flags):
    program = containers(flags, compiler)
    addresses = every_code_byte(program)
    ours = symctl.lookup(program, addresses, "--no-demangle")
    theirs = oracle.llvm_frames(program, addresses)
    assert max(map(len, theirs)) > 8
    assert any("discriminator" in frame for frames in theirs for frame in frames)

    judge = oracle.Judge(elf.symbols(program))
    pairs = zip(ours, theirs, strict=True)
    assert [(kind, a, b) for a, b in pairs if (kind := judge.difference(a, b))][:1] == []
    assert symctl.lookup(program, addresses, "--no-demangle", "--rpc") == ours


@pytest.fixture
def separated():
    script = f"""
        gcc -g {known.FLAGS} main.c other.c -o whole
        objcopy --only-keep-debug whole debug
        strip whole -o stripped"""
    return build(script, "known", tools=["gcc"])


def test_the_daemon_finds_a_debug_file_by_build_id(sandbox, symctl, separated):
    elf.install_debug_file(separated / "debug", sandbox.debug_dir)
    marks = known.marks(separated / "whole")
    assert known.look_up(symctl, separated / "stripped", marks) == known.expected()


def test_a_build_id_is_enough_when_the_daemon_has_the_debug_file(sandbox, symctl, separated):
    elf.install_debug_file(separated / "debug", sandbox.debug_dir)
    marks = known.marks(separated / "whole")
    assert known.look_up(symctl, elf.build_id(separated / "whole"), marks) == known.expected()


def test_the_client_finds_a_debug_file_by_build_id(symctl, separated, tmp_path):
    elf.install_debug_file(separated / "debug", tmp_path)
    marks = known.marks(separated / "whole")
    got = known.look_up(symctl, separated / "stripped", marks, "--debug-dir", tmp_path)
    assert got == known.expected()


def test_a_debug_only_file_works_alone(symctl, separated):
    marks = known.marks(separated / "whole")
    assert known.look_up(symctl, separated / "debug", marks) == known.expected()


def test_a_debug_only_file_gains_file_offsets_from_its_binary(symctl, separated):
    marks = known.marks(separated / "whole")
    symctl.lookup(separated / "debug", marks)
    offsets = {elf.file_offset(separated / "stripped", a): mark for a, mark in marks.items()}
    assert known.look_up(symctl, separated / "stripped", offsets, "--offset") == known.expected()


def test_a_stripped_copy_does_not_hide_what_the_whole_file_gave(symctl, separated):
    marks = known.marks(separated / "whole")
    symctl.lookup(separated / "whole", marks)
    assert known.look_up(symctl, separated / "stripped", marks) == known.expected()


def test_the_whole_file_improves_on_a_stripped_copy(symctl, separated):
    marks = known.marks(separated / "whole")
    assert not any(
        oracle.has_line(a["frames"]) for a in symctl.lookup(separated / "stripped", marks)
    )
    assert known.look_up(symctl, separated / "whole", marks) == known.expected()


def test_parts_have_the_same_bytes_whatever_the_thread_count(sandbox):
    """The program has many units, which share their inline functions."""
    script = """
        g++ -O2 -g -c containers.cc
        for i in $(seq 24); do objcopy --prefix-symbols="u$i" containers.o "$i.o"; done
        g++ ?.o ??.o containers.o -Wl,--unresolved-symbols=ignore-all -no-pie -o program"""
    program = build(script, "containers", tools=["g++"]) / "program"
    addresses = corpus.sample_addresses(elf.symbols(program), 10, seed=1)
    caches = []
    for threads in (1, 2, 7):
        daemon = sandbox.start_daemon("--threads", threads)
        sandbox.symctl.lookup(program, addresses)
        sandbox.symctl("info", program)
        daemon.stop()
        kinds = ("symbols", "lines", "unwind", "demangled-lines")
        caches.append([sandbox.part(elf.build_id(program), kind).read_bytes() for kind in kinds])
        shutil.rmtree(sandbox.cache_dir)
    assert caches[0] == caches[1] == caches[2]
