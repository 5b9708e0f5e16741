"""The unwinding requests, from a client that knows only symd.proto."""

import errno
from pathlib import Path

import pytest

from support import elf
from support.stacks import RSP, TAIL, chain_program, take_sample, waiting
from support.wire import RefusedError, answers, pb

R12 = 12
ANONYMOUS = 0xFFFFFFFF
OFFSET, RETURN = pb.ADDRESS_FLAG_FILE_OFFSET, pb.ADDRESS_FLAG_RETURN_ADDRESS


def sample_of(route):
    with waiting(chain_program(), "wait", route) as child:
        return take_sample(child.pid)


def columns(pc, registers):
    known = sum(1 << number for number in registers)
    return {"pcs": [pc], "known": [known], "values": [registers[n] for n in sorted(registers)]}


def function_at(program, file_offset):
    """By binutils' symbol table."""
    start = elf.file_offset(program, elf.symbol(program, "main").address)
    address = file_offset - start + elf.symbol(program, "main").address
    return next(s.name for s in elf.symbols(program) if 0 <= address - s.address < s.size)


def test_steps_alone_walk_a_stopped_program_to_its_start(wire):
    program, sample = chain_program(), sample_of("libc")
    stacks = {"addresses": [sample.registers[RSP]], "contents": [sample.stack]}
    pc, registers, is_return = sample.pc, sample.registers, False
    r12_in = {}
    while True:
        region = next(region for region in sample.code if region.start <= pc < region.end)
        offset = pc - region.start + region.offset
        if region.path == str(program):
            r12_in[function_at(program, offset - is_return)] = registers[R12]

        batch = {
            "build_ids": [wire.load(Path(region.path))],
            "addresses": [offset],
            "flags": bytes([OFFSET | RETURN * is_return]),
        }
        request = {"batch": batch, "registers": columns(pc, registers), "stacks": stacks}
        reply = wire.call(unwind_steps=request).unwind_steps
        if reply.stops[0] != pb.STOP_NONE:
            break
        known = [number for number in range(64) if reply.callers.known[0] >> number & 1]
        assert known == [3, 6, 7, 12, 13, 14, 15]
        pc, registers = reply.callers.pcs[0], dict(zip(known, reply.callers.values, strict=True))
        is_return = reply.found_by[0] == pb.FOUND_BY_CFI

    assert reply.stops[0] == pb.STOP_END_OF_STACK
    assert list(r12_in) == ["leaf", "compare", "through_libc", *TAIL]
    assert (r12_in["inner"], r12_in["outer"]) == (0x1111, 0x2222)


def test_a_step_without_a_caller_says_why(wire):
    program = chain_program()
    leaf = elf.symbol(program, "leaf").address
    request = {
        "batch": {
            "build_ids": [wire.load(program), b"unknown"],
            "addresses": [leaf, leaf, 0, 1 << 40, leaf],
            "modules": [0, 0, 0, 0, 1],
        },
        "registers": {"pcs": [1] * 5, "known": [1 << RSP, 0, 0, 0, 0], "values": [0x7000]},
        "stacks": {"addresses": [0x7000] * 5, "contents": [b"short"] * 5},
    }
    reply = wire.call(unwind_steps=request).unwind_steps
    assert list(zip(reply.statuses, reply.stops, strict=True)) == [
        (pb.STATUS_OK, pb.STOP_STACK_TRUNCATED),
        (pb.STATUS_OK, pb.STOP_MISSING_REGISTER),
        (pb.STATUS_OK, pb.STOP_NO_RULE),
        (pb.STATUS_OUTSIDE_MODULE, pb.STOP_NO_MODULE),
        (pb.STATUS_UNKNOWN_MODULE, pb.STOP_NO_MODULE),
    ]
    assert list(reply.callers.known) == [0] * 5


def test_rules_come_once_each_with_their_ranges(wire):
    program = chain_program()
    switch = elf.symbol(program, "call_on_stack").address
    addresses = [switch + 4, switch + 1, switch + 5, 0]
    batch = {"build_ids": [wire.load(program)], "addresses": addresses}
    reply = wire.call(unwind_rules={"batch": batch}).unwind_rules

    assert (list(reply.rules), set(reply.statuses)) == ([1, 2, 1, 0], {pb.STATUS_OK})
    assert (reply.starts[1], reply.ends[1], reply.starts[0]) == (switch + 1, switch + 4, switch + 4)
    items = list(zip(reply.columns, reply.recoveries, reply.operands, strict=True))
    assert items[reply.cfa_items[1]] == (3, pb.RECOVERY_OFFSET, 16)
    assert items[reply.first_items[1] :][: reply.item_counts[1]] == [
        (3, pb.RECOVERY_AT_OFFSET, -16),
        (16, pb.RECOVERY_AT_OFFSET, -8),
    ]
    assert (reply.return_columns[1], reply.machines[1]) == (16, 62)


def stacks_request(wire, samples, sizes):
    """Each sample is in a space of its own, and has that many of its stack bytes."""
    code = [region for sample in samples for region in sample.code]
    paths = sorted({region.path for region in code if region.path.startswith("/")})
    return {
        "spaces": {
            "build_ids": [wire.load(Path(path)) for path in paths],
            "machines": [62] * len(samples),
            "mapping_counts": [len(sample.code) for sample in samples],
            "starts": [region.start for region in code],
            "ends": [region.end for region in code],
            "file_offsets": [region.offset for region in code],
            "modules": [paths.index(r.path) if r.path in paths else ANONYMOUS for r in code],
        },
        "sample_spaces": range(len(samples)),
        "registers": {
            "pcs": [sample.pc for sample in samples],
            "known": [0xFFFF] * len(samples),
            "values": [value for sample in samples for value in sample.registers.values()],
        },
        "stacks": {
            "addresses": [sample.registers[RSP] for sample in samples],
            "contents": [s.stack[:size] for s, size in zip(samples, sizes, strict=True)],
        },
    }


