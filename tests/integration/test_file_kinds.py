"""ELF files that are ordinary for someone, though not what `gcc -g` makes on x86-64."""

import ctypes
import re
import struct
from pathlib import Path

import pytest

from support import corpus, elf, known, oracle
from support.inputs import build, compile_program
from support.process import need, run

CLANG = "clang-22"


def names(answers):
    return [answer.get("symbol", {}).get("name") for answer in answers]


def is_right(symctl, program):
    return known.look_up(symctl, program, known.marks(program)) == known.expected()


@pytest.mark.parametrize("hex_id", ["a7b8c9d0", "0123456789abcdef", "5c" * 32, "e1" * 200])
def test_a_build_id_of_any_length_names_its_module(symctl, hex_id):
    program = known.program(f"-g -Wl,--build-id=0x{hex_id}")
    assert is_right(symctl, program)
    assert known.look_up(symctl, f"0x{hex_id}", known.marks(program)) == known.expected()


def test_a_build_id_note_without_its_padding_does_not_name_its_module(symctl):
    """The first release stored such a file's parts under its hash, so that must stay its id."""
    flags = "-nostdlib -emain -fuse-ld=bfd -Wl,--build-id=0xa7b8c9"
    program = compile_program({"main.c": "int main(void) { return 0; }"}, flags=flags)
    assert re.search(r"build-id +NOTE +\w+ \w+ 000013 ", run("readelf", "-SW", program).stdout)
    assert len(symctl.json("info", program)["build_id"]) == 32


def test_files_without_a_build_id_are_told_apart(symctl, tmp_path):
    file = tmp_path / "program"
    for name in ("first", "other"):
        program = known.program(f"-g -Wl,--build-id=none -Ddeep={name}")
        file.write_bytes(program.read_bytes())
        assert names(symctl.lookup(file, [elf.symbol(program, name).address])) == [name]


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        ("gcc", "-g -gdwarf64"),
        ("gcc", "-gdwarf-4 -gdwarf64"),
        (CLANG, "-g -gdwarf64"),
        (CLANG, "-g -gdwarf64 -gsplit-dwarf"),
        ("gcc", "-g -gz=zlib-gnu"),
        ("gcc", "-g -fdebug-types-section"),
        ("gcc", "-g -ffunction-sections -Wl,--emit-relocs"),
        (CLANG, "-g -gsplit-dwarf -fsplit-dwarf-inlining"),
        (CLANG, "-g -fbasic-block-sections=all"),
    ],
)
def test_a_variety_of_dwarf_gives_the_known_answers(symctl, compiler, flags):
    assert is_right(symctl, known.program(flags, compiler))


@pytest.mark.parametrize("compiler", ["gcc", CLANG])
def test_minimal_debug_information_gives_names_and_lines(symctl, compiler):
    """clang's -g1 describes only the functions that something was inlined into."""

    def without_declarations(answers):
        return {(mark, tuple(frame[:4] for frame in frames)) for mark, frames in answers}

    program = known.program("-g1", compiler)
    got = known.look_up(symctl, program, known.marks(program))
    assert without_declarations(got) == without_declarations(known.expected())


def test_clang_s_minimal_debug_information_takes_cxx_names_from_the_symbols(symctl):
    program = compile_program("containers", flags="-O2 -g1", compiler="clang++-22")
    address = elf.symbol(program, "_ZN4shop6LedgerIiE7largestEi").address
    (answer,) = symctl.lookup(program, [address])
    assert answer["frames"][-1]["function"] == "shop::Ledger<int>::largest(int)"
    assert oracle.has_line(answer["frames"])


@pytest.mark.parametrize("style", ["gnu", "sysv"])
def test_without_section_headers_the_dynamic_segment_gives_the_symbols(symctl, style):
    script = f"""
        gcc -O1 -shared -fPIC -Wl,--version-script=versions.map,--hash-style={style} *.c -o whole
        llvm-objcopy-22 --strip-sections whole bare"""
    folder = build(script, "symbols", tools=["gcc", "llvm-objcopy-22"])
    assert elf.sections(folder / "bare") == {}
    exports = [elf.symbol(folder / "whole", n) for n in ("public_read", "convert_new", "helper")]
    answers = symctl.lookup(folder / "bare", [symbol.address for symbol in exports])
    assert names(answers) == ["public_read", "convert", None]


