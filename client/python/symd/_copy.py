"""Copies records to and from libsymd's structs.

Answers come by the thousand, so they are read a column at a time, in loops that run in C.
"""

import struct
from array import array
from collections.abc import Iterable, Iterator
from ctypes import POINTER, c_char, c_void_p, cast, pointer, sizeof
from functools import cache, lru_cache
from itertools import accumulate, pairwise, repeat, takewhile
from typing import Any

from symd import _native as c
from symd import _records as records

_ADDRESS = struct.Struct("PQI0Q")


@lru_cache(maxsize=1 << 16)
def text(data: bytes | None) -> str | None:
    """Profiles repeat their names, which so are decoded and stored once."""
    return None if data is None else data.decode("utf-8", "surrogateescape")


@cache
def _status(number: int) -> str:
    return str(c.library().symd_status_name(number), "ascii")


@cache
def _found_by(number: int) -> str:
    return str(c.library().symd_found_by_name(number), "ascii")


@cache
def _stop(number: int) -> str:
    return str(c.library().symd_stop_name(number), "ascii")


def c_addresses(module: int, addresses: "array[int]", flags: int) -> bytes:
    return b"".join(map(_ADDRESS.pack, repeat(module), addresses, repeat(flags)))


def c_sample(sample: records.Sample) -> Any:
    """It lacks its space, and keeps alive what it points to."""
    registers = c.Registers(pc=c.fitting(sample.registers.pc, 64))
    for column, value in sample.registers.values.items():
        if not 0 <= column < c.MAX_REGISTERS:
            raise ValueError(f"there is no register {column}")
        registers.values[column] = c.fitting(value, 64)
        registers.known |= 1 << column
    copy = bytes(memoryview(sample.stack))
    memory = c.Memory(c.fitting(sample.stack_addr, 64), copy, len(copy))
    return c.Sample(registers=pointer(registers), memory=memory)


def _columns(layout: Any, start: Any, count: int) -> Iterator[Any]:
    """For each field, a list of its values in an array of structs."""
    for name, kind in layout._fields_:
        first, step = getattr(layout, name).offset // sizeof(kind), sizeof(layout) // sizeof(kind)
        # ctypes reads one item for an empty slice with a step.
        yield cast(start, POINTER(kind))[first : first + count * step : step] if count else []


def _rows(record: Any, *columns: Iterable[Any]) -> Iterator[Any]:
    """As the record's own constructor would give, which is Python and takes twice as long."""
    return map(tuple.__new__, repeat(record), zip(*columns, strict=True))


def _frames(places: list[int], counts: list[int]) -> list[tuple[records.Frame, ...]]:
    memory: Any = cast(c_void_p(0), POINTER(c_char))
    size = sizeof(c.Frame)
    joined = b"".join([memory[at : at + n * size] for at, n in zip(places, counts, strict=True)])
    functions, files, *numbers = _columns(c.Frame, joined, len(joined) // size)
    frames = tuple(_rows(records.Frame, map(text, functions), map(text, files), *numbers))
    return [frames[first:end] for first, end in pairwise(accumulate(counts, initial=0))]


def answers(start: Any, count: int) -> list[records.Answer]:
    places, counts, statuses, names, starts, sizes, reasons = _columns(c.Answer, start, count)
    columns = map(_status, statuses), map(text, names), starts, sizes, map(text, reasons)
    return list(_rows(records.Answer, _frames(places, counts), *columns))


def _register_rule(rule: Any, own: Any) -> records.RegisterRule:
    size = own.expression_size
    expression = rule.expressions[own.operand : own.operand + size] if size else b""
    return records.RegisterRule(own.column, own.recovery, own.operand, expression)


def _rule(rule: Any) -> records.Rule:
    return records.Rule(
        _register_rule(rule, rule.cfa),
        tuple(_register_rule(rule, own) for own in rule.registers[: rule.register_count]),
        rule.return_column,
        records.RuleFlag(rule.flags),
        rule.source,
        rule.machine,
    )


def rule_answers(start: c_void_p, count: int) -> list[records.RuleAnswer]:
    return [
        records.RuleAnswer(
            _rule(a.rule[0]) if a.rule else None, a.start, a.end, _status(a.status), text(a.reason)
        )
        for a in cast(start, POINTER(c.RuleAnswer))[:count]
    ]


def _stack_frame(frame: Any, answer: records.Answer) -> records.StackFrame:
    path = text(frame.mapping[0].path) if frame.mapping else None
    is_return_address = bool(frame.flags & c.RETURN_ADDRESS)
    return records.StackFrame(frame.pc, _found_by(frame.found_by), is_return_address, path, answer)


def _stack(stack: Any) -> records.Stack:
    count = stack.frame_count
    frames = map(_stack_frame, stack.frames[:count], answers(stack.answers, count))
    return records.Stack(tuple(frames), _stop(stack.stop))


def stacks(start: c_void_p, count: int) -> list[records.Stack]:
    return [_stack(stack) for stack in cast(start, POINTER(c.Stack))[:count]]


def snapshot(taken: Any, unwound: list[records.Stack]) -> records.Snapshot:
    return records.Snapshot(
        taken.pid,
        text(taken.command),
        taken.signal,
        taken.fault_addr if taken.has_fault_addr else None,
        bool(taken.truncated),
        tuple(text(line) or "" for line in takewhile(lambda w: w is not None, taken.warnings)),
        tuple(
            records.Thread(thread.tid, text(thread.name), bool(thread.crashed), stack)
            for thread, stack in zip(taken.threads[: taken.thread_count], unwound, strict=True)
        ),
        tuple(
            records.LoadedModule(
                text(m.path), m.build_id[: m.build_id_size], m.start, m.end, text(m.problem)
            )
            for m in taken.modules[: taken.module_count]
        ),
    )
