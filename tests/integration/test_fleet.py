"""Three replicas with real HAProxy, debuginfod and SeaweedFS, all on loopback."""

import gzip
import itertools
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from support import elf, known, minidumps, pprof
from support.documents import FORM, form
from support.fleet import QUIET_ENV, S3, Debuginfod, Fleet
from support.inputs import build
from support.process import need, run
from support.samples import sample
from support.sandbox import wait_until
from support.uploads import upload
from support.web import Replica

MODULES = 9
PARTS = 4  # that demangled frames take
PREFIXES = (f"fleet{number}" for number in itertools.count())


def packaged():
    """As a distribution ships it: a stripped program, its debug file and a dwz file."""
    script = f"""
        gcc {known.FLAGS} -g main.c other.c -o whole
        mkdir served; cp whole one; cp whole two
        dwz -m served/common.dwz -M /nowhere/common.dwz one two
        objcopy --only-keep-debug one served/program.debug
        strip one -o served/program"""
    return build(script, "known", tools=["gcc", "dwz"])


@pytest.fixture(scope="module")
def modules(tmp_path_factory):
    """Their build ids are fixed, and so is each one's replica."""
    folder, model = tmp_path_factory.mktemp("served"), sample(build_id=bytes(range(20)))
    return [model.twin(folder, number) for number in range(MODULES)]


@pytest.fixture(scope="module")
def peers(modules):
    with S3() as s3, Debuginfod(modules[0].path.parent, packaged() / "served") as debuginfod:
        for module in modules:
            debuginfod.await_file(module.build_id)
        for name in ("program.debug", "common.dwz"):
            debuginfod.await_file(bytes.fromhex(elf.build_id(packaged() / "served" / name)))
        debuginfod.await_file(bytes.fromhex(elf.build_id(packaged() / "whole")), "executable")
        s3.await_ready()
        yield s3, debuginfod


@pytest.fixture
def s3(peers):
    return peers[0]


@pytest.fixture
def prefix():
    return next(PREFIXES)


@pytest.fixture
def fleet(peers, prefix):
    s3, debuginfod = peers
    sources = ["--bucket", f"{s3.bucket_url}/{prefix}", "--debuginfod", debuginfod.http.url]
    with Fleet(*sources, env=s3.credentials) as started:
        yield started


def check(endpoint, module):
    module.check(endpoint.symbolize(module.build_id, [module.address])[0])


def owner(fleet, module):
    def counts():
        return [
            r.http.metrics()["addresses_total"] if r.daemon.running else 0 for r in fleet.replicas
        ]

    before = counts()
    check(fleet.http, module)
    (number,) = (i for i, count in enumerate(counts()) if count > before[i])
    return number


def test_answers_equal_the_local_ones(sandbox, fleet):
    whole = packaged() / "whole"
    build_id, marks = bytes.fromhex(elf.build_id(whole)), known.marks(whole)
    assert known.found(marks, fleet.http.symbolize(build_id, marks)) == known.expected()
    assert (fleet.total("downloads_total"), fleet.total("parts_built_total")) == (3, PARTS)

    addresses = [hex(address) for address in range(0x1000, 0x1400)]
    for command in (["lookup", "--json"], ["lookup", "--offset"], ["rules", "--json"]):
        local = sandbox.symctl(*command, whole, *addresses).stdout
        assert (
            sandbox.symctl(*command, build_id.hex(), *addresses, env=fleet.client_env).stdout
            == local
        )


def test_each_module_is_converted_once_and_an_empty_replica_converts_none(fleet, modules):
    some = modules[:4]
    with ThreadPoolExecutor(12) as pool:
        list(pool.map(lambda module: check(fleet.http, module), sorted(some * 4, key=id)))
    assert (
        fleet.total("parts_built_total") == fleet.total("bucket_uploads_total") == PARTS * len(some)
    )
    assert fleet.total("downloads_total") == len(some)

    with fleet.new_replica() as empty:
        groups = [{"build_id": m.build_id.hex(), "addresses": [m.address]} for m in some]
        found = empty.http.post("/v1/symbolize", modules=groups, timeout_ms=30_000)["results"]
        metrics = empty.http.metrics()
    for module, answer in zip(some, found, strict=True):
        module.check(answer)
    work = [metrics[f"{name}_total"] for name in ("jobs", "downloads", "bucket_hits")]
    assert work == [0, 0, PARTS * len(some)]


def test_a_published_module_is_served_after_its_files_are_deleted(
    sandbox, s3, fleet, prefix, tmp_path
):
    module = sample("published")
    files = [shutil.copy(file, tmp_path) for file in (module.stripped, module.debug_file)]
    command = ["publish", "--bucket", f"{s3.bucket_url}/{prefix}", *files]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: sandbox.symctl(*command, env=s3.credentials), range(2)))
    shutil.rmtree(tmp_path)
    assert len(s3.list(prefix)) == 6

    check(fleet.http, module)
    path = f"/v1/modules/{module.build_id.hex()}/unwind-rules"
    (found,) = fleet.http.post(path, addresses=[module.address])["results"]
    assert (found["rule"]["cfa"], fleet.total("jobs_total")) == ("rsp+8", 0)


def test_a_publication_in_a_real_bucket_is_replaced_and_withdrawn(sandbox, s3, prefix):
    module = sample("published")

    def publish(*args):
        sandbox.symctl(
            "publish", "--bucket", f"{s3.bucket_url}/{prefix}", *args, env=s3.credentials
        )
        return set(s3.list(prefix))

    whole = publish(module.path)
    poor = publish("--replace", "--incomplete", module.stripped)
    assert len(whole) == len(poor) == 6
    assert not any("/lines/" in key for key in whole & poor)
    assert not publish("--withdraw", module.build_id.hex())


