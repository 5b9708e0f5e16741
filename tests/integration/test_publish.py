"""symctl publish, into the state directory. test_fleet.py publishes to a bucket."""

import errno
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import elf
from support.inputs import compile_program
from support.samples import sample
from support.web import FakeServer, Replica
from support.wire import RefusedError

KINDS = ["call-sites", "demangled-lines", "demangled-symbols", "lines", "symbols", "unwind"]


def published(sandbox):
    folder = sandbox.state_dir / "v1" / sample().build_id.hex()
    return {path.name: path.read_bytes() for path in sorted(folder.glob("*"))}


def look_up(sandbox):
    return sandbox.symctl.lookup(sample().build_id.hex(), [sample().address])[0]


def test_a_published_module_outlives_its_files_and_the_cache(sandbox, tmp_path):
    daemon = sandbox.start_daemon()
    program = shutil.copy(compile_program("containers", compiler="g++"), tmp_path / "app")
    hex_id, addresses = elf.build_id(program), range(0x1000, 0x3000, 7)
    expected = sandbox.symctl.lookup(program, addresses)
    rules = sandbox.symctl("rules", program, "main").stdout
    (report,) = sandbox.symctl.json_lines("publish", program)
    assert (report["build_id"], report["location"]) == (hex_id, str(sandbox.state_dir))

    sandbox.symctl("cache", "evict", hex_id)
    daemon.stop()
    program.unlink()
    shutil.rmtree(sandbox.cache_dir)
    sandbox.start_daemon("--cache-size", "1K")
    assert sandbox.symctl.lookup(hex_id, addresses) == expected
    assert sandbox.symctl("rules", hex_id, "main").stdout == rules
    assert sandbox.symctl.counters()["jobs_total"] == 0


def test_everyone_is_served_at_once():
    with Replica() as replica:
        module = sample()
        assert replica.http.symbolize(module.build_id, [0])[0]["status"] == "unknown-module"
        assert len(replica.sandbox.symctl("publish", module.debug_file, module.stripped).lines) == 1
        module.check(replica.http.symbolize(module.build_id, [module.address])[0])


def test_repeating_and_racing_give_the_same_files(sandbox):
    command = ["publish", "--state-dir", sandbox.state_dir, sample().path]
    scratch = {"TMPDIR": str(sandbox.debug_dir)}
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: sandbox.symctl(*command, env=scratch), range(4)))
    first = published(sandbox)
    sandbox.symctl(*command, env=scratch)
    assert (list(first), published(sandbox)) == (KINDS, first)
    assert not sandbox.cache_dir.exists()
    assert not list(sandbox.debug_dir.iterdir())
    sample().check(look_up(sandbox))


def test_a_module_that_lacks_a_file_is_refused_and_the_others_go_on(sandbox, symctl, tmp_path):
    files = [sample().stripped, tmp_path / "absent", sample("second").path]
    failed = symctl("publish", *files, status=1)
    assert "its debug file is missing" in failed.stderr
    assert "2 not published" in failed.stderr
    assert [line.split()[0] for line in failed.lines] == [sample("second").build_id.hex()]
    assert not published(sandbox)


def test_a_published_part_only_gets_better(sandbox, tmp_path):
    command = ["publish", "--incomplete", "--state-dir"]
    sandbox.symctl(*command, sandbox.state_dir, sample().stripped)
    poor = published(sandbox)
    sandbox.symctl(*command, sandbox.state_dir, sample().path)
    whole = published(sandbox)
    sandbox.symctl(*command, sandbox.state_dir, sample().stripped)
    assert published(sandbox) == whole != poor


def test_a_damaged_published_part_is_left_alone_until_it_is_published_again(sandbox, daemon):
    command = ["publish", "--state-dir", sandbox.state_dir, sample().path]
    sandbox.symctl(*command)
    path = sandbox.state_dir / "v1" / sample().build_id.hex() / "lines"
    damaged = path.read_bytes()[:-1] + b"\xee"
    path.write_bytes(damaged)
    assert "file" not in look_up(sandbox)["frames"][0]
    assert ("passing over the published part" in daemon.log, path.read_bytes()) == (True, damaged)
    sandbox.symctl(*command)
    sample().check(look_up(sandbox))


def test_a_failure_to_store_is_the_command_s(sandbox):
    def fails(*args):
        return sandbox.symctl("publish", *args, sample().path, status=1).stderr

    assert "cannot write to /dev/null/" in fails("--state-dir", "/dev/null")
    with FakeServer(lambda _: (403, b"<Code>AccessDenied</Code>")) as bucket:
        assert "403 AccessDenied" in fails("--bucket", f"{bucket.url}/b")
        with_password = fails("--bucket", f"{bucket.url.replace('//', '//id:hunter2@')}/b")
    assert "HOST/BUCKET" in with_password
    assert "hunter2" not in with_password


def test_an_unknown_module_cannot_be_published(wire):
    with pytest.raises(RefusedError) as refusal:
        wire.call(publish={"build_id": b"nobody"})
    assert refusal.value.code == errno.ENOENT
