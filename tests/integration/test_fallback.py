"""With a server, the host's own daemon answers for what the fleet lacks."""

import shutil
from pathlib import Path

import pytest

from support import elf
from support.inputs import build, compile_program
from support.paths import BUILD
from support.samples import sample
from support.stacks import TAIL, chain_program, core_of, functions, waiting
from support.web import Replica


@pytest.fixture
def fleet():
    with Replica() as replica:
        yield replica


@pytest.fixture
def host(sandbox, fleet):
    sandbox.env["SYMD_SERVER"] = fleet.http.url
    return sandbox.symctl


@pytest.fixture
def app(fleet, tmp_path):
    """The host has it stripped, so its names can come only from the fleet."""
    fleet.sandbox.symctl("publish", chain_program())
    shutil.copy(chain_program(), tmp_path / "app")
    fleet.sandbox.run("strip", tmp_path / "app")
    return tmp_path / "app"


def modules(thread):
    return [Path(frame["module"]).name for frame in thread["frames"]]


def test_a_stack_crosses_the_vdso_the_fleet_s_program_and_the_host_s_libc(
    sandbox, host, app, tmp_path
):
    core = core_of(tmp_path, app, "crash", "vdso")
    (cut,) = host.json("core", "--remote-only", core)["threads"]
    assert cut["stop"] != "end-of-stack"
    assert not sandbox.cache_dir.exists()

    (thread,) = host.json("core", core)["threads"]
    assert (modules(thread)[0], thread["stop"]) == ("[vdso]", "end-of-stack")
    assert functions(thread, app) == ["into_vdso", *TAIL]
    assert any("__libc_start_main" in frame.get("function", "") for frame in thread["frames"])
    assert not list(sandbox.cache_dir.rglob(f"*{elf.build_id(app)[2:]}*"))


@pytest.mark.usefixtures("daemon")
@pytest.mark.parametrize("flags", [[], ["--rpc"]])
def test_a_live_stack_is_what_a_daemon_with_every_file_gives(fleet, host, app, flags):
    with waiting(app, "wait", "libc") as child:
        (thread,) = host.json("stack", *flags, child.pid)["threads"]
        (whole,) = fleet.sandbox.symctl.json("stack", child.pid)["threads"]
    assert (thread["frames"], thread["stop"]) == (whole["frames"], "end-of-stack")
    assert functions(thread, app)[-len(TAIL) :] == TAIL


@pytest.mark.usefixtures("daemon")
def test_the_fleet_s_debug_file_gives_names_and_the_host_s_binary_rules(fleet, host):
    elf.install_debug_file(sample().debug_file, fleet.sandbox.debug_dir)
    sample().check(host.lookup(sample().stripped, [sample().address])[0])
    question = (sample().stripped, hex(sample().address))
    assert host.json_lines("rules", "--remote-only", *question)[0]["status"] == "needs-file"
    assert host.json_lines("rules", *question)[0]["rule"]

    listing = ("rules", "--all", sample().stripped)
    assert "needs the binary" in host(*listing, "--remote-only", status=1).stderr
    assert host(*listing).lines == host(*listing, env={"SYMD_SERVER": ""}).lines != []
    route = f"/v1/modules/{elf.build_id(sample().stripped)}/list-rules"
    assert fleet.http.send("POST", route, b"{}").status == 404


@pytest.mark.usefixtures("daemon")
def test_each_command_falls_back(host):
    program = chain_program()
    leaf = elf.symbol(program, "leaf")
    (answer,) = host.lookup(program, [elf.file_offset(program, leaf.address)], "--offset")
    assert answer["frames"][-1]["function"] == "leaf"
    assert host("find", program, "leaf").lines == [f"{leaf.address:#x} {leaf.size} leaf"]
    assert host.lookup(program, [leaf.address], "--remote-only")[0]["status"] == "unknown-module"


@pytest.mark.usefixtures("daemon")
def test_a_file_without_a_build_id_is_the_host_s(host):
    program = compile_program(
        {"a.c": "int main(void) { return 0; }"}, flags="-g -Wl,--build-id=none"
    )
    address = elf.symbol(program, "main").address
    assert host.lookup(program, [address])[0]["frames"][0]["line"] == 1
    assert "no build id" in host("lookup", "--remote-only", program, "0", status=1).stderr


def test_a_host_that_cannot_run_a_daemon_still_has_the_fleet(sandbox, host, app, tmp_path):
    sandbox.env |= {"SYMD_SOCKET": f"{app}/socket", "SYMD_CACHE_DIR": f"{app}/cache"}
    (answer,) = host.lookup(sample().path, [sample().address])
    assert (answer["status"], "on this host" in answer["reason"]) == ("unknown-module", True)
    (thread,) = host.json("core", core_of(tmp_path, app, "crash", "direct"))["threads"]
    assert functions(thread, app)[0] == "leaf"


@pytest.mark.usefixtures("host")
def test_libsymd_starts_no_daemon_unasked(sandbox):
    program = chain_program()
    address = hex(elf.symbol(program, "leaf").address)
    assert sandbox.run(BUILD / "tests/fallback_user", "no", program, address).lines == ["??"]
    assert not sandbox.cache_dir.exists()
    assert sandbox.run(BUILD / "tests/fallback_user", "yes", program, address).lines == ["leaf"]


def test_code_so_large_that_it_is_sampled_is_still_the_fleet_s(sandbox, fleet, host):
    script = "gcc -Wl,--build-id big.c -o big && strip big -o stripped"
    source = 'int main(void) { __asm__(".fill 3000000, 1, 0x90"); }'
    folder = build(script, {"big.c": source}, tools=["gcc", "strip"])
    fleet.sandbox.symctl("publish", "--incomplete", folder / "big")
    (answer,) = host.lookup(folder / "stripped", [elf.symbol(folder / "big", "main").address])
    assert (answer["frames"][0]["function"], sandbox.cache_dir.exists()) == ("main", False)
