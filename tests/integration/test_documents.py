"""Whole minidumps, profiles and Mozilla's stacks over HTTP."""

import gzip
import json
import random
import socket
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from support import elf, known, minidumps, pprof
from support.breakpad import sym_of
from support.documents import FORM, bodies_about, dump_in, form, library, missing, stacks
from support.fleet import QUIET_ENV
from support.inputs import compile_program
from support.minidumps import crashpad_dump, lldb_dump, written_dump, x86_64_context
from support.process import need, run
from support.samples import LINE, sample
from support.sandbox import wait_until
from support.stacks import TAIL, chain_program, functions
from support.uploads import token_options, upload
from support.web import PROTOBUF, FakeServer, Replica

CHAIN = ["leaf", "compare", "through_libc", *TAIL]
LIBC = Path(minidumps.LIBC)
LLD = "-no-pie -fuse-ld=lld -B/usr/lib/llvm-22/bin"
GZIP = {"Content-Encoding": "gzip"}
MIB = 1 << 20


def post(http, path, body, headers=None):
    response = http.send("POST", f"{path}?timeout_ms=30000", body, headers)
    assert response.status == 200, response.body
    return response


def refusal(http, path, body, headers=None):
    response = http.send("POST", path, body, headers)
    return response.status, response.json["error"]


@pytest.fixture(scope="module")
def replica():
    with Replica("--debug-dir", "/usr/lib/debug") as started:
        programs = [chain_program(), chain_program(LLD), known.program()]
        for path in LIBC, sample().path, *programs:
            elf.install_debug_file(path, started.sandbox.debug_dir)
        yield started


@pytest.fixture
def http(replica):
    return replica.http


@pytest.fixture(scope="module")
def dump(tmp_path_factory):
    return crashpad_dump(tmp_path_factory.mktemp("dump"), chain_program(), "crash", "libc")


@pytest.fixture
def tenants(tmp_path):
    need("curl")
    with Replica(*token_options(tmp_path)) as started:
        yield replace(started.http, token="ads"), replace(started.http, token="maps")


# ---- Minidumps ----


def check_against_symctl(replica, dump):
    """They differ only in the modules without frames, which symctl finds on this machine."""
    ours = post(replica.http, "/v1/minidump", dump.read_bytes()).json
    theirs = replica.sandbox.symctl.json("core", dump)
    in_use = {frame.get("module") for thread in theirs["threads"] for frame in thread["frames"]}
    for report in ours, theirs:
        for module in report["modules"]:
            if module["path"] not in in_use:
                assert module.pop("status") in ("ok", "unused")
                module.pop("problem", None)
        assert all(w.split(": ")[0] not in in_use for w in report.pop("warnings", []))
    for our_thread, thread in zip(ours["threads"], theirs["threads"], strict=True):
        assert our_thread["frames"] == thread["frames"]
    assert ours == theirs
    return ours


@pytest.mark.parametrize(("writer", "flags"), [("crashpad", ""), ("crashpad", LLD), ("lldb", "")])
def test_a_report_is_what_symctl_prints(replica, tmp_path, writer, flags):
    program, args = chain_program(flags), ("crash", "libc")
    dump = (
        lldb_dump(program, *args) if writer == "lldb" else crashpad_dump(tmp_path, program, *args)
    )
    (thread,) = check_against_symctl(replica, dump)["threads"]
    assert (functions(thread, program), thread["stop"]) == (CHAIN, "end-of-stack")


def test_threads_and_cut_dumps_are_as_symctl_has_them(replica, dump, tmp_path):
    threaded = crashpad_dump(tmp_path, chain_program(), "crash", "signal")
    assert len(check_against_symctl(replica, threaded)["threads"]) == 2
    (tmp_path / "cut").write_bytes(dump.read_bytes()[:-100])
    assert check_against_symctl(replica, tmp_path / "cut")["truncated"]


@pytest.mark.parametrize(
    ("how", "message"),
    [("assert", "Assertion `apples == 3' failed."), ("throw", "of type std::out_of_range")],
)
def test_a_dump_with_the_heap_has_its_message(replica, how, message):
    program = compile_program("faults.cc", flags="-g -O1 -static", compiler="g++")
    elf.install_debug_file(program, replica.sandbox.debug_dir)
    report = check_against_symctl(replica, lldb_dump(program, how, style="modified-memory"))
    assert report["message"].endswith(message)
    assert report["signature"].startswith("SIGABRT | ")


