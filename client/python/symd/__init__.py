"""Symbolization and unwinding through the symd daemon.

    symd.Client().open("./app").symbolize([0x124A])[0].frames[0].function

Results are plain tuples, which outlive the client. Threads may share a client, and take turns; with
one each, they run side by side. $SYMD_LIBRARY names libsymd.so.1 if the loader would not find it.
"""

from symd._client import Client, Module, Space
from symd._native import Error
from symd._records import (
    Answer,
    Frame,
    LoadedModule,
    Recovery,
    RegisterRule,
    Registers,
    Rule,
    RuleAnswer,
    RuleFlag,
    RuleSource,
    Sample,
    Snapshot,
    Stack,
    StackFrame,
    Thread,
    register_name,
)

__all__ = [
    "Answer",
    "Client",
    "Error",
    "Frame",
    "LoadedModule",
    "Module",
    "Recovery",
    "RegisterRule",
    "Registers",
    "Rule",
    "RuleAnswer",
    "RuleFlag",
    "RuleSource",
    "Sample",
    "Snapshot",
    "Space",
    "Stack",
    "StackFrame",
    "Thread",
    "register_name",
]
