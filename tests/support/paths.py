"""Where things are. CTest names the build tree under test; by hand it is build/."""

import os
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests/fixtures"
CASES = ROOT / "tests/cases"

BUILD = Path(os.environ.get("SYMD_BUILD_DIR", ROOT / "build")).resolve()
SYMD = BUILD / "bin/symd"
SYMCTL = BUILD / "bin/symctl"
HELPERS = BUILD / "libexec/symd"

# What the tree was built with, as -fsanitize takes it; empty for the optimized tree.
SANITIZE = "".join(re.findall(r"SYMD_SANITIZE:STRING=(.*)", (BUILD / "CMakeCache.txt").read_text()))

# Where `./dev test --all` installs it.
NEWEST_GO = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "symd-newest/bin/go"
NEWEST_GCC = NEWEST_GO.parents[2] / "symd-gcc/bin/x86_64-conda-linux-gnu-gcc"
SPEEDSCOPE = NEWEST_GO.parents[2] / "symd-speedscope/dist/release/index.html"
NEWEST_PYTHON = NEWEST_GO.with_name("python3")
