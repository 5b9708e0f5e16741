"""The HTTP routes of one replica."""

import base64
import errno
import json
import os
import random
import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from support import elf, known
from support.faults import descriptor_count, jobs_held_up
from support.inputs import compile_program
from support.paths import ROOT, SYMCTL, SYMD
from support.process import need
from support.samples import sample
from support.sandbox import wait_until
from support.stacks import RSP, TAIL, chain_program, take_sample, waiting
from support.web import PROTOBUF, Endpoint, FakeServer, Replica
from support.wire import Connection, answers, pb

TOKEN = "a-token-for-tests"
NAMES = "rax rdx rcx rbx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15".split()


def serve(replica, path):
    elf.install_debug_file(path, replica.sandbox.debug_dir)
    return bytes.fromhex(elf.build_id(path))


def route(name="symbolize"):
    return f"/v1/modules/{sample().build_id.hex()}/{name}"


def ask(endpoint, **members):
    return endpoint.symbolize(sample().build_id, [sample().address], **members)[0]


def serving(*args, **options):
    replica = Replica(*args, **options)
    serve(replica, sample().path)
    return replica


def read_all(connection):
    data = b""
    try:
        while chunk := connection.recv(1 << 16):
            data += chunk
    except ConnectionResetError:
        pass
    return data


def raw(endpoint, request):
    with endpoint.connect() as connection:
        connection.sendall(request)
        return read_all(connection)


@pytest.fixture(scope="module")
def replica():
    with serving(env={"SYMD_TOKEN": TOKEN}) as started:
        yield started


@pytest.fixture
def http(replica):
    return replica.http


@pytest.fixture
def remote(sandbox, http):
    """symctl on a host that has no daemon."""
    sandbox.env["SYMD_TOKEN"] = TOKEN
    yield lambda *args, **options: sandbox.symctl("--server", http.url, *args, **options)
    assert not sandbox.cache_dir.exists()


# Answers


def test_json_and_protobuf_give_the_source_s_own_inline_chains(replica, http):
    program = known.program()
    build_id, marks = serve(replica, program), known.marks(program)
    in_json = http.symbolize(build_id, marks)
    assert known.found(marks, in_json) == known.expected()

    batch = {"build_ids": [build_id], "addresses": list(marks)}
    for path in (f"/v1/modules/{build_id.hex()}/symbolize", "/v1/symbolize"):
        reply = http.call(path, id=7, symbolize={"batch": batch})
        assert (reply.id, answers(list(marks), reply.symbolize)) == (7, in_json)


@pytest.mark.parametrize(
    ("members", "flags"),
    [
        ({}, []),
        ({"demangle": False}, ["--no-demangle"]),
        ({"lines": False}, ["--no-lines"]),
        ({"offset": True, "return_addresses": True}, ["--offset", "--return-addresses"]),
        ({"data": True}, ["--data"]),
    ],
)
def test_results_are_byte_for_byte_what_symctl_prints(replica, http, remote, members, flags):
    program = compile_program("containers", compiler="g++")
    hex_id = serve(replica, program).hex()
    addresses = [hex(a) for a in random.Random(1).choices(range(0x6000), k=3000)]
    printed = replica.sandbox.symctl("lookup", "--json", *flags, hex_id, *addresses).lines
    assert any('"ok"' in line for line in printed)

    body = json.dumps({"addresses": addresses, **members}).encode()
    response = http.send("POST", f"/v1/modules/{hex_id}/symbolize", body)
    assert response.body.decode() == f'{{"results":[{",".join(printed)}]}}\n'
    assert remote("lookup", "--json", *flags, program, *addresses).lines == printed


