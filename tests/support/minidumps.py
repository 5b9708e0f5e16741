"""Minidumps from real writers, and from yaml2obj for the machines that those do not run on."""

import json
import shlex
import struct
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from support.inputs import build, compile_program
from support.process import Arg, need, run

CRASHPAD = "/usr/lib/chromium/chrome_crashpad_handler"
LLDB = "lldb-22"
YAML2OBJ = "yaml2obj-22"
LIBC = "/lib/x86_64-linux-gnu/libc.so.6"


def crashpad_dump(folder: Path, *argv: Arg) -> Path:
    need(CRASHPAD)
    preload = compile_program("crashpad.c", flags="-O2 -shared -fPIC")
    database = folder / "crashpad"
    run(*argv, env={"LD_PRELOAD": str(preload), "DUMP_DIR": str(database)}, status=None, cwd=folder)
    (dump,) = database.glob("*/*.dmp")
    return dump.rename(folder / "crashpad.dmp")


def lldb_dump(program: Path, *args: str, style: str = "stack") -> Path:
    """lldb takes a second to start, so the dump is kept with the other inputs."""
    script = f"""
        env -i {LLDB} --no-lldbinit --batch \\
            -O 'settings set symbols.enable-external-lookup false' \\
            -o 'settings set target.disable-aslr false' -o run \\
            -k 'process save-core --plugin-name=minidump --style={style} lldb.dmp' -k quit \\
            -- {shlex.join([str(program), *args])}
    """
    return build(script, tools=[LLDB, LIBC, str(program)]) / "lldb.dmp"


def module(start: int, size: int, name: str, build_id: str) -> dict[str, Any]:
    record = b"LEpB".hex() + build_id
    return {
        "Base of Image": start,
        "Size of Image": size,
        "Module Name": name,
        "CodeView Record": record,
    }


def thread(tid: int, context: bytes, stack_addr: int, stack: bytes) -> dict[str, Any]:
    memory = {"Start of Memory Range": stack_addr, "Content": stack.hex()}
    return {"Thread Id": tid, "Context": context.hex(), "Stack": memory}


def x86_64_context(pc: int, sp: int) -> bytes:
    context = bytearray(1232)
    struct.pack_into("<I", context, 48, 0x100003)
    struct.pack_into("<Q", context, 152, sp)
    struct.pack_into("<Q", context, 248, pc)
    return bytes(context)


def written_dump(
    threads: Iterable[Mapping[str, Any]],
    modules: Iterable[Mapping[str, Any]] = (),
    *,
    processor: str | int = "AMD64",
    system: str | int = "Linux",
) -> bytes:
    """The first thread has a SIGSEGV at address 0. The system is described last, as by Breakpad."""
    need(YAML2OBJ)
    first, *_ = listed = list(threads)
    record = {"Exception Code": 11, "Exception Flags": 1}
    streams = [
        {"Type": "ThreadList", "Threads": listed},
        {"Type": "ModuleList", "Modules": list(modules)},
        {
            "Type": "Exception",
            "Thread ID": first["Thread Id"],
            "Exception Record": record,
            "Thread Context": first["Context"],
        },
        {"Type": "SystemInfo", "Processor Arch": processor, "Platform ID": system},
    ]
    text = json.dumps({"Streams": streams}, ensure_ascii=False)
    return run(YAML2OBJ, "--max-size=0", stdin=f"--- !minidump\n{text}\n").raw
