"""Modules, jobs and the cache: what is built when, and what survives."""

import os
import shutil
from contextlib import ExitStack

import pytest

from support import elf
from support.faults import jobs_held_up
from support.samples import LINE, sample
from support.sandbox import wait_until
from support.wire import Connection, RefusedError, answers, pb


def generation(wire, module):
    return wire.call(load={"build_id": module.build_id}).modules[0].generation


def test_one_job_however_many_clients_ask(sandbox, wire):
    module = sample()
    with ExitStack() as stack:
        clients = [stack.enter_context(Connection(sandbox.socket)) for _ in range(16)]
        fd = stack.enter_context(module.path.open("rb")).fileno()
        for client in clients:
            client.send([fd], load={"parts": [pb.PART_KIND_UNWIND]})
        assert {client.receive().load.build_id for client in clients} == {module.build_id}
        assert wire.counters()["jobs_total"] == 1

        for client in clients:
            client.send(symbolize=module.request())
        for client in clients:
            module.check(answers([module.address], client.receive().symbolize)[0])
    counters = wire.counters()
    assert (counters["jobs_total"], counters["parts_built_total"]) == (2, 3)


def test_offering_the_same_incomplete_file_again_starts_no_job(wire):
    for _ in range(3):
        wire.load(sample().stripped, pb.PART_KIND_LINES)
    assert wire.counters()["jobs_total"] == 2


def test_parts_survive_a_restart_and_generations_rise_across_it(sandbox):
    module = sample()
    daemon = sandbox.start_daemon()
    with Connection(sandbox.socket) as wire:
        module.load_and_check(wire)
        before = generation(wire, module)
    daemon.stop()

    sandbox.start_daemon()
    with Connection(sandbox.socket) as wire:
        module.check(module.ask(wire))
        assert wire.counters()["jobs_total"] == 0
        assert generation(wire, module) > before


def test_a_part_that_was_never_built_needs_the_file_again(sandbox):
    module = sample()
    daemon = sandbox.start_daemon()
    with Connection(sandbox.socket) as wire:
        wire.load(module.path)
    daemon.stop()

    sandbox.start_daemon()
    with Connection(sandbox.socket) as wire:
        answer = module.ask(wire)
        assert (answer["status"], answer["symbol"]["name"]) == ("needs-file", "first")
        module.load_and_check(wire)


def test_a_deleted_file_still_gives_its_lines(sandbox, wire):
    module = sample().copy(sandbox.dir / "doomed")
    wire.load(module.path)
    module.path.unlink()
    module.check(module.ask(wire))


def test_a_file_rewritten_in_place_is_another_module(sandbox, wire):
    path = sandbox.dir / "module"
    sample().copy(path).load_and_check(wire)
    sample("second").copy(path).load_and_check(wire)


def test_a_stripped_copy_never_hides_a_full_one(wire):
    module = sample()
    module.load_and_check(wire)
    before = generation(wire, module)
    wire.load(module.stripped, pb.PART_KIND_LINES)
    module.check(module.ask(wire))
    assert generation(wire, module) == before


def test_a_full_copy_improves_on_a_stripped_one(wire):
    module = sample()
    wire.load(module.stripped)
    assert "line" not in module.ask(wire, demangle=True)["frames"][0]
    wire.load(module.path)
    module.check(module.ask(wire, demangle=True))


def test_a_debug_file_that_turns_up_is_used_without_another_load(sandbox, wire):
    module = sample()
    wire.load(module.stripped)
    assert "line" not in module.ask(wire)["frames"][0]
    elf.install_debug_file(module.debug_file, sandbox.debug_dir)
    wait_until(lambda: module.ask(wire)["frames"][0].get("line") == LINE, "the lines")
    assert sandbox.part(module.build_id.hex(), "symbols").parts[-3].startswith("uid-")
    assert (sandbox.cache_dir / "v1/shared" / module.build_id.hex() / "lines").exists()


def test_a_binary_that_kept_its_symbols_shares_the_lines(sandbox, symctl, tmp_path):
    """Of two equal parts the higher checksum is kept, so one module could pass by chance."""
    for name in "abcdefgh":
        module = sample(name)
        elf.install_debug_file(module.debug_file, sandbox.debug_dir)
        sandbox.run("strip", "--strip-debug", module.path, "-o", tmp_path / name)
        module.check(symctl.lookup(tmp_path / name, [module.address])[0])
    assert [path.parts[-3] for path in sandbox.cache_dir.glob("v1/*/*/lines")] == ["shared"] * 8


