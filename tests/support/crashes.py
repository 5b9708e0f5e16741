"""tests/fixtures/crashes.cc, and the reports that sanitizers write of it."""

import re
from pathlib import Path

from support.inputs import compile_program
from support.process import Arg, need, run

CLANG_RUNTIME = "/usr/lib/llvm-22/lib/clang/22/lib/linux/libclang_rt.asan-x86_64.a"


def sanitized(compiler: str, sanitizer: str = "address") -> Path:
    if "clang" in compiler:
        need(CLANG_RUNTIME)
    return compile_program(
        "crashes.cc", flags=f"-O1 -gdwarf-4 -fsanitize={sanitizer}", compiler=compiler
    )


def report(program: Path, options: str, *args: Arg, env: dict[str, str] | None = None) -> str:
    """Addresses are not randomized, so that two reports can be compared."""
    settings = {**(env or {}), "ASAN_OPTIONS": options, "TSAN_OPTIONS": options}
    need("setarch")
    return run("/usr/bin/setarch", "-R", program, *args, env=settings, status=None).stderr


def own_frames(text: str) -> list[tuple[str, ...]]:
    """The number, function and position of each frame in the program's source."""
    pattern = r"#(\d+) (?:0x\w+ in )?(.*) \S*(crashes\.cc:\d+)"
    return [match.groups() for match in re.finditer(pattern, text)]
