"""Breakpad's own tools, which `./dev test --all` and `./dev bench` install."""

from support.corpus import CACHE_HOME

DUMP_SYMS = str(CACHE_HOME / "symd-breakpad/dump_syms")
MINIDUMP_STACKWALK = str(CACHE_HOME / "symd-breakpad/minidump_stackwalk")