def test_rules_and_names_are_what_symctl_prints(replica, http, remote):
    hex_id = serve(replica, chain_program()).hex()
    leaf = elf.symbol(chain_program(), "leaf")
    addresses = [hex(leaf.address + offset) for offset in (0, 1, 5, 1 << 40)]
    local = replica.sandbox.symctl
    rules = http.post(f"/v1/modules/{hex_id}/unwind-rules", addresses=addresses)["results"]
    assert rules == local.json_lines("rules", hex_id, *addresses)
    assert rules[0]["rule"]["cfa"] == "rsp+8"
    assert remote("rules", hex_id, *addresses).lines == local("rules", hex_id, *addresses).lines

    assert http.post(f"/v1/modules/{hex_id}/find", names=["leaf", "absent"])["results"] == [
        {"name": "leaf", "matches": [{"address": hex(leaf.address), "size": leaf.size}]},
        {"name": "absent", "matches": []},
    ]
    assert remote("find", hex_id, "leaf").lines == [f"{leaf.address:#x} {leaf.size} leaf"]


def test_listings_agree_with_binutils(http):
    first = elf.symbol(sample().path, "first")
    listed = http.post(route("list-symbols"), start=first.address, end=first.address + 1)
    assert listed["results"] == [
        {"name": "first", "address": hex(first.address), "size": first.size}
        | {"kind": "function", "binding": "global"}
    ]
    rows = http.post(route("list-rows"), start=first.address, end=first.address + first.size)
    assert sum(int(r["end"], 16) - int(r["start"], 16) for r in rows["results"]) == first.size
    segments = http.post(route("list-segments"))["results"]
    assert [s["address"] for s in segments] == [
        hex(s.address) for s in elf.load_segments(sample().path)
    ]
    assert http.post(route("list-stack-sizes"))["total_count"] == 0


def test_one_request_may_span_modules(replica, http):
    second = sample("second")
    serve(replica, second.path)
    groups = [
        {"build_id": module.hex(), "addresses": [hex(second.address)]}
        for module in (second.build_id, b"nobody", sample().build_id)
    ]
    found = http.post("/v1/symbolize", modules=groups)["results"]
    second.check(found[0])
    assert found[1]["status"] == "unknown-module"
    sample().check(found[2])


def test_whole_stacks_and_steps_of_a_real_process(replica, http, remote):
    program = chain_program()
    with waiting(program, "wait", "libc") as child:
        taken = take_sample(child.pid)
        files = {region.path for region in taken.code if region.path.startswith("/")}
        ids = {path: serve(replica, Path(path)).hex() for path in files}
        (thread,) = json.loads(remote("stack", "--json", child.pid).stdout)["threads"]

    mappings = [
        {"start": hex(r.start), "end": hex(r.end), "offset": hex(r.offset)}
        | {"build_id": ids.get(r.path)}
        for r in taken.code
    ]
    registers = {"rip": hex(taken.pc)} | {NAMES[n]: hex(v) for n, v in taken.registers.items()}
    stack = {
        "address": hex(taken.registers[RSP]),
        "bytes": base64.encodebytes(taken.stack).decode(),
    }
    (walked,) = http.post(
        "/v1/unwind-stacks",
        spaces=[{"machine": "x86_64", "mappings": mappings}],
        samples=[{"registers": registers, "stack": stack}],
        timeout_ms=30_000,
    )["results"]
    physical = [frame for frame in walked["frames"] if "found_by" in frame]
    own = [frame["function"] for frame in physical if frame["build_id"] == ids[str(program)]]
    assert (own, walked["stop"]) == (["leaf", "compare", "through_libc", *TAIL], "end-of-stack")
    unnamed = [{k: v for k, v in frame.items() if k != "module"} for frame in thread["frames"]]
    assert walked["frames"] == unnamed

    top = {key: physical[0][key] for key in ("build_id", "address")}
    frames = [top | {"registers": registers, "stack": stack}]
    (step,) = http.post("/v1/unwind-steps", machine="x86-64", frames=frames)["results"]
    assert (step["found_by"], step["registers"]["pc"]) == ("cfi", physical[1]["pc"])


def test_a_local_user_s_module_is_not_served(replica, http):
    private = sample("private")
    with Connection(replica.sandbox.socket) as wire:
        private.load_and_check(wire)
    assert http.symbolize(private.build_id, [private.address])[0]["status"] == "unknown-module"


