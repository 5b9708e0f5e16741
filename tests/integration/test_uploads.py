"""Uploads, to one daemon with a state directory and to replicas with a real S3 server."""

import gzip
import itertools
import os
import random
import re
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from support import elf, known
from support.bucket import Bucket
from support.fleet import QUIET_ENV, S3, Proxy
from support.inputs import build
from support.process import need, run
from support.samples import sample
from support.sandbox import wait_until
from support.uploads import curl_command, padded, token_options, try_upload, upload
from support.web import FakeServer, Replica

ID = bytes(range(1, 21))
NUMBERS = itertools.count(1)
MIB = 1 << 20


def of(server, token):
    return replace(server.http, token=token)


def ask(http, module):
    return http.symbolize(module.build_id, [module.address])[0]


def listed(http):
    return {
        module["build_id"]: module for module in http.send("GET", "/v1/modules").json["modules"]
    }


def withdraw(http, build_id):
    return http.send("DELETE", f"/v1/modules/{build_id.hex()}").status


def fetch(http, build_id, kind="debuginfo"):
    return http.send("GET", f"/buildid/{build_id.hex()}/{kind}")


def files_under(folder):
    return [path for path in folder.rglob("*") if path.is_file() and path.name != "lock"]


def programs():
    script = f"""
        gcc {known.FLAGS} -g main.c other.c -o one; cp one two
        dwz -m common.dwz -M /nowhere/common.dwz one two
        objcopy --only-keep-debug one dwz.debug; strip one -o dwz
        gcc {known.FLAGS} -gdwarf-4 -gsplit-dwarf -c main.c other.c
        gcc {known.FLAGS} main.o other.o -o split; dwp main.dwo other.dwo -o split.dwp
        echo 'int spare(void) {{ return 1; }}' | gcc -gdwarf-4 -gsplit-dwarf -xc -c - -o spare.o
        dwp main.dwo other.dwo spare.dwo -o more.dwp; dwp main.dwo spare.dwo -o earlier.dwp"""
    return build(script, "known", tools=["gcc", "dwz", "dwp"])


def is_whole(http, program):
    marks = known.marks(programs() / ("one" if program == "dwz" else program))
    answers = http.symbolize(bytes.fromhex(elf.build_id(programs() / program)), marks)
    return known.found(marks, answers) == known.expected()


@pytest.fixture
def one(tmp_path):
    need("curl")
    with Replica(*token_options(tmp_path)) as replica:
        yield replica


@pytest.fixture
def module(tmp_path):
    return sample(build_id=ID).twin(tmp_path, next(NUMBERS))


@pytest.fixture(scope="module")
def s3():
    with S3() as server:
        server.await_ready()
        yield server


@pytest.fixture
def start(s3, tmp_path):
    """Starts a replica. Those of one test share a prefix of the bucket."""
    options = ["--bucket", f"{s3.bucket_url}/uploads{next(NUMBERS)}", *token_options(tmp_path)]
    with ExitStack() as started:
        yield lambda: started.enter_context(Replica(*options, env=s3.credentials))


# ---- Uploading ----


@pytest.mark.parametrize("order", [("stripped", "debug_file"), ("debug_file", "stripped")])
def test_each_upload_is_answered_from_at_once(one, order):
    module, ads = sample(), of(one, "ads")
    assert ask(ads, module)["status"] == "unknown-module"
    (reply,) = upload(ads, getattr(module, order[0]))
    assert reply["build_id"] == module.build_id.hex()
    assert ask(ads, module)["symbol"]["name"] == module.function
    upload(ads, getattr(module, order[1]))
    module.check(ask(ads, module))
    path = f"/v1/modules/{module.build_id.hex()}/unwind-rules"
    assert ads.post(path, addresses=[hex(module.address)])["results"][0]["rule"]["cfa"] == "rsp+8"


@pytest.mark.parametrize(
    ("program", "names"),
    [
        ("dwz", "dwz dwz.debug common.dwz"),
        ("dwz", "common.dwz dwz dwz.debug"),
        ("split", "split split.dwp"),
        ("split", "split.dwp earlier.dwp split"),
        ("split", "split earlier.dwp split.dwp"),
        ("split", "earlier.dwp more.dwp split"),
        ("split", "other.dwo split main.dwo"),
    ],
)
def test_side_files_come_in_any_order(one, program, names):
    ads = of(one, "ads")
    for name in names.split():
        assert not is_whole(ads, program)
        upload(ads, programs() / name)
    assert is_whole(ads, program)


