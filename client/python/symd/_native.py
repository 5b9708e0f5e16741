"""symd.h, for ctypes. Names are the header's, less their prefix; a test holds them to it."""

import os
from ctypes import (
    CDLL,
    POINTER,
    Structure,
    c_char,
    c_char_p,
    c_int,
    c_int32,
    c_int64,
    c_size_t,
    c_ssize_t,
    c_uint16,
    c_uint32,
    c_uint64,
    c_void_p,
)
from functools import cache
from typing import Any

NO_START, NO_MAP, NO_SIDE_FILES, LOCAL_FALLBACK = 1, 2, 4, 8
FILE_OFFSET, RETURN_ADDRESS, DATA = 1, 2, 4
NO_LINES, DEMANGLE, SHORT_NAMES = 1, 2, 8
MAX_REGISTERS = 38


def _struct(name: str, /, **fields: Any) -> Any:
    return type(name, (Structure,), {"_fields_": list(fields.items())})


ErrorText = _struct("symd_error", code=c_int, message=c_char * 508)
Options = _struct(
    "symd_options",
    size=c_size_t,
    flags=c_uint32,
    timeout_ms=c_uint32,
    socket_path=c_char_p,
    cache_dir=c_char_p,
    daemon_path=c_char_p,
    debug_dirs=POINTER(c_char_p),
    sysroot=c_char_p,
    progress=c_void_p,
    progress_context=c_void_p,
    server_url=c_char_p,
    server_token=c_char_p,
    binaries=POINTER(c_char_p),
    side_file=c_void_p,
    side_file_context=c_void_p,
)
Address = _struct("symd_address", module=c_void_p, address=c_uint64, flags=c_uint32)
Frame = _struct(
    "symd_frame",
    function=c_char_p,
    file=c_char_p,
    line=c_uint32,
    column=c_uint32,
    discriminator=c_uint32,
    start_line=c_uint32,
)
Answer = _struct(
    "symd_answer",
    frames=c_ssize_t,  # a pointer, for arithmetic
    frame_count=c_uint32,
    status=c_uint32,
    symbol_name=c_char_p,
    symbol_start=c_uint64,
    symbol_size=c_uint64,
    reason=c_char_p,
)
RegisterRule = _struct(
    "symd_register_rule",
    column=c_uint16,
    recovery=c_uint16,
    expression_size=c_uint32,
    operand=c_int64,
)
Rule = _struct(
    "symd_rule",
    cfa=RegisterRule,
    registers=POINTER(RegisterRule),
    expressions=POINTER(c_char),
    register_count=c_uint16,
    return_column=c_uint16,
    flags=c_uint16,
    source=c_uint16,
    machine=c_uint32,
)
RuleAnswer = _struct(
    "symd_rule_answer",
    rule=POINTER(Rule),
    start=c_uint64,
    end=c_uint64,
    elf_addr=c_uint64,
    reason=c_char_p,
    status=c_uint32,
)
Registers = _struct("symd_registers", pc=c_uint64, known=c_uint64, values=c_uint64 * MAX_REGISTERS)
Memory = _struct(
    "symd_memory",
    stack_addr=c_uint64,
    stack=c_char_p,
    stack_size=c_size_t,
    read=c_void_p,
    context=c_void_p,
)
Mapping = _struct(
    "symd_mapping",
    start=c_uint64,
    end=c_uint64,
    file_offset=c_uint64,
    module=c_void_p,
    path=c_char_p,
    problem=c_char_p,
    context=c_void_p,
    flags=c_uint32,
)
Sample = _struct("symd_sample", space=c_void_p, registers=POINTER(Registers), memory=Memory)
StackFrame = _struct(
    "symd_stack_frame", pc=c_uint64, mapping=POINTER(Mapping), found_by=c_uint32, flags=c_uint32
)
Stack = _struct(
    "symd_stack", frames=POINTER(StackFrame), answers=c_void_p, frame_count=c_uint32, stop=c_uint32
)
UnwindOptions = _struct(
    "symd_unwind_options",
    size=c_size_t,
    frame_limit=c_uint32,
    symbolize=c_uint32,
    symbolize_flags=c_uint32,
)
Thread = _struct("symd_thread", tid=c_uint32, crashed=c_uint32, name=c_char_p)
LoadedModule = _struct(
    "symd_loaded_module",
    path=c_char_p,
    build_id=POINTER(c_char),
    build_id_size=c_size_t,
    start=c_uint64,
    end=c_uint64,
    module=c_void_p,
    problem=c_char_p,
    is_program=c_uint32,
)
Snapshot = _struct(
    "symd_snapshot",
    space=c_void_p,
    threads=POINTER(Thread),
    samples=c_void_p,
    thread_count=c_size_t,
    pid=c_uint32,
    command=c_char_p,
    signal=c_uint32,
    signal_code=c_int32,
    has_fault_addr=c_uint32,
    fault_addr=c_uint64,
    truncated=c_uint32,
    warnings=POINTER(c_char_p),
    has_signal_code=c_uint32,
    modules=POINTER(LoadedModule),
    module_count=c_size_t,
    system=c_char_p,
    system_version=c_char_p,
    cpu_count=c_uint32,
)
CoreOptions = _struct("symd_core_options", size=c_size_t, executable=c_char_p)

