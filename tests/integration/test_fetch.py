"""debuginfod and the bucket at their worst, played by stand-ins. test_fleet.py has real ones."""

import itertools
import socket
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

from support import elf
from support.faults import children, is_alive, symd_with_indexer
from support.paths import HELPERS
from support.samples import sample
from support.sandbox import wait_until
from support.web import FakeServer, Replica

KEYS = {"AWS_ACCESS_KEY_ID": "TESTKEYID", "AWS_SECRET_ACCESS_KEY": "test-secret"}


def files_of(*samples):
    """The behaviour of a sound debuginfod."""
    files = {}
    for module in samples:
        files[f"/buildid/{module.build_id.hex()}/debuginfo"] = module.debug_file.read_bytes()
        files[f"/buildid/{module.build_id.hex()}/executable"] = module.stripped.read_bytes()
    return lambda asked: (200, files[asked.path]) if asked.path in files else (404, b"")


class Objects(dict):
    """The behaviour of a sound bucket named "b"."""

    def __call__(self, asked):
        url = urlsplit(asked.path)
        if asked.method == "PUT":
            self[url.path] = asked.body
            return 200, b""
        if not url.query:
            return (200, self[url.path]) if url.path in self else (404, b"")
        prefix = "/b/" + parse_qs(url.query)["prefix"][0]
        keys = "".join(f"<Key>{key[3:]}</Key>" for key in self if key.startswith(prefix))
        return 200, f"<ListBucketResult>{keys}</ListBucketResult>".encode()


@pytest.fixture
def started():
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def debuginfod(started):
    return started(FakeServer(files_of(sample(), sample("second"))))


@pytest.fixture
def bucket(started):
    return started(FakeServer(Objects()))


def ask(replica, module=None, **members):
    module = module or sample()
    return replica.http.symbolize(module.build_id, [module.address], **members)[0]


def ask_now(replica):
    """A load has the daemon look at its sources again, where otherwise it waits two seconds."""
    replica.http.post(f"/v1/modules/{sample().build_id.hex()}/load", parts=["lines"])
    return ask(replica)


def with_files(replica):
    elf.install_debug_file(sample().path, replica.sandbox.debug_dir)
    return replica


def litter(replica):
    return list(replica.sandbox.cache_dir.glob("v1/tmp/*"))


# debuginfod


def test_a_host_s_stripped_binary_gets_its_debug_file_and_no_more(sandbox, debuginfod):
    sandbox.env["DEBUGINFOD_URLS"] = f"{debuginfod.url}\r"
    sample().check(sandbox.symctl.lookup(sample().stripped, [sample().address])[0])
    sample("third").check(sandbox.symctl.lookup(sample("third").path, [sample().address])[0])
    assert [a.path for a in debuginfod.asked] == [f"/buildid/{sample().build_id.hex()}/debuginfo"]


def test_an_empty_option_turns_the_variable_off(started, debuginfod):
    replica = started(Replica("--debuginfod=", env={"DEBUGINFOD_URLS": debuginfod.url}))
    assert (ask(replica)["status"], debuginfod.asked) == ("unknown-module", [])


def test_each_file_comes_once_and_counts_toward_the_disk_budget(started, debuginfod):
    replica = started(Replica("--debuginfod", debuginfod.url))
    sample().check(ask(replica))
    sample().check(ask(replica, offset=True))
    assert [Path(asked.path).name for asked in debuginfod.asked] == ["debuginfo", "executable"]
    stored = [path for path in replica.sandbox.cache_dir.rglob("*") if path.is_file()]
    assert replica.http.metrics()["cache_bytes"] >= sum(path.stat().st_size for path in stored)
    assert not litter(replica)


def test_a_download_that_hangs_blocks_nothing_and_ends_at_its_deadline(started, debuginfod):
    replica = started(Replica("--debuginfod", debuginfod.url, "--fetch-timeout", 3, "--jobs", 1))
    sound = debuginfod.behave
    hangs = sample().build_id.hex()
    debuginfod.behave = lambda asked: (debuginfod.hang if hangs in asked.path else sound)(asked)
    assert ask(replica, timeout_ms=20)["status"] == "pending"
    sample("second").check(ask(replica, sample("second")))

    answer = ask(replica)
    assert (answer["status"], "--fetch-timeout" in answer["reason"]) == ("failed", True)
    assert sum(hangs in asked.path for asked in debuginfod.asked) == 1
    assert not litter(replica)