def test_a_slow_conversion_answers_pending_and_goes_on():
    with serving() as replica:
        with jobs_held_up(replica.sandbox):
            assert ask(replica.http, timeout_ms=20)["status"] == "pending"
        sample().check(ask(replica.http))


def test_a_request_as_people_type_it(http):
    address = sample().address
    spellings = [f"{address:X}", f" 0X{address:016x}\n", address]
    body = "\ufeff" + json.dumps({"addresses": spellings}, indent=1).replace("\n", "\r\n")
    path = f"/v1/modules/{sample().build_id.hex().upper()}/symbolize?from=test"
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    assert http.send("POST", path, body.encode(), form).json["results"] == [ask(http)] * 3


def test_pipelined_and_chunked_requests_share_a_connection(http):
    body = json.dumps({"addresses": [hex(sample().address)]})
    head = f"POST {route()} HTTP/1.1\r\nAuthorization: bearer {TOKEN}\r\n"
    reply = raw(
        http,
        f"{head}Content-Length: {len(body)}\r\n\r\n{body}HEAD /healthz HTTP/1.1\r\n\r\n"
        f"{head}Connection: close\r\nTransfer-Encoding: chunked\r\n\r\n"
        f"{len(body):x}\r\n{body}\r\n0\r\n\r\n".encode(),
    )
    assert (reply.count(b"200 OK"), reply.count(b'"function":"first"')) == (3, 2)
    assert b"ok\n" not in reply


def test_metrics_count_requests_and_show_budgets():
    with serving("--cache-size", "1G") as replica:
        for _ in range(3):
            ask(replica.http)
        replica.http.send("POST", route(), b"{")
        metrics = replica.http.metrics()
        text = replica.http.send("GET", "/metrics").body.decode()
    assert metrics['http_requests_total{route="symbolize",code="200"}'] == 3
    assert metrics['http_requests_total{route="symbolize",code="400"}'] == 1
    assert metrics['http_request_duration_seconds_bucket{route="symbolize",le="+Inf"}'] == 4
    assert (metrics["module_hits_total"], metrics["module_misses_total"]) == (2, 1)
    assert (metrics["parts_built_total"], metrics["cache_bytes_limit"]) == (4, 1 << 30)
    typed = re.findall(r"(?m)^# TYPE (symd_\w+) (?:counter|gauge|histogram)$", text)
    assert len(typed) == len(set(typed))
    for line in text.splitlines():
        assert re.fullmatch(r'#.*|symd_\w+(\{(\w+="[^"]+",?)+\})? [\d.]+', line)


def shape(value):
    """What an example shares with any true answer: all but numbers, addresses and folders."""
    if isinstance(value, dict):
        return {key: shape(member) for key, member in value.items()}
    if isinstance(value, list):
        return [shape(item) for item in value]
    return re.sub(r"^(0x[0-9a-f]+|[0-9a-f]{40})$|^.*/", "", value) if isinstance(value, str) else 0


def test_the_examples_of_the_reference(replica, http):
    need("curl", "protoc")
    page = (ROOT / "docs/http.md").read_text()
    examples = re.findall(r"(?ms)^```console\n\$ ([^\n]*(?:\n    [^\n]*)*)\n(.*?)```", page)
    assert len(examples) == page.count("```console") > 5
    env = {"SYMD_SERVER": http.url, "ID": sample().build_id.hex(), "ADDR": hex(sample().address)}
    for command, shown in examples:
        output = replica.sandbox.run("bash", "-eo", "pipefail", "-c", command, env=env, cwd=ROOT)
        if shown.startswith("{"):
            assert shape(json.loads(output.stdout)) == shape(json.loads(shown)), command
        else:
            assert re.sub(r"\d+", "", shown) == re.sub(r"\d+", "", output.stdout), command


# Tokens


