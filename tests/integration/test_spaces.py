"""Address spaces that are large, and walking them without mapped parts."""

from contextlib import ExitStack

import pytest

from support.inputs import compile_program
from support.paths import BUILD
from support.stacks import core_of, functions, waiting
from support.web import Replica

LINKS = [f"{letter}{number:02}" for letter in "abcd" for number in range(50)]
THREADS = 40


@pytest.mark.parametrize("check", ["large-model", "forks"])
def test_large_spaces(sandbox, daemon, check):
    sandbox.run(BUILD / "tests/spaces", check)


@pytest.mark.parametrize("way", ["--rpc", "--server"])
@pytest.mark.parametrize("command", ["core", "stack"])
def test_without_mapping_the_requests_do_not_grow_with_the_frames(tmp_path, way, command):
    program = compile_program("stacks/crowd.c", flags="-O0 -g -pthread")
    with Replica() as replica, ExitStack() as stack:
        symctl = replica.sandbox.symctl
        if command == "core":
            subject = core_of(tmp_path, program, THREADS, "crash")
        else:
            subject = stack.enter_context(waiting(program, THREADS, "wait")).pid
        mapped = symctl.json(command, subject)["threads"]
        for module in {frame["module"] for thread in mapped for frame in thread["frames"]}:
            symctl("publish", "--incomplete", module)

        before = symctl.counters()["requests_total"]
        flags = [way] if way == "--rpc" else [way, replica.http.url]
        threads = symctl.json(command, *flags, subject)["threads"]
        requests = symctl.counters()["requests_total"] - before

    chains = [functions(thread, program) for thread in threads[1:]]
    assert chains == [["stay", "bottom", *LINKS, "run"]] * THREADS
    assert threads == mapped
    assert requests < THREADS