def test_a_build_id_alone_is_answered_from_the_debug_directory(sandbox, wire):
    module = sample()
    assert module.ask(wire)["status"] == "unknown-module"
    elf.install_debug_file(module.debug_file, sandbox.debug_dir)
    parts = wire.call(load={"build_id": module.build_id}).load.parts
    assert [part.shared for part in parts] == [True]
    module.check(module.ask(wire))


def test_a_debug_file_of_another_build_is_refused_and_named(sandbox, wire):
    module = sample()
    wire.load(module.stripped)
    path = elf.install_debug_file(sample("second").path, sandbox.debug_dir, module.build_id.hex())
    (symbols,) = wire.offer(module.stripped).load.parts
    assert f"refused {path}" in symbols.sources.decode()
    assert module.ask(wire)["frames"] == [{"function": "first"}]


def test_a_file_offered_under_another_build_id_is_not_used(wire):
    module = sample()
    reply = wire.offer(sample("second").path, build_id=module.build_id)
    assert reply.modules[0].status == pb.STATUS_UNKNOWN_MODULE
    module.load_and_check(wire)


@pytest.mark.parametrize("size", [4, 120, 124, 2000])
def test_a_build_id_may_have_any_length(wire, size):
    module = sample(build_id=b"\xab" * size)
    module.load_and_check(wire)
    (listed,) = wire.call(list_cache={"verify": True}).list_cache.modules
    assert listed.build_id == module.build_id
    assert listed.parts == [pb.PART_KIND_SYMBOLS, pb.PART_KIND_LINES]


def test_a_failure_is_remembered_and_reported(sandbox, wire):
    path = sandbox.dir / "not\x1b[2J\nelf"
    path.write_text("text" * 100)
    for _ in range(3):
        with pytest.raises(RefusedError, match="not an ELF file"):
            wire.load(path)
    (sandbox.dir / "alias").symlink_to(path)
    with pytest.raises(RefusedError, match=f"^{sandbox.dir}/alias: not an ELF file"):
        wire.load(sandbox.dir / "alias")
    assert wire.counters()["jobs_total"] == 1
    (failure,) = wire.call(status={}).status.failures
    assert failure.subject == b"loading " + bytes(path)


def test_evict_forgets_the_module_but_not_what_is_shared(sandbox, wire):
    module = sample()
    elf.install_debug_file(module.debug_file, sandbox.debug_dir)
    wire.load(module.stripped, pb.PART_KIND_LINES)
    shutil.rmtree(sandbox.debug_dir)

    wire.call(evict={"build_id": module.build_id})
    assert [listed.shared for listed in wire.call(list_cache={}).list_cache.modules] == [True]
    wire.call(evict={"build_id": module.build_id, "shared": True})
    assert not wire.call(list_cache={}).list_cache.modules
    assert module.ask(wire)["status"] == "unknown-module"
    module.load_and_check(wire)


def test_verify_sets_a_damaged_part_aside(sandbox, wire):
    module = sample()
    module.load_and_check(wire)
    # As a failing disk does it: to an open part, and with no change of the file's time.
    path = sandbox.part(module.build_id.hex(), "lines")
    before = path.stat()
    path.write_bytes(path.read_bytes().replace(b"first", b"worst"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    (listed,) = wire.call(list_cache={"verify": True}).list_cache.modules
    assert (listed.parts, listed.damaged) == ([pb.PART_KIND_SYMBOLS], [pb.PART_KIND_LINES])
    module.check(module.ask(wire))


def test_two_daemons_on_one_cache_build_a_part_once(sandbox, wire):
    module = sample()
    other_socket = sandbox.dir / "other"
    sandbox.start_daemon("--socket", other_socket)
    wait_until(other_socket.exists, "the second daemon")
    with Connection(other_socket) as other:
        for client in (wire, other):
            client.load(module.path)
        with jobs_held_up(sandbox):
            for client in (wire, other):
                client.call(timeout_ms=10, symbolize=module.request())
        for client in (wire, other):
            module.check(module.ask(client))
        assert sum(client.counters()["parts_built_total"] for client in (wire, other)) == 2