def test_all_but_the_probes_need_the_token(http):
    for token in ("", "wrong", TOKEN[:-1], TOKEN * 2):
        stranger = Endpoint(http.port, token)
        for method, path in (("POST", route()), ("GET", "/metrics"), ("GET", "/absent")):
            response = stranger.send(method, path)
            assert (response.status, response.headers["WWW-Authenticate"][:6]) == (401, "Bearer")
        assert [stranger.send("GET", p).status for p in ("/healthz", "/readyz")] == [200, 200]


def test_symctl_says_that_it_needs_a_token(sandbox, http):
    failed = sandbox.symctl("lookup", "--server", http.url, "0xabcd", "0", status=1)
    assert "wants a token; set SYMD_TOKEN" in failed.stderr


def test_symctl_takes_a_url_and_a_token_as_files_hold_them(sandbox, http):
    sandbox.env |= {"SYMD_SERVER": f" {http.url}/ \r", "SYMD_TOKEN": f"\ufeff{TOKEN}\r\n"}
    sample().check(sandbox.symctl.lookup(sample().stripped, [sample().address])[0])


def test_tokens_come_from_a_file_or_a_credential(tmp_path):
    (tmp_path / "symd-token").write_text("from-systemd\n")
    (tmp_path / "tokens").write_bytes(b"\xef\xbb\xbfold \r\n\r\n# until May\rnew\r")
    for args, right in (
        (["--http-token-file", tmp_path / "tokens"], {"old", "new"}),
        ([], {"from-systemd"}),
    ):
        with Replica(*args, env={"CREDENTIALS_DIRECTORY": str(tmp_path)}) as replica:
            for token in ("old", "new", "from-systemd", "#"):
                status = Endpoint(replica.http.port, token).send("GET", "/v1/status").status
                assert status == (200 if token in right else 401)


def test_off_loopback_it_needs_a_token_or_the_flag(sandbox):
    """In a network namespace with no interface up, so that nothing is ever exposed."""
    need("unshare")
    isolated = ["unshare", "--map-root-user", "--net"]
    refused = sandbox.run(*isolated, SYMD, "--http", "0.0.0.0:7411", status=1)
    assert "needs a token" in refused.stderr
    daemon = sandbox.start_daemon("--http", "0.0.0.0:7411", "--http-no-token", wrapper=isolated)
    wait_until(lambda: "serving http://0.0.0.0:7411 without a token" in daemon.log, "HTTP")


@pytest.mark.parametrize("address", ["7411", "127.0.0.1", "127.0.0.1:70000", "127.0.0.1:x"])
def test_a_wrong_address_is_named(sandbox, address):
    assert f'not "{address}"' in sandbox.run(SYMD, "--http", address, status=None).stderr