@pytest.mark.parametrize("file", ["many.o", "many.so"])
def test_more_sections_than_fit_the_elf_header(symctl, file):
    script = r"""
        seq 66000 | awk '{ print ".section code" $1 ", \"ax\"; .type f" $1 ", @function"
            print "f" $1 ": nop; ret; .size f" $1 ", 2" }' | as -o many.o
        ld.lld-22 -shared many.o -o many.so"""
    module = build(script, tools=["as", "ld.lld-22"]) / file
    wanted = ["f1", "f65279", "f65280", "f65521", "f65535", "f66000"]
    assert names(symctl.json_lines("lookup", module, *(f"{n}+0x1" for n in wanted))) == wanted


def test_a_file_without_program_headers_as_a_jit_writes_it(symctl, tmp_path):
    """LLVM's JITs hand debuggers an object whose sections have their final addresses."""
    source = {"jit.c": "int first(void) { return 1; }\nint second(int n)\n{\n return n * 3;\n}\n"}
    built = build("gcc -O1 -g -c jit.c", source, tools=["gcc"]) / "jit.o"
    base, data = 0x7F1234560000, bytearray(built.read_bytes())
    (headers,) = struct.unpack_from("<Q", data, 0x28)  # e_shoff
    struct.pack_into("<Q", data, headers + 64 * elf.sections(built)[".text"].index + 16, base)
    (tmp_path / "jit").write_bytes(data)

    (answer,) = symctl.lookup(tmp_path / "jit", [base + elf.symbol(built, "second").address])
    assert [(frame.function, frame.line) for frame in known.chain(answer)] == [("second", 4)]


def test_an_executable_without_program_headers_as_perf_inject_writes_it(symctl, tmp_path):
    data = bytearray(known.program().read_bytes())
    struct.pack_into("<Q", data, 0x20, 0)  # e_phoff
    struct.pack_into("<H", data, 0x38, 0)  # e_phnum
    (tmp_path / "jitted.so").write_bytes(data)
    assert is_right(symctl, tmp_path / "jitted.so")


def test_the_vdso_has_its_names(symctl, tmp_path):
    mapping = re.search(
        r"^(\w+)-(\w+) .*\[vdso\]", Path("/proc/self/maps").read_text(), re.MULTILINE
    )
    start, end = (int(address, 16) for address in mapping.groups())
    vdso = tmp_path / "vdso"
    vdso.write_bytes(ctypes.string_at(start, end - start))
    (function,) = (s for s in elf.symbols(vdso) if s.name.startswith("__vdso_clock_gettime@"))
    assert names(symctl.lookup(vdso, [function.address]))[0].endswith("clock_gettime")


@pytest.mark.parametrize(
    ("triple", "flags"),
    [
        ("x86_64-linux-gnu", ""),
        ("x86_64-linux-gnu", "-Wl,-z,now"),
        ("x86_64-linux-gnu", "-fcf-protection -Wl,-z,ibtplt"),
        ("x86_64-linux-gnu", "-fuse-ld=gold"),
        ("x86_64-linux-gnu", "-fuse-ld=lld -B/usr/lib/llvm-22/bin"),
        ("i686-linux-gnu", ""),
        ("aarch64-linux-gnu", ""),
        ("aarch64-linux-gnu", "-mbranch-protection=standard -Wl,-z,pac-plt"),
        ("riscv64-linux-gnu", ""),
    ],
)
def test_plt_stubs_are_named_as_objdump_names_them(symctl, triple, flags):
    text = "int one(void), two(void), three(void);\nint f(void) { return one() + two() + three(); }"
    flags = f"-O1 -fPIC -shared -nostdlib {flags}"
    library = compile_program({"calls.c": text}, flags=flags, compiler=f"{triple}-gcc")
    listing = run(f"{triple}-objdump", "-d", library).stdout
    stubs = {int(a, 16): n for a, n in re.findall(r"^(\w+) <(\w+@plt)>:", listing, re.MULTILINE)}
    assert len(stubs) == 3
    for offset in (0, 4):
        assert names(symctl.lookup(library, [a + offset for a in stubs])) == list(stubs.values())


@pytest.mark.parametrize("arch", ["aarch64", "thumbv7", "armv7", "riscv64", "armebv7", "powerpc"])
def test_every_byte_of_a_function_has_its_name_and_no_mapping_symbol(symctl, arch):
    program = known.program(f"--target={arch}-linux-gnu -fuse-ld=lld", CLANG)
    functions = [symbol for symbol in elf.symbols(program) if symbol.kind == "FUNC"]
    assert len(functions) > 5
    owners = {f.address + i: f.name for f in functions for i in range(f.size)}
    assert names(symctl.lookup(program, owners)) == list(owners.values())