def test_a_symbol_file_unwinds_a_dump(tenants, tmp_path):
    program, (ads, _) = chain_program("-gdwarf-4 -no-pie"), tenants
    upload(ads, sym_of(program), LIBC)
    body = crashpad_dump(tmp_path, program, "crash", "libc").read_bytes()
    (thread,) = post(ads, "/v1/minidump", body).json["threads"]
    assert functions(thread, program) == CHAIN


def test_forms_and_gzip_give_the_same_report(http, dump):
    data = dump.read_bytes()
    report = post(http, "/v1/minidump", data).body
    sparse = gzip.compress(data + bytes(20 * MIB))
    for body, headers in [
        (gzip.compress(data), {}),
        (gzip.compress(data[:999]) + gzip.compress(data[999:]), GZIP),
        (form(prod=b"app", upload_file_minidump=data, log=b"\r\n--"), FORM),
        (gzip.compress(form(upload_file_minidump=data)), FORM | GZIP),
        (form(upload_file_minidump=sparse), FORM),
    ]:
        assert post(http, "/v1/minidump", body, headers).body == report

    need("curl")
    fields = ["-F", "ver=1.0", "-F", f"upload_file_minidump=@{dump}"]
    assert run("curl", "-fs", *fields, f"{http.url}/v1/minidump", env=QUIET_ENV).raw == report


def test_crashpads_own_handler_uploads_a_dump(http, tmp_path):
    database = tmp_path / "crashpad"
    written = crashpad_dump(tmp_path, chain_program(), "crash", "libc")
    (notes,) = database.glob("pending/*.meta")
    written.rename(notes.with_suffix(".dmp"))
    with (database / "settings.dat").open("r+b") as settings:
        settings.seek(8)
        settings.write(struct.pack("<I", 1))  # the user agrees to uploads

    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    options = [f"--database={database}", f"--url={http.url}/v1/minidump", "--no-rate-limit"]
    options += [f"--initial-client-fd={theirs.fileno()}", "--shared-client-connection"]
    command = [minidumps.CRASHPAD, *options]
    with ours, theirs, subprocess.Popen(command, pass_fds=[theirs.fileno()], env={}) as handler:
        try:
            wait_until(lambda: not notes.exists(), "the upload")
        finally:
            handler.kill()
    # It keeps the reply, as the report's id.
    kept = (database / "completed" / notes.name).read_bytes()
    (thread,) = json.loads(kept[kept.index(b'{"pid"') :])["threads"]
    assert functions(thread, chain_program()) == CHAIN


def test_damage_gives_a_report_or_a_refusal(http, dump):
    chance, data = random.Random(1), dump.read_bytes()
    for _ in range(100):
        body = bytearray(data)
        for _ in range(20):
            body[int(len(body) * chance.random() ** 3)] = chance.randrange(256)
        response = http.send("POST", "/v1/minidump", bytes(body))
        assert response.status in (200, 400, 413)
        assert ("threads" in response.json) == (response.status == 200)


# ---- Profiles ----


def test_a_profile_is_what_symctl_writes(replica):
    program = known.program()
    profile = pprof.unsymbolized(program, list(known.marks(program))).SerializeToString()
    theirs = replica.sandbox.symctl("pprof", "-", stdin=profile).raw
    assert max(len(location.line) for location in pprof.new_profile(theirs).location) > 2
    for body, headers in (profile, PROTOBUF), (gzip.compress(profile), {}):
        response = post(replica.http, "/v1/pprof", body, headers)
        assert (response.body, missing(response)) == (theirs, {})


def test_every_location_of_a_long_profile_gets_its_own_modules_name(http):
    module = sample()
    profile = pprof.unsymbolized(module.path, [module.address] * 3000)
    profile.string_table.extend(["/lib/other.so", "0badc0de", "[vdso]"])
    profile.mapping.add(id=8, memory_start=1, memory_limit=2, filename=5, build_id=6)
    profile.mapping.add(id=9, memory_start=2, memory_limit=3, filename=7)
    for number, location in enumerate(profile.location):
        location.mapping_id = 9 - number % 3
    response = post(http, "/v1/pprof", profile.SerializeToString())
    named = pprof.new_profile(response.body)
    assert [[n.line for n in place.line] for place in named.location] == [[], [], [LINE]] * 1000
    assert missing(response) == dict.fromkeys(["[vdso]/", "other.so/0badc0de"], "unknown-module")


# ---- Mozilla's API ----