# Bad requests


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "cause"),
    [
        ("POST", "symbolize", '{"addresses":[', 400, "not JSON"),
        ("POST", "symbolize", "[" * 5000, 400, "not JSON"),
        ("POST", "symbolize", "[]", 400, "must be an object"),
        ("POST", "symbolize", "", 400, '"addresses" must be an array'),
        ("POST", "symbolize", '{"adresses":[]}', 400, 'unknown member "adresses"'),
        ("POST", "symbolize", '{"addresses":["0xzz"]}', 400, '"0xzz"'),
        ("POST", "symbolize", '{"addresses":["0x11112222333344445"]}', 400, "64 bits"),
        ("POST", "symbolize", '{"addresses":[-1]}', 400, "hex digits"),
        ("POST", "symbolize", '{"addresses":[],"lines":0}', 400, "true or false"),
        ("POST", "symbolize", '{"modules":[{"build_id":"ab","addresses":[]}]}', 400, "no other"),
        ("POST", "symbolize", json.dumps({"addresses": [1] * 131_073}), 413, "131072"),
        ("POST", "symbolize", "[" + "[]," * 600_000, 413, "values"),
        ("POST", "unwind-steps", '{"machine":"vax","frames":[]}', 400, '"machine"'),
        ("POST", "load", '{"parts":["all"]}', 400, 'no part "all"'),
        ("POST", "/v1/modules/abc/symbolize", "{}", 400, "even number"),
        ("POST", "/v1/modules/../symbolize", "{}", 400, "even number"),
        ("POST", "/v1/find", '{"names":[]}', 400, "BUILD_ID"),
        ("GET", "symbolize", "", 405, "POST"),
        ("DELETE", "/metrics", "", 405, "GET"),
        *[("POST", f"/v1/{n}", "{}", 404, "route") for n in ("stop", "evict", "map", "publish")],
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_request_gets_its_cause(http, method, path, body, status, cause):
    response = http.send(method, path if path[0] == "/" else route(path), body.encode())
    assert (response.status, cause in response.json["error"]) == (status, True), response.body


def test_protobuf_must_fit_its_route(http):
    for fields in (
        {"stop": {}},
        {"evict": {"build_id": sample().build_id, "shared": True}},
        {"symbolize": sample("second").request()},
        {"symbolize": sample().request(), "fd_count": 1},
    ):
        assert http.call(route(), **fields).error.code == errno.EINVAL
    response = http.send("POST", route(), b"\xff" * 9, PROTOBUF)
    assert (response.status, pb.Reply.FromString(response.body).error.code) == (400, errno.EBADMSG)
    assert http.send("POST", route(), b"x", {"Content-Encoding": "gzip"}).status == 415


def mutate(value, rng):
    if rng.random() < 0.06:
        return rng.choice([None, True, -1, 1 << 40, 0.5, "", "zz", "0x1000", [], {}, [[]], [{}]])
    if isinstance(value, dict):
        return {k: mutate(v, rng) for k, v in value.items() if rng.random() > 0.04}
    return [mutate(item, rng) for item in value] if isinstance(value, list) else value


def test_random_damage_to_json_is_answered_or_refused(http):
    module = {"build_id": sample().build_id.hex()}
    thread = {
        "registers": {"pc": "1000", "rsp": "10"},
        "stack": {"address": "10", "bytes": "A" * 24},
    }
    space = {"machine": "x86-64", "mappings": [module | {"start": "0", "end": "9000"}]}
    requests = {
        "/v1/symbolize": {"modules": [module | {"addresses": ["1000", 5]}] * 2, "lines": True},
        "/v1/unwind-steps": {"machine": "x86-64", "frames": [module | thread | {"address": 4096}]},
        "/v1/unwind-stacks": {"spaces": [space] * 2, "samples": [thread | {"space": 1}]},
        route("unwind-rules"): {"addresses": ["1000"], "offset": True},
        route("find"): {"names": ["first"]},
        route("load"): {"parts": ["lines"]},
        route("list-symbols"): {"start": "0", "end": "2000"},
    }
    rng = random.Random(8)
    for path, request in requests.items():
        bodies = (json.dumps(mutate(request, rng)).encode() for _ in range(80))
        assert {http.send("POST", path, body).status for body in bodies} == {200, 400}, path


@pytest.mark.parametrize(
    ("request_bytes", "status"),
    [
        (b"\x16\x03\x01 nonsense\r\n\r\n", 400),
        (b"GET /healthz HTTP/1.1\r\nno colon\r\n\r\n", 400),
        (b"POST /v1/symbolize HTTP/1.1\r\nContent-Length: -5\r\n\r\n", 400),
        (b"GET /healthz HTTP/1.1\r\nCookie: " + b"x" * 17_000 + b"\r\n\r\n", 400),
        (b"POST /v1/symbolize HTTP/1.1\r\nContent-Length: 9000000\r\n\r\n", 413),
        (b"POST /v1/symbolize HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n" + b"f" * 17, 413),
    ],
    ids=["garbage", "header", "length", "long header", "long body", "long chunk"],
)
def test_malformed_and_oversized_http_is_refused_before_any_body(http, request_bytes, status):
    assert raw(http, request_bytes).split()[1] == str(status).encode()
    sample().check(ask(http))


def test_a_chunked_body_is_cut_off_at_the_limit():
    head = b"POST /v1/symbolize HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nfffffff\r\n"
    with serving("--http-body", "1K") as replica:
        assert raw(replica.http, head + b" " * 1025).startswith(b"HTTP/1.1 413")


def test_a_refused_body_is_let_pass_unless_the_client_has_asked(http):
    head = b"POST /v1/symbolize HTTP/1.1\r\nContent-Length: 1000000\r\n"
    assert raw(http, head + b"Expect: 100-continue\r\n\r\n").startswith(b"HTTP/1.1 401")
    then = b"GET http://example.org/healthz HTTP/1.1\r\nConnection: close\r\n\r\n"
    replies = raw(http, head + b"\r\n" + b" " * 1_000_000 + then)
    assert re.findall(rb"HTTP/1.1 (\d+)", replies) == [b"401", b"200"]


def test_an_endless_chunk_size_is_cut_off():
    with serving("--http-body", "64K") as replica, replica.http.connect() as connection:
        connection.sendall(b"POST /v1/symbolize HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n")
        with pytest.raises(ConnectionError):
            connection.sendall(b"0" * (64 << 20))


def test_slow_clients_are_cut_off_and_leave_nothing_behind():
    with serving("--http-timeout", "0.5") as replica, ExitStack() as stack:
        wait_until(lambda: ask(replica.http)["status"] == "ok", "the conversion")
        wait_until(lambda: replica.http.metrics()["connections"] == 1, "the clients to go")
        before = descriptor_count(replica.daemon.pid)
        silent, trickling, deaf = (stack.enter_context(replica.http.connect()) for _ in range(3))
        body = json.dumps({"addresses": [sample().address] * 100_000})
        deaf.sendall(
            f"POST {route()} HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
        )

        trickling.settimeout(0.05)
        trickling.sendall(b"POST /v1/symbolize HTTP/1.1\r\nX: ")
        reply = b""
        for _ in range(1000):
            try:
                reply = trickling.recv(100)
                break
            except TimeoutError:
                trickling.sendall(b"x")
        assert reply.startswith(b"HTTP/1.1 408")
        assert read_all(silent) == b""
        wait_until(lambda: replica.http.metrics()["connections"] == 1, "the deaf client to go")
        assert descriptor_count(replica.daemon.pid) <= before + 1
        assert replica.http.metrics()["queued_bytes"] < 1000


# Overload and stopping


def park(replica, stack, count):
    """Requests that wait for a job that is held up."""
    body = json.dumps({"addresses": [sample().address], "timeout_ms": 30_000})
    head = f"POST {route()} HTTP/1.1\r\nConnection: close\r\nContent-Length: {len(body)}\r\n\r\n"
    connections = [stack.enter_context(replica.http.connect()) for _ in range(count)]
    for connection in connections:
        connection.sendall((head + body).encode())
    wait_until(lambda: replica.http.metrics()["http_requests_in_flight"] == count, "requests")
    return connections


def assert_busy(endpoint, cause):
    response = endpoint.send("POST", route(), b'{"addresses":[]}')
    assert (response.status, response.headers["Retry-After"]) == (503, "1")
    assert cause in response.json["error"]
    assert endpoint.send("GET", "/readyz").status == 200


def test_too_many_requests_get_503():
    with serving("--http-requests", 1) as replica, ExitStack() as stack:
        with jobs_held_up(replica.sandbox):
            (parked,) = park(replica, stack, 1)
            assert_busy(replica.http, "--http-requests")
        assert b'"function":"first"' in read_all(parked)


def test_waiting_requests_leave_room_for_others():
    with serving("--http-requests", 4) as replica, ExitStack() as stack:
        stack.enter_context(jobs_held_up(replica.sandbox))
        park(replica, stack, 2)
        assert ask(replica.http)["status"] == "pending"
        assert replica.http.metrics()["http_requests_in_flight"] == 2


def test_too_many_connections_get_503():
    with serving("--user-connections", 2) as replica:
        with replica.http.connect(), replica.http.connect():
            assert_busy(replica.http, "--user-connections")
        wait_until(lambda: replica.http.metrics()["connections"] == 1, "the clients to go")
        sample().check(ask(replica.http))


def test_unread_replies_past_the_budget_get_others_503():
    with serving("--user-bytes", "4M") as replica, replica.http.connect() as deaf:
        body = json.dumps({"addresses": [sample().address] * 131_072})
        deaf.sendall(
            f"POST {route()} HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
        )
        assert deaf.recv(12, socket.MSG_PEEK) == b"HTTP/1.1 200"
        assert_busy(replica.http, "--user-bytes")


def test_a_client_that_leaves_early_harms_nobody():
    with serving() as replica:
        with jobs_held_up(replica.sandbox), ExitStack() as stack:
            park(replica, stack, 3)
        sample().check(ask(replica.http))
        wait_until(lambda: replica.http.metrics()["requests"] == 0, "the calls to end")


def test_sigterm_fails_readiness_and_finishes_the_requests_in_flight():
    with serving() as replica, ExitStack() as stack:
        with jobs_held_up(replica.sandbox):
            idle = stack.enter_context(replica.http.connect())
            (parked,) = park(replica, stack, 1)
            os.kill(replica.daemon.pid, signal.SIGTERM)
            assert read_all(idle) == b""
            statuses = [replica.http.send("GET", path).status for path in ("/healthz", "/readyz")]
            assert statuses == [200, 503]
        assert b'"function":"first"' in read_all(parked)
        assert replica.daemon.process.wait(30) == 0


def test_many_clients_at_once(http):
    with ThreadPoolExecutor(8) as pool:
        counts = [1, 300, 5000] * 8
        batches = pool.map(
            lambda n: http.symbolize(sample().build_id, [sample().address] * n), counts
        )
        assert list(batches) == [[ask(http)] * count for count in counts]


# symctl --server


def test_symctl_tries_again_after_a_refusal(sandbox, http):
    def flaky(asked):
        if len(front.asked) % 3:
            return 503, b"<html>busy</html>"
        response = http.send("POST", asked.path.removeprefix("/symd"), asked.body, PROTOBUF)
        return response.status, response.body

    with FakeServer(flaky) as front:
        sandbox.env["SYMD_SERVER"] = f"{front.url}/symd/"
        sample().check(sandbox.symctl.lookup(sample().stripped, [sample().address])[0])
    assert front.asked[-1].path == f"/symd{route()}"


def test_symctl_waits_for_a_replica_that_is_behind_the_others(sandbox, http):
    def behind(asked):
        reply = pb.Reply.FromString(http.send("POST", asked.path, asked.body, PROTOBUF).body)
        if asked.path == route() and sum(past.path == route() for past in front.asked) < 5:
            reply.modules[0].status = pb.STATUS_PENDING
            reply.symbolize.statuses = bytes([pb.STATUS_PENDING])
        return 200, reply.SerializeToString()

    with FakeServer(behind) as front:
        sandbox.env["SYMD_SERVER"] = front.url
        sample().check(sandbox.symctl.lookup(sample().stripped, [sample().address])[0])


def test_symctl_names_what_is_wrong_with_a_server(sandbox, remote):
    with FakeServer(lambda _: (200, b"<html>welcome</html>")) as other:
        failed = sandbox.symctl("status", "--server", other.url, status=1)
    assert "does not answer as symd does" in failed.stderr
    assert "no build id" in remote("lookup", ROOT / "README.md", "0", status=1).stderr
    assert "http[s]://" in sandbox.symctl("status", "--server=ftp://127.0.0.1", status=1).stderr


@pytest.mark.parametrize("program", [SYMD, SYMCTL])
def test_no_network_library_is_loaded_at_start(sandbox, program):
    loaded = sandbox.run(program, "--version", env={"LD_DEBUG": "files"}).stderr
    assert "libc.so" in loaded
    assert not re.search("libcurl|libdebuginfod", loaded)