_P = c_void_p
# What each function returns, and then what it takes.
_PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "open": (c_int, _P, _P, _P),
    "close": (None, _P),
    "warning": (c_char_p, _P),
    "result_new": (_P,),
    "result_free": (None, _P),
    "status_name": (c_char_p, c_int),
    "found_by_name": (c_char_p, c_int),
    "stop_name": (c_char_p, c_int),
    "register_name": (c_char_p, c_uint32, c_uint32),
    "registers_from_perf": (c_int, c_uint32, c_uint64, _P, c_size_t, _P),
    "module_open": (c_int, _P, c_char_p, c_uint32, _P, _P),
    "module_open_fd": (c_int, _P, c_int, c_char_p, c_uint32, _P, _P),
    "module_open_build_id": (c_int, _P, _P, c_size_t, _P, _P),
    "module_close": (None, _P),
    "module_build_id": (POINTER(c_char), _P, _P),
    "symbolize": (c_int, _P, _P, c_size_t, c_uint32, _P, _P, _P),
    "unwind_rules": (c_int, _P, _P, c_size_t, _P, _P, _P),
    "list_rules": (c_int, _P, _P, _P, _P, _P),
    "space_new": (c_int, _P, c_uint32, _P, _P),
    "space_of_process": (c_int, _P, c_uint32, _P, _P),
    "space_free": (None, _P),
    "space_map": (c_int, _P, _P, _P),
    "space_unmap": (c_int, _P, c_uint64, c_uint64, _P),
    "space_symbolize": (c_int, _P, _P, c_size_t, c_uint32, _P, _P, _P),
    "unwind_stacks": (c_int, _P, _P, c_size_t, _P, _P, _P, _P),
    "snapshot_of_process": (c_int, _P, c_uint32, _P, _P),
    "snapshot_of_core": (c_int, _P, c_int, _P, _P, _P),
    "snapshot_free": (None, _P),
}


class Error(OSError):
    """A call of libsymd failed. `strerror` names the cause."""


@cache
def library() -> CDLL:
    """Its functions let go of the interpreter lock while they run."""
    loaded = CDLL(os.environ.get("SYMD_LIBRARY") or "libsymd.so.1")
    for name, (returns, *takes) in _PROTOTYPES.items():
        function = getattr(loaded, f"symd_{name}")
        function.restype, function.argtypes = returns, takes
    return loaded


def call(function: Any, *args: Any) -> None:
    """For a function whose last parameter is a `struct symd_error`."""
    error = (ErrorText * 1)()
    if (code := function(*args, error)) < 0:
        raise Error(-code, error[0].message.decode(errors="backslashreplace"))


def fitting(number: int, bits: int) -> int:
    """ctypes would cut a number short without a word."""
    if not 0 <= number < 1 << bits:
        raise OverflowError(f"{number} is not an unsigned number of {bits} bits")
    return number


def c_string(text: str | bytes | os.PathLike[str] | None) -> bytes | None:
    if text is None:
        return None
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise ValueError("embedded null byte")
    return encoded