def test_stopping_ends_a_download(started, debuginfod):
    debuginfod.behave = debuginfod.hang
    replica = started(Replica("--debuginfod", debuginfod.url))
    ask(replica, timeout_ms=1)
    wait_until(lambda: debuginfod.asked, "the download")
    helpers = children(replica.daemon.pid)
    replica.daemon.stop()
    assert helpers
    assert not any(map(is_alive, helpers))
    assert not litter(replica)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (lambda: sample("second").path.read_bytes(), "another build id"),
        (lambda: b"<html>Please sign in</html>" * 9, "ELF"),
        (lambda: b"x" * (2 << 20), "too large"),
        (lambda: itertools.repeat(b"x" * 65536, 1024), "too large"),
    ],
    ids=["other module", "not ELF", "large", "large with no length"],
)
def test_a_wrong_file_is_refused_and_not_kept(started, debuginfod, body, cause):
    debuginfod.behave = lambda _: (200, body())
    replica = started(Replica("--debuginfod", debuginfod.url, "--fetch-size", 1_000_001))
    answer = ask(replica)
    assert (answer["status"], answer["frames"]) == ("unknown-module", [])
    assert cause in replica.daemon.log
    assert [p.name for p in replica.sandbox.cache_dir.rglob("*") if p.is_file()] == ["lock"]


