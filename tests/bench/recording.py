"""A real profile: `perf record` of the corpus's python3.11 at work."""

import hashlib
import os
from pathlib import Path

from support import corpus
from support.process import Arg, need, run

PYTHON = corpus.BINARIES["python3.11"]
WORKLOAD = Path(__file__).with_name("workload.py")


def record(*options: Arg, seconds: int = 5) -> Path:
    """A perf.data file, made once for these `perf record` options."""

    def make(path: Path) -> None:
        need("perf")
        perf = ("perf", "record", "--no-buildid-cache", "-e", "cpu-clock:u", *options, "-o", path)
        # The corpus has the interpreter, and the system the library of the same release.
        env = {**os.environ, "PYTHONHOME": "/usr"}
        run(*perf, "--", PYTHON.path, "-S", WORKLOAD, seconds, env=env, timeout_s=seconds + 120)

    key = hashlib.sha256(repr((options, seconds, WORKLOAD.read_text())).encode()).hexdigest()[:16]
    return corpus.derived(f"perf-{PYTHON.build_id}-{key}.data", make)