def test_killing_a_replica_under_load_loses_nothing_and_moves_only_its_modules(
    sandbox, fleet, modules
):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda module: check(fleet.http, module), modules))
    before = [owner(fleet, module) for module in modules]
    assert set(before) == {0, 1, 2}
    built = [replica.http.metrics()["parts_built_total"] for replica in fleet.replicas]
    sandbox.env |= fleet.client_env
    done, answered = threading.Event(), []

    def load(start):
        for module in itertools.islice(itertools.cycle(modules), start, start + 2000):
            found = sandbox.symctl.lookup(module.build_id.hex(), [module.address] * 1100)
            module.check(found[0])
            assert found == found[:1] * 1100
            answered.append(module)
            if done.is_set():
                return

    with ThreadPoolExecutor() as pool, ExitStack() as stack:
        stack.callback(done.set)
        clients = [pool.submit(load, start) for start in range(0, MODULES, 3)]
        for count, step in ((3, fleet.replicas[0].daemon.kill), (3 + 3 * MODULES, done.set)):
            wait_until(
                lambda n=count: len(answered) >= n or any(c.done() for c in clients), "load", 120
            )
            step()
    for client in clients:
        client.result()

    after = [owner(fleet, module) for module in modules]
    assert [old != new for old, new in zip(before, after, strict=True)] == [n == 0 for n in before]
    assert fleet.total("parts_built_total") == sum(built[1:])


CRASHES = """struct { int answer; int *nowhere; } config = {42};
__attribute__((noinline)) void fault(void) { *config.nowhere = 1; }
int main(void) { fault(); return 0; }
"""


def gdb_prints(http, program, expression):
    (program.parent / "headers").write_text(f"Authorization: Bearer {http.token}\n")
    env = QUIET_ENV | {
        "DEBUGINFOD_URLS": http.url,
        "DEBUGINFOD_HEADERS_FILE": str(program.parent / "headers"),
        "DEBUGINFOD_CACHE_PATH": str(program.parent / "cache"),
    }
    options = ["-nx", "-batch", "-iex", "set debuginfod enabled on", "-ex", f"print {expression}"]
    return run("gdb", *options, program, env=env).stdout


def test_a_pipeline_from_upload_to_gdb_outlasts_its_files_and_a_replica(s3, prefix, tmp_path):
    need("gdb")
    made, host = tmp_path / "made", tmp_path / "host"
    made.mkdir()
    host.mkdir()
    (made / "a.c").write_text(CRASHES)
    script = "gcc -g a.c -o whole; objcopy --only-keep-debug whole debug; strip whole -o app"
    run("sh", "-ec", script, cwd=made)
    build_id, fault = elf.build_id(made / "app"), elf.symbol(made / "whole", "fault").address
    dump = minidumps.crashpad_dump(host, made / "app").read_bytes()
    profile = pprof.unsymbolized(made / "app", [fault]).SerializeToString()

    bucket = ["--bucket", f"{s3.bucket_url}/{prefix}"]
    with Fleet(*bucket, env=s3.credentials, rights="tenant=ads write") as fleet:
        http = fleet.http
        upload(http, made / "debug", Path(minidumps.LIBC), made / "app")
        shutil.rmtree(made)
        took_most = max(fleet.replicas, key=lambda r: r.http.metrics()["files_uploaded_total"])
        took_most.daemon.kill()

        (answer,) = http.symbolize(bytes.fromhex(build_id), [fault])
        assert [(f["function"], f["line"]) for f in answer["frames"]] == [("fault", 2)]

        body = gzip.compress(form(prod=b"app", upload_file_minidump=dump))
        headers = FORM | {"Content-Encoding": "gzip"}
        (thread,) = http.send("POST", "/v1/minidump?timeout_ms=30000", body, headers).json[
            "threads"
        ]
        calls = [(f["function"], f["line"]) for f in thread["frames"][:2]]
        assert (calls, thread["stop"]) == ([("fault", 2), ("main", 3)], "end-of-stack")

        named = pprof.new_profile(http.send("POST", "/v1/pprof?timeout_ms=30000", profile).body)
        assert named.string_table[named.function[0].name] == "fault"
        assert named.location[0].line[0].line == 2

        (host / "app").write_bytes(http.send("GET", f"/buildid/{build_id}/executable").body)
        assert "{answer = 42, nowhere = 0x0}" in gdb_prints(http, host / "app", "config")


def test_wrong_credentials_cost_only_the_bucket(peers, modules):
    s3, debuginfod = peers
    wrong = s3.credentials | {"AWS_SECRET_ACCESS_KEY": "not-the-secret"}
    with Replica(
        "--bucket", s3.bucket_url, "--debuginfod", debuginfod.http.url, env=wrong
    ) as replica:
        check(replica.http, modules[0])
        assert "403 SignatureDoesNotMatch" in replica.daemon.log
        assert not any(value in replica.daemon.log for value in wrong.values())


def test_garbage_in_the_bucket_is_replaced(s3, fleet, prefix, modules):
    check(fleet.http, modules[0])
    sound = {key: s3.get(key) for key in s3.list(prefix)}
    for key, data in sound.items():
        assert s3.put(key, data[:64] + bytes(len(data) - 64))
    with fleet.new_replica() as empty:
        check(empty.http, modules[0])
        assert empty.http.metrics()["bucket_refusals_total"] == PARTS
    assert {key: s3.get(key) for key in s3.list(prefix)} == sound
