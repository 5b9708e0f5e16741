"""Copies records to and from libsymd's structs."""

from array import array
from ctypes import POINTER, c_void_p, cast, pointer, sizeof
from functools import cache
from itertools import takewhile
from typing import Any

from symd import _native as c
from symd import _records as records
from symd._answers import Answers, status_name


def text(data: bytes | None) -> str | None:
    return None if data is None else data.decode("utf-8", "surrogateescape")


@cache
def _found_by(number: int) -> str:
    return str(c.library().symd_found_by_name(number), "ascii")


@cache
def _stop(number: int) -> str:
    return str(c.library().symd_stop_name(number), "ascii")


def c_addresses(module: int, addresses: "array[int]", flags: int) -> bytes:
    """Each address goes in as two halves, since a 32-bit host does not align it."""
    batch = array("I", bytes(c.Address(module, 0, flags))) * len(addresses)
    halves = array("I", addresses.tobytes())
    for half in 0, 1:
        batch[c.Address.address.offset // 4 + half :: sizeof(c.Address) // 4] = halves[half::2]
    return batch.tobytes()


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
            _rule(a.rule[0]) if a.rule else None,
            a.start,
            a.end,
            status_name(a.status),
            text(a.reason),
        )
        for a in cast(start, POINTER(c.RuleAnswer))[:count]
    ]


def _stack_frame(frame: Any, answer: records.Answer) -> records.StackFrame:
    path = text(frame.mapping[0].path) if frame.mapping else None
    is_return_address = bool(frame.flags & c.RETURN_ADDRESS)
    return records.StackFrame(frame.pc, _found_by(frame.found_by), is_return_address, path, answer)


def _stack(stack: Any) -> records.Stack:
    count = stack.frame_count
    frames = map(_stack_frame, stack.frames[:count], Answers(stack.answers, count))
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