@pytest.mark.parametrize("sent", [b"", b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n\x7fELF"])
def test_a_transfer_that_breaks_off_is_no_miss(started, debuginfod, sent):
    debuginfod.behave = lambda _: (0, sent)
    answer = ask(started(Replica("--debuginfod", debuginfod.url)))
    assert (answer["status"], "cannot download" in answer["reason"]) == ("failed", True)


def test_an_empty_answer_is_called_so(started, debuginfod):
    debuginfod.behave = lambda _: (200, b"")
    answer = ask(started(Replica("--debuginfod", debuginfod.url)))
    assert (answer["status"], "holds no file" in answer["reason"]) == ("failed", True)


def redirect(url):
    return 0, f"HTTP/1.0 302 Found\r\nLocation: {url}\r\nContent-Length: 0\r\n\r\n".encode()


def test_redirects_are_followed_but_not_for_ever(started, debuginfod):
    mirror = started(FakeServer(lambda asked: redirect(debuginfod.url + asked.path)))
    sample().check(ask(started(Replica("--debuginfod", mirror.url))))

    mirror.behave = lambda asked: redirect(asked.path)
    answer = ask(started(Replica("--debuginfod", mirror.url)))
    assert (answer["status"], "redirects more than" in answer["reason"]) == ("failed", True)


def test_one_server_s_redirects_do_not_hide_a_slower_one_s_file(started, debuginfod):
    looping = started(FakeServer(lambda asked: redirect(asked.path)))
    sound = debuginfod.behave
    debuginfod.behave = lambda a: sound(a) if debuginfod.asked[1:] else debuginfod.hang(a)
    sample().check(ask(started(Replica("--debuginfod", f"{looping.url} {debuginfod.url}"))))


def test_debuginfod_s_variables_apply(sandbox, started, debuginfod, tmp_path):
    (tmp_path / "headers").write_text("X-Team: crashes\n")
    sandbox.env["DEBUGINFOD_URLS"] = debuginfod.url
    sandbox.env["DEBUGINFOD_HEADERS_FILE"] = str(tmp_path / "headers")
    sample().check(sandbox.symctl.lookup(sample().stripped, [sample().address])[0])
    assert debuginfod.asked[0].headers["X-Team"] == "crashes"

    small = started(Replica("--debuginfod", debuginfod.url, env={"DEBUGINFOD_MAXSIZE": "512"}))
    assert (ask(small)["status"], "too large" in small.daemon.log) == ("unknown-module", True)

    debuginfod.behave = debuginfod.hang
    hasty = started(Replica("--debuginfod", debuginfod.url, env={"DEBUGINFOD_TIMEOUT": "1"}))
    assert "timed out" in ask(hasty)["reason"]


def test_a_download_starts_afresh_after_a_reset(started, debuginfod):
    def reset_midway():
        yield sample().debug_file.read_bytes()[:1001]
        raise ConnectionError

    sound = debuginfod.behave
    debuginfod.behave = lambda a: sound(a) if debuginfod.asked[1:] else (200, reset_midway())
    sample().check(ask(started(Replica("--debuginfod", debuginfod.url))))


@pytest.mark.parametrize(
    ("http_status", "memory", "status", "then"),
    [
        (404, "--outage-memory", "unknown-module", "unknown-module"),
        (404, "--miss-memory", "unknown-module", "ok"),
        (503, "--outage-memory", "failed", "ok"),
    ],
)
def test_a_miss_and_an_outage_are_remembered_apart(
    started, debuginfod, http_status, memory, status, then
):
    sound, debuginfod.behave = debuginfod.behave, lambda _: (http_status, b"")
    replica = started(Replica("--debuginfod", debuginfod.url, memory, 0.3))
    assert ask(replica)["status"] == status
    debuginfod.behave = sound
    debuginfod.asked.clear()
    wait_until(lambda: ask_now(replica)["status"] == then, "the memory to fade")
    assert bool(debuginfod.asked) == (then == "ok")


# The bucket


def closed_port(started):
    unused = started(socket.socket())
    unused.bind(("127.0.0.1", 0))
    return f"http://127.0.0.1:{unused.getsockname()[1]}"


@pytest.mark.parametrize("fault", ["down", "hangs", "refuses", "fails", "not S3"])
def test_a_bucket_that_fails_costs_only_time(started, bucket, fault):
    denial = b"<Error><Code>AccessDenied</Code><Id>TESTKEYID</Id></Error>"
    answers = {"refuses": (403, denial), "fails": (500, b""), "not S3": (200, b"<html>")}
    bucket.behave = bucket.hang if fault == "hangs" else lambda _: answers[fault]
    url = closed_port(started) if fault == "down" else bucket.url
    options = ["--fetch-timeout", 1 if fault == "hangs" else 60, "--outage-memory", 600]
    replica = with_files(started(Replica("--bucket", f"{url}/b", *options, env=KEYS)))

    sample().check(ask(replica))
    failures = replica.http.metrics()["bucket_failures_total"]
    unsure = ask(replica, sample("second"))
    assert (unsure["status"], "cannot read the bucket" in unsure["reason"]) == ("failed", True)
    assert replica.http.metrics()["bucket_failures_total"] == failures > 0
    assert not any(secret in replica.daemon.log + unsure["reason"] for secret in KEYS.values())


def test_a_bucket_that_refuses_writes_is_still_read(started, bucket):
    options = ["--bucket", f"{bucket.url}/b/some/prefix/"]
    sample().check(ask(with_files(started(Replica(*options)))))
    objects = bucket.behave
    assert all(key.startswith("/b/some/prefix/cache/v1/") for key in objects)
    bucket.behave = lambda asked: (403, b"") if asked.method == "PUT" else objects(asked)

    reader = started(Replica(*options))
    elf.install_debug_file(sample("second").path, reader.sandbox.debug_dir)
    sample("second").check(ask(reader, sample("second")))
    sample().check(ask(reader))


def flip(data):
    return data[:-9] + bytes([data[-9] ^ 1]) + data[-8:]


@pytest.mark.parametrize("damage", ["flipped", "cut", "empty", "other module"])
def test_a_damaged_object_is_refused_and_replaced(started, bucket, damage):
    options, objects = ["--bucket", f"{bucket.url}/b"], bucket.behave
    writer = with_files(started(Replica(*options)))
    elf.install_debug_file(sample("second").path, writer.sandbox.debug_dir)
    ask(writer), ask(writer, sample("second"))
    sound = dict(objects)
    for kind in ("symbols", "lines"):
        (key,) = (k for k in objects if f"{sample().build_id.hex()}/{kind}/" in k)
        (other,) = (
            v for k, v in sound.items() if f"{sample('second').build_id.hex()}/{kind}/" in k
        )
        data = objects[key]
        objects[key] = {"flipped": flip(data), "cut": data[:100], "empty": b""}.get(damage, other)

    bare = started(Replica(*options))
    assert (ask(bare)["frames"], bare.http.metrics()["bucket_refusals_total"]) == ([], 2)
    sample().check(ask(with_files(started(Replica(*options)))))
    assert objects == sound


def publish(sandbox, url, *modules):
    sandbox.symctl("publish", "--bucket", url, *(module.path for module in modules))


def refusal(status, code):
    return status, f"<Error><Code>{code}</Code></Error>".encode()


@pytest.mark.parametrize(("status", "code"), [(403, "InvalidObjectState"), (400, "KMSDisabled")])
def test_an_unreadable_object_fails_its_own_module_alone(sandbox, started, bucket, status, code):
    publish(sandbox, f"{bucket.url}/b", sample(), sample("second"))
    objects, archived = bucket.behave, f"/{sample().build_id.hex()}/"
    bucket.behave = lambda a: refusal(status, code) if archived in a.path else objects(a)

    replica = started(Replica("--bucket", f"{bucket.url}/b", "--outage-memory", 600))
    for answer in (ask(replica), ask_now(replica)):
        assert (answer["status"], code in answer["reason"]) == ("failed", True)
    sample("second").check(ask(replica, sample("second")))
    assert replica.http.symbolize(b"none", [1])[0]["status"] == "unknown-module"


def test_routine_refusals_are_outlasted(sandbox, bucket):
    objects = bucket.behave
    faults = [refusal(503, "SlowDown"), refusal(400, "RequestTimeout"), (0, b""), (429, b"")]
    bucket.behave = lambda a: faults.pop() if faults and a.method == "PUT" else objects(a)
    publish(sandbox, f"{bucket.url}/b", sample())
    assert (faults, any("/lines/" in key for key in objects)) == ([], True)


def page(keys, token=None):
    text = "".join(f"<Key>{key}</Key>" for key in keys)
    if token is not None:
        text += f"<IsTruncated>true</IsTruncated><NextContinuationToken>{token}"
        text += "</NextContinuationToken>"
    return 200, f"<ListBucketResult>{text}</ListBucketResult>".encode()


def test_a_listing_is_followed_to_its_end(sandbox, started, bucket):
    publish(sandbox, f"{bucket.url}/b", sample())
    objects = bucket.behave

    def in_pages(asked):
        query = parse_qs(urlsplit(asked.path).query)
        token = query.get("continuation-token", [""])[0]
        if not query or token == 'a&"b+=':
            return objects(asked)
        strays = (f"{query['prefix'][0]}a-stray-object-{i:010}" for i in range(1000))
        return page(strays, "a&amp;&quot;b+=") if token else page([], "2")

    bucket.behave = in_pages
    sample().check(ask(started(Replica("--bucket", f"{bucket.url}/b"))))


@pytest.mark.parametrize("answer", [page([], ""), page([], "same"), (200, b"<ListBucketResult>")])
def test_a_listing_that_is_cut_short_is_no_miss(started, bucket, answer):
    bucket.behave = lambda _: answer
    unsure = ask(started(Replica("--bucket", f"{bucket.url}/b")))
    assert (unsure["status"], "listing" in unsure["reason"]) == ("failed", True)


def test_a_virtual_host_and_a_path_lead_to_the_same_objects(sandbox, started, bucket):
    def by_host(asked):
        url = urlsplit(asked.path)
        if url.query and url.path != "/":
            return refusal(404, "NoSuchKey")
        return bucket.behave(replace(asked, path=f"/b{asked.path}"))

    host = started(FakeServer(by_host))
    publish(sandbox, f"{host.url}/team/symbols", sample())
    for url in (f"{host.url}/team/symbols", f"{bucket.url}/b/team/symbols"):
        sample().check(ask(started(Replica("--bucket", url))))


def test_temporary_keys_are_read_again_even_within_a_transfer(sandbox, started, bucket, tmp_path):
    def renew(name):
        lines = ["\ufeff[default]", "aws_access_key_id=OTHER", "[fleet]", "# by the agent"]
        lines += [f"aws_access_key_id = {name}", "aws_secret_access_key = test-secret"]
        (tmp_path / "new").write_text("\r\n".join([*lines, f"aws_session_token = {name}=="]))
        (tmp_path / "new").rename(tmp_path / "keys")

    def expire(asked):
        if asked.headers["x-amz-security-token"] == "NEW==":
            return objects(asked)
        renew("NEW")
        return refusal(400, "ExpiredToken")

    publish(sandbox, f"{bucket.url}/b", sample(), sample("second"))
    renew("OLD")
    env = {"AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "keys"), "AWS_PROFILE": "fleet"}
    replica = started(Replica("--bucket", f"{bucket.url}/b", env=env))
    sample().check(ask(replica))
    assert "Credential=OLD/" in bucket.asked[-1].headers["Authorization"]

    objects, bucket.behave = bucket.behave, expire
    sample("second").check(ask(replica, sample("second")))
    assert "Credential=NEW/" in bucket.asked[-1].headers["Authorization"]

    (tmp_path / "keys").unlink()
    bucket.asked.clear()
    assert str(tmp_path / "keys") in ask(replica, sample("third"))["reason"]
    assert not bucket.asked


def test_the_best_part_is_taken_and_a_user_s_is_never_uploaded(started, bucket):
    options = ["--bucket", f"{bucket.url}/b"]
    for file in (sample().stripped, sample().path):
        writer = started(Replica(*options))
        elf.install_debug_file(file, writer.sandbox.debug_dir)
        ask(writer)
    assert sum("/lines/" in key for key in bucket.behave) == 2

    reader = started(Replica(*options))
    sample().check(ask(reader))
    private = sample("private")
    private.check(reader.sandbox.symctl.lookup(private.path, [private.address])[0])
    assert not any(private.build_id.hex() in key for key in bucket.behave)


def test_credentials_reach_the_bucket_alone(sandbox, bucket, debuginfod, tmp_path):
    (tmp_path / "aws-access-key-id").write_text("FROMSYSTEMD\r\n")
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/credentials").write_text("[default]\naws_access_key_id=FROMHOME\n")
    sandbox.env |= {"CREDENTIALS_DIRECTORY": str(tmp_path), "HOME": str(tmp_path)}
    sandbox.env |= {"AWS_SECRET_ACCESS_KEY": "test-secret", "AWS_SESSION_TOKEN": "test-session"}
    sandbox.env["AWS_REGION"] = "eu-test-1\r"
    spy = '#!/bin/sh\n{{ echo "$0 $*"; env; }} > {0}/seen.$$\nexec {1} "$@"\n'.format
    symd = symd_with_indexer(sandbox, spy(tmp_path, HELPERS / "symd-index"))
    fetch = symd.parents[1] / "libexec/symd/symd-fetch"
    fetch.write_text(spy(tmp_path, HELPERS / "symd-fetch"))
    fetch.chmod(0o755)
    options = ["--verbose", "--bucket", f"{bucket.url}/b", "--debuginfod", debuginfod.url]
    daemon = sandbox.start_daemon(*options, program=symd)
    sample().check(sandbox.symctl.lookup(sample().build_id.hex(), [sample().address])[0])

    for asked in bucket.asked:
        assert "Credential=FROMSYSTEMD/" in asked.headers["Authorization"]
        assert "/eu-test-1/s3/" in asked.headers["Authorization"]
        assert asked.headers["x-amz-security-token"] == "test-session"
    runs = [path.read_text().split("\n", 1) for path in tmp_path.glob("seen.*")]
    assert {Path(command.split()[0]).name for command, _ in runs} == {"symd-index", "symd-fetch"}
    for command, variables in runs:
        assert "test-se" not in command + daemon.log
        assert ("test-secret" in variables) == ("SYMD_BUCKET" in variables)
    assert not any(asked.headers["Authorization"] for asked in debuginfod.asked)