@pytest.mark.parametrize("source", ["elf", "sym"])
@pytest.mark.parametrize("flags", ["", "-no-pie"])
def test_stacks_get_the_calls_of_the_source(tenants, flags, source):
    program, (ads, _) = known.program(f"-gdwarf-4 {flags}"), tenants
    upload(ads, program if source == "elf" else sym_of(program))
    marks = known.marks(program)
    (result,) = post(ads, "/symbolicate/v5", stacks(program, marks)).json["results"]
    assert result["found_modules"] == {"/".join(library(program)): True}

    right = {(mark, tuple(f.line for f in chain)) for mark, chain in known.expected()}
    starts = {symbol.address: symbol.name for symbol in elf.symbols(program)}
    for number, (address, frame) in enumerate(zip(marks, result["stacks"][0], strict=True)):
        assert (frame["frame"], frame["module"]) == (number, program.name)
        calls = [*frame.get("inlines", []), frame]
        assert (marks[address], tuple(call["line"] for call in calls)) in right
        assert starts[address - int(frame["function_offset"], 16)].startswith(frame["function"])


def test_modules_are_found_or_not_or_never_sought(http):
    module = sample()
    ours, absent, idle = (
        library(module.path),
        ["a.so", "AB" * 16 + "0"],
        ['"b".so', "CD" * 16 + "0"],
    )
    foreign = ["xul.pdb", "44E4EC8C2F41492B9369D6B9A059577C2"]
    frames = [[0, module.address + 1], [1, 16], [3, 16], [-1, 16], [0, -1], [0, 1 << 40]]
    job = {"memoryMap": [ours, absent, idle, foreign, ours], "stacks": [frames, []], "version": 5}
    (result,) = http.post("/symbolicate/v5", **job)["results"]
    assert http.post("/symbolicate/v5", jobs=[job, job])["results"] == [result, result]

    keys = ["/".join(entry) for entry in (ours, absent, idle, foreign)]
    assert result["found_modules"] == dict(zip(keys, [True, False, None, False], strict=True))
    (named, *bare), empty = result["stacks"]
    assert (named["function"], named["function_offset"], named["line"]) == ("first", "0x1", LINE)
    assert empty == []
    assert [list(frame.values()) for frame in bare] == [
        [1, "a.so", "0x10"],
        [2, "xul.pdb", "0x10"],
        [3, "<unknown>", "0x10"],
        [4, "full", "-0x1"],
        [5, "full", hex(1 << 40)],
    ]


# ---- All three ----


def test_each_says_what_a_module_lacks_and_serves_only_its_tenant(tenants):
    module, (ads, maps) = sample(), tenants
    bodies = bodies_about(module)

    def lacks(http):
        replies = [post(http, path, body) for path, body in bodies.items()]
        assert all(
            key.startswith("full/" + module.build_id[:16].hex())
            for r in replies
            for key in missing(r)
        )
        texts = [replies[0].body, gzip.decompress(replies[1].body), replies[2].body]
        assert [b"first.c" in text for text in texts] == [not missing(r) for r in replies]
        return [next(iter(missing(reply).values()), None) for reply in replies]

    upload(ads, module.stripped)
    assert lacks(ads) == ["no-debug-info"] * 3
    upload(ads, module.debug_file)
    assert lacks(ads) == [None] * 3
    assert lacks(maps) == ["unknown-module"] * 3
    report = post(maps, "/v1/minidump", bodies["/v1/minidump"]).json
    assert (report["modules"][0]["status"], report["threads"][0]["stop"]) == (
        "unknown-module",
        "no-module",
    )
    upload(maps, module.debug_file)
    assert lacks(maps) == [None, "needs-file", None]

    metrics = ads.metrics()
    for route in "minidump", "pprof", "symbolicate":
        assert metrics[f'http_requests_total{{route="{route}",code="200"}}'] >= 4
    assert {replace(ads, token="").send("POST", path).status for path in bodies} == {401}


def test_a_name_stays_text_in_the_header(http):
    module = sample("absent")
    response = post(http, "/v1/minidump", dump_in(module, "a\r\nX-Evil: 1,=é"))
    assert missing(response) == {f"a__X-Evil__1____/{module.build_id.hex()}": "unknown-module"}


def test_a_deadline_gives_pending_and_a_client_may_leave():
    bodies = bodies_about(sample())
    with (
        FakeServer(lambda asked: server.hang(asked)) as server,
        Replica("--debuginfod", server.url) as replica,
    ):
        for path, body in bodies.items():
            response = replica.http.send("POST", f"{path}?timeout_ms=1", body)
            assert list(missing(response).values()) == ["pending"]
            with replica.http.connect() as connection:
                head = f"POST {path} HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n"
                connection.sendall(head.encode() + body)
        server.released.set()
        wait_until(lambda: not replica.http.metrics()["http_requests_in_flight"], "their end")


