"""What symbol tables alone give. The truth is readelf's listing."""

import random

import pytest

from support import elf
from support.inputs import build, compile_program
from support.process import run


def library(flags=""):
    link = "-shared -fPIC -Wl,--build-id,--version-script=versions.map"
    return compile_program("symbols", flags=f"-O1 -falign-functions=64 {link} {flags}")


def names(answers):
    return [answer.get("symbol", {}).get("name") for answer in answers]


def find(symctl, module, *wanted):
    rows = map(str.split, symctl("find", module, *wanted).lines)
    return [(int(address, 16), int(size)) for address, size, _ in rows]


def test_without_dwarf_the_symbol_names_the_one_frame(symctl):
    helper = elf.symbol(library(), "helper")
    assert symctl.lookup(library(), [helper.address + 1]) == [
        {
            "address": hex(helper.address + 1),
            "status": "ok",
            "symbol": {"name": "helper", "start": hex(helper.address), "size": helper.size},
            "frames": [{"function": "helper"}],
        }
    ]


def test_padding_has_no_symbol_and_the_rest_is_outside(symctl):
    read = elf.symbol(library(), "public_read")
    end = read.address + read.size
    answers = symctl.lookup(library(), [end - 1, end, 0x10000000, 2**64 - 1])
    statuses = [answer["status"] for answer in answers]
    assert statuses == ["ok", "no-symbol", "outside-module", "outside-module"]
    assert [answer["frames"] for answer in answers[1:]] == [[], [], []]


@pytest.mark.parametrize("flags", ["", "-s", "-fuse-ld=gold"])
def test_the_public_alias_is_preferred(symctl, flags):
    address = elf.symbol(
        library(flags), "public_read@@V1" if flags == "-s" else "public_read"
    ).address
    assert names(symctl.lookup(library(flags), [address])) == ["public_read"]


def test_every_alias_can_be_found(symctl):
    read = elf.symbol(library(), "public_read")
    found = find(symctl, library(), "public_read", "__internal_read", "local_read")
    assert found == [(read.address, read.size)] * 3


def test_a_name_finds_each_static_function_that_has_it(symctl):
    helpers = sorted((s.address, s.size) for s in elf.symbols(library()) if s.name == "helper")
    assert len(helpers) == 2
    assert find(symctl, library(), "helper") == helpers


@pytest.mark.parametrize("flags", ["", "-s"])
def test_a_version_picks_one_of_the_symbols_of_a_name(symctl, flags):
    old, new = (elf.symbol(library(flags), name) for name in ("convert@V1", "convert@@V2"))
    assert find(symctl, library(flags), "convert@V1") == [(old.address, old.size)]
    assert find(symctl, library(flags), "convert@V2") == [(new.address, new.size)]
    assert [address for address, _ in find(symctl, library(flags), "convert")] == sorted(
        [old.address, new.address]
    )


@pytest.mark.parametrize("name", ["counters", "zeroed", "greeting"])
def test_data_has_a_symbol_and_no_frames(symctl, name):
    data = elf.symbol(library(), name)
    answers = symctl.lookup(library(), [data.address, data.address + data.size - 1], "--data")
    expected = {"name": name, "start": hex(data.address), "size": data.size}
    assert [(a["symbol"], a["frames"]) for a in answers] == [(expected, [])] * 2
    assert find(symctl, library(), name) == [(data.address, data.size)]


def test_a_thread_local_offset_is_not_an_address(symctl):
    offset = elf.symbol(library(), "per_thread").address
    assert names(symctl.lookup(library(), [offset + 8], "--data")) == [None]


@pytest.mark.parametrize("link", ["-fuse-ld=lld", "-fuse-ld=lld -no-pie", "-fuse-ld=bfd -no-pie"])
def test_file_offsets_go_through_the_load_segments(symctl, link):
    source = {"main.c": "int main(void) { return 0; }"}
    program = compile_program(source, flags=f"-O1 {link}", compiler="clang-22")
    main = elf.symbol(program, "main")
    offset = elf.file_offset(program, main.address)
    assert offset != main.address

    inside, past_the_end = symctl.lookup(program, [offset, program.stat().st_size], "--offset")
    assert inside["symbol"] == {"name": "main", "start": hex(main.address), "size": main.size}
    assert past_the_end["status"] == "outside-module"


@pytest.mark.parametrize("seed", range(3))
def test_each_byte_gets_the_innermost_of_nested_symbols(symctl, seed):
    generator = random.Random(seed)
    size, owners, spans = 20_000, {}, []

    def divide(start, end, depth):
        cuts = sorted(generator.sample(range(start + 1, end), min(12, (end - start - 1) // 2 * 2)))
        for low, high in zip(cuts[::2], cuts[1::2], strict=True):
            name = f"f{len(spans)}"
            spans.append(
                f".type {name}, @function; .set {name}, base + {low}; .size {name}, {high - low}"
            )
            owners.update(dict.fromkeys(range(low, high), name))
            if depth:
                divide(low, high, depth - 1)

    divide(0, size, depth=3)
    generator.shuffle(spans)
    text = f".globl base; .type base, @function; base: .fill {size}; .size base, {size}\n"
    program = compile_program(
        {"nested.s": text + "\n".join(spans) + "\n"}, flags="-nostdlib -e base"
    )

    base = elf.symbol(program, "base").address
    answers = symctl.lookup(program, range(base, base + size))
    assert names(answers) == [owners.get(offset, "base") for offset in range(size)]


def test_every_export_of_the_system_s_libc_is_found(symctl):
    libc = run("gcc", "-print-file-name=libc.so.6").lines[0]
    exports = [s for s in elf.symbols(libc) if s.kind in ("FUNC", "IFUNC", "OBJECT") and s.size]
    assert len(exports) > 2000
    found = set(find(symctl, libc, *(s.name.replace("@@", "@") for s in exports)))
    assert found >= {(s.address, s.size) for s in exports}


AFTER_SIZELESS = r"""
__asm__(".text; .globl sizeless; .type sizeless, @function; sizeless: ret");
static int hidden(void) { return 3; }
int main(void) { return hidden(); }
"""


@pytest.mark.parametrize(
    "thin", ["strip -x whole -o thin", "gcc a.c -Wl,-x -o thin"], ids=["strip", "ld"]
)
def test_a_sizeless_symbol_does_not_reach_over_discarded_statics(symctl, thin):
    built = build(f"gcc a.c -o whole; {thin}", {"a.c": AFTER_SIZELESS})
    places = [elf.symbol(built / "whole", name).address for name in ("sizeless", "hidden")]
    assert names(symctl.lookup(built / "thin", places)) == ["sizeless", None]
    assert names(symctl.lookup(built / "whole", places)) == ["sizeless", "hidden"]


def test_a_tagged_global_is_found_with_any_tag_or_none(symctl):
    script = """
        clang-22 --target=aarch64-linux-gnu -fsanitize=hwaddress -fPIC -c a.c
        ld.lld-22 -shared a.o -o a.so"""
    source = {"a.c": "int stock[8] = {1};"}
    module = build(script, source, tools=["clang-22", "ld.lld-22"]) / "a.so"
    tagged = elf.symbol(module, "stock").address
    plain = tagged % 2**56
    assert plain != tagged
    for flags in ([], ["--rpc"]):
        answers = symctl.lookup(module, [plain, tagged + 4, plain + 2**63 + 31], "--data", *flags)
        assert names(answers) == ["stock"] * 3