def test_side_files_are_used_again_when_another_file_comes(one):
    ads = of(one, "ads")
    for names in (["dwz.debug", "common.dwz"], ["dwz"]):
        upload(ads, *(programs() / name for name in names))
        assert is_whole(ads, "dwz")


def test_a_symbol_file_is_a_module(one, tmp_path):
    (tmp_path / "a.sym").write_text(
        "MODULE Linux x86_64 0403020106050807090A0B0C0D0E0F100 a\n"
        "FILE 0 a.c\nFUNC 1000 10 0 f\n1000 10 7 0\n"
    )
    ads = of(one, "ads")
    assert upload(ads, tmp_path / "a.sym")[0]["kind"] == "breakpad"
    for name in (ID.hex(), ID[:16].hex(), "0403020106050807090A0B0C0D0E0F100"):
        reply = ads.post(f"/v1/modules/{name}/symbolize", addresses=["0x1004"])
        (frame,) = reply["results"][0]["frames"]
        assert (frame["function"], frame["line"]) == ("f", 7)


def test_a_debug_id_finds_only_the_tenants_own_upload(one):
    upload(of(one, "ads"), sample(build_id=ID).path)
    alias = "debug:0403020106050807090A0B0C0D0E0F100"
    assert of(one, "ads").post("/v1/resolve", alias=alias)["results"] == [ID.hex()]
    assert of(one, "maps").post("/v1/resolve", alias=alias)["results"] == []


