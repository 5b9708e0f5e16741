"""The requests that list a module's symbols, rows and segments."""

import errno

import pytest

from support import elf
from support.autofdo import parse_profile, samples_text
from support.inputs import build, compile_program
from support.oracle import llvm_frames
from support.paths import FIXTURES
from support.wire import RefusedError, pb, string_at

ALL = {"starts": [0], "ends": [2**64 - 1]}


@pytest.fixture
def program():
    return compile_program(FIXTURES / "autofdo/clones.c")


def test_all_functions_and_the_aliases_at_an_address_are_those_of_readelf(wire, program):
    functions = {(s.address, s.name) for s in elf.symbols(program) if s.kind == "FUNC"}
    entry = elf.symbol(program, "original").address
    ranges = {"starts": [0, entry, entry + 1, 9], "ends": [2**64 - 1, entry + 1, entry + 2, 1]}
    ranges["build_id"] = wire.load(program)
    reply = wire.call(list_symbols={"ranges": ranges}).list_symbols

    listed = [[], [], [], []]
    columns = (reply.range_indexes, reply.addresses, reply.names, reply.flags)
    for index, address, name, flags in zip(*columns, strict=True):
        if flags & pb.SYMBOL_FLAG_FUNCTION and "@plt" not in string_at(reply.strings, name):
            listed[index].append((address, string_at(reply.strings, name)))
    assert reply.finished_count == 4
    assert set(listed[0]) == functions
    assert sorted(listed[1]) == [(entry, "nickname"), (entry, "original")]
    assert listed[2:] == [[], []]


def test_rows_tile_a_function_and_each_has_one_answer(wire, program):
    main = elf.symbol(program, "main")
    start, end = main.address + 1, main.address + main.size - 1
    ranges = {"build_id": wire.load(program), "starts": [start], "ends": [end]}
    reply = wire.call(list_rows={"ranges": ranges}).list_rows

    assert [*reply.starts, end] == [start, *reply.ends]
    assert set(reply.compilers) == {pb.COMPILER_GCC}
    frames = dict(zip(range(start, end), llvm_frames(program, range(start, end)), strict=True))
    changes = [
        address for address in range(start + 1, end) if frames[address] != frames[address - 1]
    ]
    assert list(reply.starts[1:]) == changes


def test_segments_are_those_of_readelf(wire, program):
    segments = wire.call(list_segments={"build_id": wire.load(program)}).list_segments.segments
    listed = [
        elf.Segment(s.file_offset, s.address, s.file_size, bool(s.flags & 1)) for s in segments
    ]
    assert listed == elf.load_segments(program)


def test_a_long_listing_comes_in_pages_that_keep_aliases_together(wire):
    script = """seq 50000 | awk '{ print "a" $1 ": b" $1 ": c" $1 ": nop" }' | as -o many.o"""
    ranges = {"build_id": wire.load(build(script, tools=["as"]) / "many.o"), **ALL}
    first = wire.call(list_symbols={"ranges": ranges}).list_symbols
    ranges["starts"] = [first.resume_address]
    second = wire.call(list_symbols={"ranges": ranges}).list_symbols
    assert (first.finished_count, second.finished_count) == (0, 1)
    assert (len(first.names), len(second.names)) == (131073, 150000 - 131073)


def test_the_library_joins_the_pages_of_a_function_with_many_rows(symctl):
    loop = r".rept 70000\n.loc 1 2\nnop\n.loc 1 3\nnop\n.endr\n.loc 1 9\nnop"
    source = f'void f(void) {{ __asm__("{loop}"); }}\n'
    binary = compile_program({"f.c": source}, flags="-O2 -g -shared -fcf-protection=none")
    start = elf.symbol(binary, "f").address
    argv = ("autofdo", "create", "--rpc", "--sum", "--binary", binary, "--ranges", "-")
    profile = parse_profile(symctl(*argv, stdin=samples_text({(start, start + 140000): 1})).stdout)
    assert [profile.body("f")[line] for line in "128"] == [70000, 70000, 1]


@pytest.mark.parametrize("request_name", ["list_symbols", "list_rows"])
def test_ranges_are_checked_and_an_unknown_module_has_a_status(wire, request_name):
    for body in {}, {"ranges": {"build_id": b"abcd", "starts": [1]}}:
        with pytest.raises(RefusedError) as refusal:
            wire.call(**{request_name: body})
        assert refusal.value.code == errno.EINVAL
    reply = wire.call(**{request_name: {"ranges": {"build_id": b"abcd", **ALL}}})
    assert reply.modules[0].status == pb.STATUS_UNKNOWN_MODULE