def test_whole_stacks_of_several_processes_come_symbolized(wire):
    samples = [sample_of("libc"), sample_of("jit"), sample_of("deep"), sample_of("libc")]
    request = stacks_request(wire, samples, [None, None, None, 128])
    options = {"symbolize": True, "no_lines": True, "frame_limit": 100}
    reply = wire.call(unwind_stacks=request | options).unwind_stacks

    code = [region for sample in samples for region in sample.code]
    frames = iter(zip(reply.mappings, answers(reply.pcs, reply.symbols), strict=True))
    chains = []
    for count in reply.frame_counts:
        named = [(code[m].path, row) for m, row in (next(frames) for _ in range(count))]
        chains.append(
            [
                row.get("symbol", {}).get("name", row["status"])
                for path, row in named
                if "libc" not in path
            ]
        )

    assert chains[0] == ["leaf", "compare", "through_libc", *TAIL]
    assert chains[1] == ["leaf", "unknown-module", "through_jit", *TAIL]
    assert chains[2] == ["leaf", *["recurse"] * 98]
    assert chains[3] == ["leaf", "compare"]
    ends = [pb.STOP_END_OF_STACK] * 2 + [pb.STOP_FRAME_LIMIT, pb.STOP_STACK_TRUNCATED]
    assert list(reply.stops) == ends
    assert reply.found_by.count(pb.FOUND_BY_FRAME_POINTER) == 1


def test_a_stack_that_is_cut_anywhere_is_a_prefix_and_never_complete(wire):
    sample = sample_of("libc")
    sizes = [None, *range(0, 1200, 4)]
    request = stacks_request(wire, [sample] * len(sizes), sizes)
    reply = wire.call(unwind_stacks=request).unwind_stacks

    pcs = iter(reply.pcs)
    whole, *cut = [[next(pcs) for _ in range(count)] for count in reply.frame_counts]
    assert len({len(chain) for chain in cut}) > 8
    for chain, stop in zip(cut, reply.stops[1:], strict=True):
        assert chain == whole[: len(chain)]
        assert stop == (pb.STOP_END_OF_STACK if chain == whole else pb.STOP_STACK_TRUNCATED)


def test_long_and_short_requests_in_a_row_each_get_their_own_stacks(wire):
    """The long ones are read where they arrived, with the next request right behind them."""
    samples = [sample_of("libc"), sample_of("jit")]
    alone = [wire.call(unwind_stacks=stacks_request(wire, [s], [4096])) for s in samples]
    plan = [(i % 2, count) for i, count in enumerate([40, 1, 1, 100, 30, 30, 1, 9])]
    requests = [stacks_request(wire, [samples[i]] * n, [4096] * n) for i, n in plan]

    ids = [wire.send(unwind_stacks=request) for request in requests]
    replies = {reply.id: reply for reply in (wire.receive() for _ in ids)}
    for request_id, (i, count) in zip(ids, plan, strict=True):
        assert list(replies[request_id].unwind_stacks.pcs) == [*alone[i].unwind_stacks.pcs] * count


ONE = {
    "registers": {"pcs": [1], "known": [0]},
    "stacks": {"addresses": [0], "contents": [b""]},
}
EMPTY_SPACE = {"machines": [62], "mapping_counts": [0]}
TWO_MAPPINGS = {
    "machines": [62],
    "mapping_counts": [2],
    "starts": [0, 16],
    "ends": [16, 32],
    "file_offsets": [0, 0],
    "modules": [ANONYMOUS] * 2,
}


@pytest.mark.parametrize(
    ("change", "code", "words"),
    [
        ({"spaces": {}}, errno.EINVAL, "there are 0 spaces"),
        ({"spaces": EMPTY_SPACE | {"machines": [21]}}, errno.EINVAL, "machine 21"),
        ({"spaces": EMPTY_SPACE | {"mapping_counts": [1]}}, errno.EINVAL, "column of mappings"),
        ({"spaces": TWO_MAPPINGS | {"starts": [0, 8]}}, errno.EINVAL, "overlaps"),
        ({"spaces": TWO_MAPPINGS | {"modules": [0, 0]}}, errno.EINVAL, "0 build ids"),
        ({"sample_spaces": [0, 0]}, errno.EINVAL, "2 entries for 1 samples"),
        ({"registers": {"pcs": [1], "known": [3], "values": [1]}}, errno.EINVAL, "`registers`"),
        ({"registers": {"pcs": [1], "known": [1 << 50], "values": [1]}}, errno.EINVAL, "below"),
        ({"stacks": {"addresses": [0]}}, errno.EINVAL, "`stacks`"),
        ({"frame_limit": 1 << 21}, errno.E2BIG, "frame limit"),
    ],
)
def test_a_malformed_request_is_refused_with_its_cause(wire, change, code, words):
    request = {"spaces": TWO_MAPPINGS, **ONE}
    with pytest.raises(RefusedError, match=words) as refusal:
        wire.call(unwind_stacks=request | change)
    assert refusal.value.code == code
    assert list(wire.call(unwind_stacks=request).unwind_stacks.stops) == [pb.STOP_NO_RULE]


def test_empty_requests_get_empty_replies(wire):
    assert not wire.call(unwind_rules={}).unwind_rules.statuses
    assert not wire.call(unwind_steps={}).unwind_steps.stops
    assert not wire.call(unwind_stacks={"symbolize": True}).unwind_stacks.stops
    with pytest.raises(RefusedError, match="must have 0 pcs"):
        wire.call(unwind_steps=ONE)