def test_powerpc64_descriptors_lead_to_their_code(symctl):
    program = known.program("", "powerpc64-linux-gnu-gcc")
    assert ".opd" in elf.sections(program)
    got = known.look_up(symctl, program, known.marks(program))
    assert known.physical(got) == known.physical(known.expected())


def marks_by_section(module):
    """An object's markers, from the relocations of .marks: each section's offsets and numbers."""
    data, sections = module.read_bytes(), elf.sections(module)
    listing = run("objdump", "--reloc", "--section=.marks", module).stdout
    marks = {}
    for at, name, addend in re.findall(
        r"^(\w{16}) +R_\w+ +([\w.]+)(?:\+(\w+))?", listing, re.MULTILINE
    ):
        (number,) = struct.unpack_from("<I", data, sections[".marks"].offset + int(at, 16) - 4)
        marks.setdefault(name, {})[int(addend or "0", 16)] = number
    return marks


@pytest.mark.parametrize("file", ["module.ko", "module.ko.xz", "module.ko.zst"])
@pytest.mark.parametrize("compiler", ["gcc -gdwarf-4", "gcc -g -gz", f"{CLANG} -g"])
def test_a_relocatable_file_is_addressed_by_section(symctl, compiler, file):
    script = f"""
        {compiler} -O2 -ffunction-sections -c main.c other.c
        ld -r --build-id main.o other.o -o module.ko
        xz --check=crc32 --keep module.ko; zstd --quiet module.ko"""
    folder = build(script, "known", tools=["gcc", CLANG, "xz", "zstd"])
    got = set()
    for section, marks in marks_by_section(folder / "module.ko").items():
        got |= known.look_up(symctl, folder / file, marks, "--section", section)
    assert got == known.expected()


def assert_agrees_with_llvm_once_linked(symctl, module, tmp_path, count):
    symbols, places, addresses = oracle.link_and_sample(module, tmp_path / "linked", count)
    ours = symctl.json_lines("lookup", "--no-demangle", module, stdin="\n".join(places))
    theirs = oracle.llvm_frames(tmp_path / "linked", addresses)
    assert max(map(len, theirs)) >= 3
    judge = oracle.Judge(symbols)
    pairs = zip(ours, theirs, strict=True)
    assert [(kind, a, b) for a, b in pairs if (kind := judge.difference(a, b))][:1] == []


@pytest.mark.parametrize(
    "arch", ["i686", "aarch64", "armv7", "thumbv7", "riscv64", "powerpc64le", "powerpc"]
)
def test_an_object_of_another_architecture_is_relocated(symctl, tmp_path, arch):
    script = f"{CLANG} --target={arch}-linux-gnu -O2 -g -c main.c"
    module = build(script, "known", tools=[CLANG]) / "main.o"
    assert_agrees_with_llvm_once_linked(symctl, module, tmp_path, 500)


@pytest.mark.parametrize("arch", ["x86_64", "i686", "thumbv7", "riscv64"])
def test_compact_relocations_give_the_answers_of_ordinary_ones(symctl, arch):
    script = f"""
        {CLANG} --target={arch}-linux-gnu -O2 -g -c main.c -o plain.o
        {CLANG} --target={arch}-linux-gnu -O2 -g -c main.c -Wa,--crel,--allow-experimental-crel
        grep -q crel.debug_info main.o"""
    folder = build(script, "known", tools=[CLANG])
    addresses = range(elf.sections(folder / "plain.o")[".text"].size)
    compact, plain = (
        [answer["frames"] for answer in symctl.lookup(folder / name, addresses)]
        for name in ("main.o", "plain.o")
    )
    assert compact == plain
    assert max(map(len, plain)) >= 3


def test_a_module_of_debian_s_kernel_agrees_with_llvm_symbolizer(symctl, tmp_path):
    (modules,) = need(str(corpus.DEBUG_DIR / "lib/modules"))
    module = max(modules.glob("*/kernel/net/vmw_vsock/vsock.ko"))
    assert_agrees_with_llvm_once_linked(symctl, module, tmp_path, 3000)

    (answer,) = symctl.lookup(module, [0], "--section", ".init.text")
    assert known.chain(answer)[-1][:2] == ("vsock_init", "af_vsock.c")