def test_what_is_wrong_is_refused_by_name(http, dump):
    data = dump.read_bytes()
    idle = minidumps.thread(1, x86_64_context(0x1010, 0x9000), 0x9000, bytes(64))
    many = [[f"{n}.so", f"{n:032X}0"] for n in range(257)]
    crowded = {"memoryMap": many, "stacks": [[[n, 0] for n in range(257)]]}
    twice = form(upload_file_minidump=data, other=data).replace(b"other", b"upload_file_minidump")
    for path, body, headers, status, cause in [
        ("/v1/minidump", b"", {}, 400, "not a minidump"),
        ("/v1/minidump", sample().path.read_bytes(), {}, 400, "not a minidump"),
        ("/v1/minidump", written_dump([idle], system="Win32NT"), {}, 400, "Windows"),
        ("/v1/minidump", written_dump([idle], processor=3), {}, 400, "cannot unwind"),
        ("/v1/minidump", gzip.compress(data)[:-9], GZIP, 400, "does not inflate"),
        ("/v1/minidump", data, {"Content-Encoding": "br"}, 415, "except with gzip"),
        ("/v1/minidump", form(file=data), FORM, 400, 'no field "upload_file_minidump"'),
        ("/v1/minidump", form(upload_file_minidump=data)[:-99], FORM, 400, "cut short"),
        ("/v1/minidump", twice, FORM, 400, "twice"),
        ("/v1/minidump", data, {"Content-Type": "multipart/form-data"}, 400, "damaged"),
        ("/v1/minidump?timeout_ms=soon", data, {}, 400, "whole number"),
        ("/v1/pprof", data, PROTOBUF, 400, "not a pprof profile"),
        ("/v1/pprof", b"", {}, 400, "not a pprof profile"),
        ("/symbolicate/v5", b"[", {}, 400, "not JSON"),
        ("/symbolicate/v5", b'{"stacks":[]}', {}, 400, "memoryMap"),
        ("/symbolicate/v5", b'{"memoryMap":[["a",1]],"stacks":[]}', {}, 400, "must be a string"),
        ("/symbolicate/v5", b'{"memoryMap":[],"stacks":[[[0,1]]]}', {}, 400, "in module 0"),
        ("/symbolicate/v5", b'{"memoryMap":[],"stacks":[[[-1,1.5]]]}', {}, 400, "whole numbers"),
        ("/symbolicate/v5", json.dumps(crowded).encode(), {}, 413, "256 debug ids"),
    ]:
        found_status, error = refusal(http, path, body, headers)
        assert (found_status, cause in error) == (status, True), error
    assert http.send("GET", "/v1/minidump").status == 405


def test_a_dump_with_too_many_frames_is_refused(http):
    module = sample()
    stack = struct.pack("<Q", 0x10000 + module.address + 1) * 1024
    context = x86_64_context(0x10000 + module.address, 0x90000)
    threads = [minidumps.thread(n + 1, context, 0x90000, stack) for n in range(257)]
    body = written_dump(threads, [minidumps.module(0x10000, 0x8000, "a", module.build_id.hex())])
    assert refusal(http, "/v1/minidump?timeout_ms=30000", body) == (
        413,
        "its stacks have more than 262144 frames",
    )


def test_inflated_bytes_have_a_limit_and_count_against_the_tenant(tmp_path):
    def padded_dump(size):
        return gzip.compress(dump_in(sample()).ljust(size, b"\0"))

    def queued():
        return maps.metrics()["queued_bytes"]

    limits = ["--http-body", "1M", "--user-bytes", "40M", *token_options(tmp_path)]
    with (
        FakeServer(lambda asked: server.hang(asked)) as server,
        Replica(*limits, "--debuginfod", server.url) as replica,
        ThreadPoolExecutor() as pool,
    ):
        ads, maps = (replace(replica.http, token=token) for token in ("ads", "maps"))
        status, error = refusal(ads, "/v1/minidump", padded_dump(16 * MIB + 1))
        assert (status, f"more than {16 * MIB} bytes" in error) == (413, True)

        body = padded_dump(16 * MIB)
        waiting = pool.submit(post, ads, "/v1/minidump", body)
        wait_until(lambda: queued() >= 32 * MIB, "the first to wait")
        assert refusal(ads, "/v1/minidump", body)[0] == 503
        assert maps.send("POST", "/v1/minidump?timeout_ms=1", body).status == 200
        server.released.set()
        waiting.result()
        wait_until(lambda: queued() < MIB, "the bytes to be given back")
