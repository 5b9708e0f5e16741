"""What calls take and give. What is unknown is None or 0, and symd.h says more of each field.

Bytes of a name that are not UTF-8 become lone surrogates, as in os.fsdecode().
"""

import enum
import os
from collections.abc import Mapping
from ctypes import byref
from typing import NamedTuple

from symd import _native as c


class Frame(NamedTuple):
    function: str | None
    file: str | None
    line: int
    column: int
    discriminator: int
    start_line: int


class Answer(NamedTuple):
    frames: tuple[Frame, ...]  # from the innermost inlined function to the physical one
    status: str  # as symctl's JSON has it, such as "ok" or "no-symbol"
    symbol_name: str | None
    symbol_start: int
    symbol_size: int
    reason: str | None


class Recovery(enum.IntEnum):
    UNDEFINED = 0
    SAME_VALUE = 1
    AT_OFFSET = 2
    OFFSET = 3
    REGISTER = 4
    AT_EXPRESSION = 5
    EXPRESSION = 6


class RuleFlag(enum.IntFlag):
    SIGNAL_FRAME = 1
    SIGNED_RETURN = 2
    INJECTED_CALL = 4
    STACK_SWITCH = 8


class RuleSource(enum.IntEnum):
    FROM_EH_FRAME = 1
    FROM_DEBUG_FRAME = 2
    FROM_CODE = 3
    FROM_BREAKPAD = 4


class RegisterRule(NamedTuple):
    column: int
    recovery: int  # a Recovery, or one that a later libsymd has added
    operand: int
    expression: bytes


class Rule(NamedTuple):
    cfa: RegisterRule
    registers: tuple[RegisterRule, ...]
    return_column: int
    flags: RuleFlag
    source: int  # likewise a RuleSource
    machine: int


class RuleAnswer(NamedTuple):
    rule: Rule | None
    start: int  # the rule, or the lack of one, holds for the ELF addresses [start, end)
    end: int
    status: str
    reason: str | None


class Registers(NamedTuple):
    pc: int
    values: Mapping[int, int]  # those that are known, by their DWARF numbers

    @staticmethod
    def from_perf(sample_regs_user: int, values: bytes, machine: int = 0) -> "Registers":
        """From PERF_SAMPLE_REGS_USER: 8 bytes for each bit of the event's mask."""
        found, data = c.Registers(), bytes(values)
        machine, mask = c.fitting(machine, 32), c.fitting(sample_regs_user, 64)
        code = c.library().symd_registers_from_perf(machine, mask, data, len(data), byref(found))
        if code < 0:
            raise c.Error(-code, f"cannot read perf's registers: {os.strerror(-code)}")
        known = {n: value for n, value in enumerate(found.values) if found.known >> n & 1}
        return Registers(found.pc, known)


class Sample(NamedTuple):
    registers: Registers
    stack_addr: int  # the runtime address of the first byte of `stack`
    stack: bytes


class StackFrame(NamedTuple):
    pc: int
    found_by: str  # such as "cfi"
    is_return_address: bool
    path: str | None  # of its mapping
    answer: Answer


class Stack(NamedTuple):
    frames: tuple[StackFrame, ...]  # the physical ones, innermost first
    stop: str  # "end-of-stack" if it is complete


class Thread(NamedTuple):
    tid: int
    name: str | None
    crashed: bool
    stack: Stack


class LoadedModule(NamedTuple):
    path: str | None
    build_id: bytes
    start: int
    end: int
    problem: str | None  # why its file is not used


class Snapshot(NamedTuple):
    pid: int
    command: str | None
    signal: int
    fault_addr: int | None
    truncated: bool
    warnings: tuple[str, ...]
    threads: tuple[Thread, ...]  # the crashed one first, or else the main one
    modules: tuple[LoadedModule, ...]


def register_name(machine: int, column: int) -> str | None:
    """Such as "rsp", for an ELF e_machine and a DWARF number."""
    name = c.library().symd_register_name(c.fitting(machine, 32), c.fitting(column, 32))
    return name.decode() if name else None