def test_what_is_no_such_file_is_refused_and_leaves_nothing(one, tmp_path):
    whole = sample().path.read_bytes()
    run("objcopy", "-R", ".note.gnu.build-id", sample().debug_file, tmp_path / "nameless")
    for body, cause in [
        (b"", "it is empty"),
        (random.Random(1).randbytes(3 * MIB), "not an ELF file"),
        (whole[: len(whole) // 2], "cut short"),
        (gzip.compress(whole), "compressed"),
        ((tmp_path / "nameless").read_bytes(), "no build id"),
    ]:
        (tmp_path / "body").write_bytes(body)
        status, reply = try_upload(of(one, "ads"), tmp_path / "body")
        assert status == 400
        assert cause in reply["error"]
    assert not files_under(one.sandbox.state_dir) + files_under(one.sandbox.cache_dir)


@pytest.mark.parametrize("options", [[], ["-H", "Transfer-Encoding: chunked"]])
def test_a_large_file_comes_back_as_it_came_and_the_limit_holds(tmp_path, options):
    with Replica(*token_options(tmp_path), "--upload-size", "20M") as replica:
        ads, module = of(replica, "ads"), sample()
        path = padded(module.path, tmp_path / "large", 20 * MIB)
        assert try_upload(ads, path, *options)[1]["size"] == 20 * MIB
        assert fetch(ads, module.build_id).body == path.read_bytes()
        assert try_upload(ads, padded(module.path, path, 20 * MIB + 1), *options)[0] != 200
        assert of(replica, "reader").metrics()["files_uploaded_total"] == 1


def test_small_chunks_arrive_whole(one, tmp_path):
    data = padded(sample().path, tmp_path / "large", 2 * MIB).read_bytes()
    chunks = (data[at : at + 1000] for at in range(0, len(data), 1000))
    body = b"".join(b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in [*chunks, b""])
    ads = of(one, "ads")
    assert ads.send("PUT", "/v1/files", body, {"Transfer-Encoding": "chunked"}).status == 200
    assert fetch(ads, sample().build_id).body == data


def begin_upload(http, data):
    """Sends all but the last byte."""
    connection = http.connect()
    head = f"PUT /v1/files HTTP/1.1\r\nAuthorization: Bearer {http.token}\r\n"
    connection.sendall(f"{head}Content-Length: {len(data)}\r\n\r\n".encode() + data[:-1])
    return connection


@pytest.mark.parametrize("victim", ["client", "daemon"])
def test_an_upload_that_is_cut_off_leaves_nothing(one, tmp_path, victim):
    drafts = one.sandbox.state_dir / "uploads/v1/tmp"
    with begin_upload(of(one, "ads"), padded(sample().path, tmp_path / "a", MIB).read_bytes()):
        wait_until(lambda: any(path.stat().st_size for path in files_under(drafts)), "a draft")
        if victim == "daemon":
            one.daemon.kill()
            one.sandbox.start_daemon()
    # An end that libmicrohttpd has not noticed is found by --http-timeout, after 30 s.
    wait_until(lambda: not files_under(one.sandbox.state_dir), "the draft to go", 90)


def test_a_client_that_stalls_is_dropped(tmp_path):
    options = [*token_options(tmp_path), "--http-timeout", 0.2]
    with Replica(*options) as replica, begin_upload(of(replica, "ads"), bytes(100)) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 408")


def test_parts_are_rebuilt_from_the_upload(one, module, tmp_path):
    upload(of(one, "ads"), module.path)
    module.check(ask(of(one, "ads"), module))
    with Replica(*token_options(tmp_path), "--state-dir", one.sandbox.state_dir) as empty:
        module.check(ask(of(empty, "ads"), module))
        assert withdraw(of(one, "ads"), module.build_id) == 200
        wait_until(lambda: ask(of(empty, "ads"), module)["status"] == "unknown-module", "the news")


def test_different_code_under_one_build_id_is_never_guessed_at(one):
    first, ads = sample(build_id=ID), of(one, "ads")
    source = "int second(int x) { return x * x - 77; }\n"
    flags = f"-O1 -g -shared -nostdlib -Wl,--build-id=0x{ID.hex()}"
    second = build(f"gcc {flags} a.c -o a", {"a.c": source}, tools=["gcc"]) / "a"
    upload(ads, first.path)
    first.check(ask(ads, first))
    assert try_upload(ads, second)[0] == 409
    first.check(ask(ads, first))

    # As if the two had come at the same moment.
    upload(of(one, "maps"), second)
    tenants = one.sandbox.state_dir / "uploads/v1/tenants"
    shutil.copytree(tenants / "maps", tenants / "ads", dirs_exist_ok=True)
    upload(ads, second)
    assert "several uploads" in ask(ads, first)["reason"]
    assert fetch(ads, ID).status == 409


# ---- Tenants ----


def test_only_a_token_that_may_write_does(one, module):
    upload(of(one, "ads"), module.path)
    for token, status in [("ads-reader", 403), ("reader", 403), ("wrong", 401)]:
        assert try_upload(of(one, token), module.path)[0] == status
        assert withdraw(of(one, token), module.build_id) == status
    module.check(ask(of(one, "ads-reader"), module))


def test_no_tenant_reads_lists_or_withdraws_anothers(one, module):
    upload(of(one, "ads"), module.path)
    module.check(ask(of(one, "ads"), module))
    for other in (of(one, "maps"), of(one, "common")):
        assert ask(other, module)["status"] == "unknown-module"
        assert not listed(other)
        assert fetch(other, module.build_id).status == withdraw(other, module.build_id) == 404
    assert one.sandbox.symctl.lookup(module.build_id.hex(), [0])[0]["status"] == "unknown-module"
    module.check(ask(of(one, "ads"), module))


def test_a_forged_build_id_misleads_only_its_tenant(one):
    real, forged = sample("first", ID), sample("forged", ID)
    upload(of(one, "maps"), forged.path)
    forged.check(ask(of(one, "maps"), forged))
    upload(of(one, "ads"), real.path)
    real.check(ask(of(one, "ads"), real))
    one.sandbox.symctl("publish", real.path)
    real.check(ask(of(one, "reader"), real))
    assert withdraw(of(one, "maps"), ID) == 200
    real.check(ask(of(one, "maps"), real))


def test_common_uploads_serve_every_tenant_and_are_not_theirs(one, module):
    ads = of(one, "ads")
    assert ask(ads, module)["status"] == "unknown-module"
    upload(of(one, "common"), module.path)
    for http in (ads, of(one, "reader")):
        module.check(ask(http, module))
        assert fetch(http, module.build_id).body == module.path.read_bytes()
    assert (listed(ads), withdraw(ads, module.build_id)) == ({}, 404)
    assert withdraw(of(one, "common"), module.build_id) == 200
    assert ask(ads, module)["status"] == "unknown-module"


def test_a_tenant_that_has_all_its_uploads_leaves_room_for_others(one, module):
    with ExitStack() as held:
        for _ in range(64):
            held.enter_context(begin_upload(of(one, "maps"), bytes(100)))
        wait_until(lambda: of(one, "reader").metrics()["uploads"] == 64, "the uploads")
        assert try_upload(of(one, "maps"), module.path)[0] == 503
        upload(of(one, "ads"), module.path)


def check_pages(http, folder):
    modules = [sample(build_id=ID).twin(folder, number << 23) for number in range(1, 6)]
    upload(http, *(module.path for module in modules), sample().stripped, sample().debug_file)
    pages, after = [], ""
    while after is not None:
        page = http.send("GET", f"/v1/modules?limit=2&after={after}").json
        pages.append([module["build_id"] for module in page["modules"]])
        after = page.get("next")
    ids = sorted(module.build_id.hex() for module in [*modules, sample()])
    assert pages == [ids[:2], ids[2:4], ids[4:]]

    entry = listed(http)[sample().build_id.hex()]
    sizes = {
        "binary": sample().stripped.stat().st_size,
        "debug": sample().debug_file.stat().st_size,
    }
    assert {file["kind"]: file["size"] for file in entry["files"]} == sizes
    assert entry["size"] == sum(sizes.values())
    assert abs(datetime.now(UTC) - datetime.fromisoformat(entry["uploaded"])) < timedelta(hours=1)


def test_modules_are_listed_in_pages(one, tmp_path):
    check_pages(of(one, "ads"), tmp_path)


def test_a_withdrawn_module_is_gone_and_no_part_of_it_returns(one):
    module, ads = sample(), of(one, "ads")
    upload(ads, module.path)
    module.check(ask(ads, module))
    assert withdraw(ads, module.build_id) == 200
    assert not files_under(one.sandbox.cache_dir)
    assert ask(ads, module)["status"] == "unknown-module"
    upload(ads, module.stripped)
    assert "line" not in ask(ads, module)["frames"][0]


# ---- symctl ----


def test_symctl_publishes_and_withdraws_through_a_server(one):
    def publish(token, *args, status=0):
        env = {"SYMD_SERVER": one.http.url, "SYMD_TOKEN": token}
        return one.sandbox.symctl("publish", *args, env=env, cwd=programs(), status=status)

    assert "right to write" in publish("reader", "dwz", status=1).stderr
    assert "not an ELF file" in publish("ads", "main.c", status=1).stderr
    assert "lacks its dwz" in publish("ads", "dwz", "dwz.debug", status=1).stderr
    assert one.http.url in publish("ads", "common.dwz", "dwz", "dwz.debug").stdout
    assert is_whole(of(one, "ads"), "dwz")
    assert "withdrawn" in publish("ads", "--withdraw", elf.build_id(programs() / "dwz")).stdout
    assert not is_whole(of(one, "ads"), "dwz")

    before = set(listed(of(one, "ads")))
    publish("ads", "split", "split.dwp")
    assert "the server keeps" in publish("ads", "--withdraw", "split", "split.dwp", status=1).stderr
    (package,) = set(listed(of(one, "ads"))) - before
    publish("ads", "--withdraw", package)
    assert set(listed(of(one, "ads"))) == before


# ---- With a bucket ----


def test_any_replica_answers_from_any_others_upload_until_it_is_withdrawn(start):
    first, second, third = (of(start(), "ads") for _ in range(3))
    assert not is_whole(third, "dwz")
    upload(first, programs() / "dwz.debug")
    build_id = bytes.fromhex(elf.build_id(programs() / "dwz"))
    assert third.symbolize(build_id, [0x1000])[0]["status"] != "unknown-module"
    upload(second, programs() / "common.dwz")
    wait_until(lambda: is_whole(third, "dwz"), "the dwz file")
    assert withdraw(first, build_id) == 200
    wait_until(lambda: third.symbolize(build_id, [0])[0]["status"] == "unknown-module", "the news")


def test_a_bucket_is_listed_in_pages(start, tmp_path):
    check_pages(of(start(), "ads"), tmp_path)


def test_gdb_shows_a_variable_from_a_file_that_came_through_the_proxy(start, tmp_path):
    need("gdb")
    script = "gcc -g a.c -o whole; objcopy --only-keep-debug whole debug; strip whole -o app"
    source = "struct { int answer; } config = {42};\nint main(void) { return 0; }\n"
    folder = build(script, {"a.c": source}, tools=["gcc"])
    with Proxy([start() for _ in range(3)]) as proxy:
        ads = of(proxy, "ads")
        large = padded(folder / "debug", tmp_path / "large", 10 * MIB)
        build_id = bytes.fromhex(upload(ads, folder / "app", large)[0]["build_id"])
        assert fetch(ads, build_id, "executable").body == (folder / "app").read_bytes()
        (tmp_path / "headers").write_text("Authorization: Bearer ads-reader\n")
        env = QUIET_ENV | {
            "DEBUGINFOD_URLS": ads.url,
            "DEBUGINFOD_HEADERS_FILE": str(tmp_path / "headers"),
            "DEBUGINFOD_CACHE_PATH": str(tmp_path / "cache"),
        }
        options = ["-nx", "-batch", "-iex", "set debuginfod enabled on", "-ex", "print config"]
        assert "{answer = 42}" in run("gdb", *options, folder / "app", env=env).stdout


def test_a_damaged_object_is_not_used_and_an_upload_mends_it(start, s3, module):
    replica = start()
    ads = of(replica, "ads")
    upload(ads, module.path)
    (key,) = (key for key in s3.list("uploads") if module.build_id.hex() in key)
    assert s3.put(key, module.path.read_bytes().replace(b"first", b"worst"))
    assert "is damaged" in ask(ads, module)["reason"]
    upload(ads, module.path)
    module.check(ask(ads, module))


def test_killing_a_replica_at_any_point_loses_nothing_that_got_200(start, tmp_path):
    """It dies as the file arrives, as it is checked, as it is stored, and after the reply."""

    def has_child(name):
        children = Path(f"/proc/{replica.daemon.pid}/task").glob("*/children")
        return any(
            name in read(f"/proc/{pid}/comm")
            for path in children
            if read(path.with_name("comm")) == "upload\n"
            for pid in read(path).split()
        )

    def read(path):
        try:
            return Path(path).read_text()
        except OSError:
            return ""

    moments = [
        lambda: list(replica.sandbox.cache_dir.glob("v1/tmp/*")),
        lambda: has_child("symd-index"),
        lambda: has_child("symd-fetch"),
        lambda: False,
    ]
    survivor = of(start(), "ads")
    for moment in moments:
        module, replica = sample(build_id=ID).twin(tmp_path, next(NUMBERS)), start()
        path = padded(module.path, tmp_path / "large", 8 * MIB)
        command = [str(arg) for arg in curl_command(of(replica, "ads"), path, wait=False)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=QUIET_ENV, text=True) as curl:
            while curl.poll() is None and not moment():
                os.sched_yield()
            replica.daemon.kill()
            is_promised = re.search(r"\n200$", curl.communicate()[0])
        if is_promised or module.build_id.hex() in listed(survivor):
            assert fetch(survivor, module.build_id).body == path.read_bytes()
            module.check(ask(survivor, module))
    assert is_promised


def test_a_daemon_stops_though_an_upload_waits_for_the_bucket(tmp_path):
    def behave(asked):
        return bucket.hang(asked) if asked.method == "PUT" else Bucket()(asked)

    with (
        FakeServer(behave) as bucket,
        Replica("--bucket", f"{bucket.url}/b", *token_options(tmp_path)) as replica,
        ThreadPoolExecutor() as pool,
    ):
        outcome = pool.submit(try_upload, of(replica, "ads"), sample().path)
        wait_until(lambda: any(asked.method == "PUT" for asked in bucket.asked), "the upload")
        wait_until(lambda: replica.daemon.process.terminate() or not replica.daemon.running, "exit")
        assert outcome.result()[0] != 200


def test_killing_the_bucket_fails_the_upload_and_known_modules_go_on(start, s3, module, tmp_path):
    """The last test, since it ends the server."""
    replica, other = start(), sample(build_id=ID).twin(tmp_path, next(NUMBERS))
    ads = of(replica, "ads")
    upload(ads, module.path)
    module.check(ask(ads, module))
    os.kill(s3.pid, signal.SIGSTOP)
    with ThreadPoolExecutor() as pool:
        outcome = pool.submit(try_upload, ads, other.path)
        wait_until(lambda: ads.metrics()["uploads"], "the upload")
        os.kill(s3.pid, signal.SIGKILL)
        status, reply = outcome.result()
    assert status == 503
    assert "the bucket" in reply["error"]
    module.check(ask(ads, module))
    assert ask(ads, other)["status"] == "failed"
    assert not files_under(replica.sandbox.cache_dir / "v1/tmp")
