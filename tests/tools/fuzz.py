"""Runs the libFuzzer targets of tests/fuzz. What each has learnt stays in build-fuzz/corpus."""

import argparse
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from support.paths import BUILD
from support.process import Arg, run
from support.sandbox import Sandbox
from support.seeds import FUZZ, TARGETS, write_seeds

# A compressed section may claim any size. In symd-index a limit on memory then fails the
# allocation, and so it must here.
CONVERTERS = {"elf", "side_files"}
MEMORY_LIMIT = "allocator_may_return_null=1:max_allocation_size_mb=256"


def fuzz(target: str, seconds: int) -> bool:
    corpus, findings = BUILD / "corpus" / target, BUILD / "findings" / target
    findings.mkdir(parents=True, exist_ok=True)
    write_seeds(target, corpus)
    options = [f"-max_total_time={seconds}", "-timeout=25", f"-artifact_prefix={findings}/"]
    with Sandbox() as sandbox:
        sandbox.start_daemon()
        env = sandbox.env | {
            "ASAN_OPTIONS": MEMORY_LIMIT if target in CONVERTERS else "",
            "UBSAN_OPTIONS": "print_stacktrace=1",
        }
        # The commands' own complaints about their input are not wanted; a sanitizer's still come.
        argv: list[Arg] = [BUILD / "fuzz" / target, *options, "-close_fd_mask=2", corpus]
        output = run(*argv, env=env, status=None, timeout_s=seconds + 600)

    if output.status == 0:
        runs, edges = re.findall(r"#(\d+)\s+DONE +cov: (\d+)", output.stderr)[-1]
        print(f"{target}: no finding in {int(runs):,} runs over {int(edges):,} edges", flush=True)
        return True
    report = [line for line in output.stderr.splitlines() if not re.match(r"#\d+\t", line)]
    print(f"{target}: FOUND a fault", *report[-60:], sep="\n")
    print(f"Fix it, and keep the input in {FUZZ / 'found' / target}/ for the tests.", flush=True)
    return False


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=int, default=60, help="for each target (60)")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="targets at once")
    args = parser.parse_args()
    if unknown := set(args.targets) - set(TARGETS):
        parser.error(f"there is no target named {unknown.pop()}")

    with ThreadPoolExecutor(args.jobs) as pool:
        passed = list(pool.map(partial(fuzz, seconds=args.seconds), args.targets or TARGETS))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
