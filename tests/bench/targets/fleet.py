"""Warm lookups over HTTP: straight to a replica, and through HAProxy."""

import gzip
import http.client
import json
import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import quantiles

from bench.session import Session, address_file
from bench.target import Row, Scale, target
from bench.targets.crashes import ABORTS, SYSTEM_DEBUG_DIR
from support import corpus, documents, elf, minidumps
from support.corpus import Binary
from support.fleet import Fleet
from support.paths import BUILD
from support.web import PROTOBUF, Replica
from support.wire import pb

CLIENTS = 4
SECONDS = 2


def lookup_ns(replica: Replica, binary: Binary, env: dict[str, str]) -> dict[str, float]:
    driver = (BUILD / "bench/lookup", "socket", binary.path, address_file(binary))
    return dict(json.loads(replica.sandbox.run(*driver, env=env, timeout_s=900).stdout))


@target("F1", "libsymd over HTTP; over the socket", Scale.TIMES_AS_FAST, floor=0.5, goal=0.75)
def straight_to_a_replica(session: Session) -> Iterator[Row]:
    with Replica("--debug-dir", corpus.DEBUG_DIR) as replica:
        # No debug directory has the kernel under its build id.
        for binary in session.only("libc", "python3.11", "libjvm", "ceph-osd"):
            over_http = lookup_ns(replica, binary, {"SYMD_SERVER": replica.http.url})
            over_socket = lookup_ns(replica, binary, {})
            assert over_http["lines"] == over_socket["lines"], (over_http, over_socket)
            yield Row(binary.name, over_http["ns"], over_socket["ns"], "ns")


def bodies_for(binary: Binary, form: str, size: int) -> list[bytes]:
    words = address_file(binary).read_text().split()
    batches = [words[at : at + size] for at in range(0, len(words) - size + 1, size)]
    if form == "JSON":
        return [json.dumps({"addresses": b, "demangle": False}).encode() for b in batches]
    ids = [bytes.fromhex(binary.build_id)]
    columns = ({"build_ids": ids, "addresses": [int(word, 16) for word in b]} for b in batches)
    return [pb.Request(symbolize={"batch": batch}).SerializeToString() for batch in columns]


def cpu_seconds(*pids: int) -> float:
    fields = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids)
    return sum(int(row[11]) + int(row[12]) for row in fields) / os.sysconf("SC_CLK_TCK")


def keep_posting(
    fleet: Fleet, path: str, bodies: list[bytes], headers: dict[str, str]
) -> list[tuple[float, int]]:
    """Each client sends its next request once it has read a reply, which it does not decode.

    Gives the seconds and the bytes of each reply.
    """
    headers = {"Authorization": f"Bearer {fleet.http.token}", **headers}
    started = time.perf_counter()

    def client(number: int) -> list[tuple[float, int]]:
        connection = http.client.HTTPConnection("127.0.0.1", fleet.http.port)
        replies: list[tuple[float, int]] = []
        while (sent := time.perf_counter()) < started + SECONDS:
            body = bodies[(number + CLIENTS * len(replies)) % len(bodies)]
            connection.request("POST", path, body, headers)
            response = connection.getresponse()
            reply_size = len(response.read())
            assert response.status == 200
            replies.append((time.perf_counter() - sent, reply_size))
        connection.close()
        return replies

    with ThreadPoolExecutor(CLIENTS) as pool:
        return [reply for each in pool.map(client, range(CLIENTS)) for reply in each]


def load(fleet: Fleet, binary: Binary, form: str, size: int) -> Iterator[Row]:
    path, bodies = f"/v1/modules/{binary.build_id}/symbolize", bodies_for(binary, form, size)
    replica_pids = [replica.daemon.pid for replica in fleet.replicas]
    cpu_before = cpu_seconds(*replica_pids), cpu_seconds(fleet.proxy.pid)
    started = time.perf_counter()
    replies = keep_posting(fleet, path, bodies, {} if form == "JSON" else PROTOBUF)
    count = len(replies) * size
    figures = {
        "addresses a second": count / (time.perf_counter() - started),
        "ms at p99": 1000 * quantiles((seconds for seconds, _ in replies), n=100)[98],
        "ns of replica CPU an address": 1e9 * (cpu_seconds(*replica_pids) - cpu_before[0]) / count,
        "ns of proxy CPU an address": 1e9 * (cpu_seconds(fleet.proxy.pid) - cpu_before[1]) / count,
        "bytes of reply an address": sum(reply_size for _, reply_size in replies) / count,
    }
    for unit, value in figures.items():
        yield Row(f"{binary.name}, {form}, batches of {size:,}", value, None, unit, judged=False)


@target("F2", f"through HAProxy, {CLIENTS} clients", Scale.SHARE, floor=0, goal=0)
def through_the_proxy(session: Session) -> Iterator[Row]:
    with Fleet("--debug-dir", corpus.DEBUG_DIR) as fleet:
        for binary in session.only("python3.11", "ceph-osd"):
            path = f"/v1/modules/{binary.build_id}/load"
            while (status := fleet.http.post(path, parts=["lines"])["status"]) == "pending":
                continue
            assert status == "ok"
            for form, size in (("protobuf", 4096), ("protobuf", 64), ("JSON", 4096), ("JSON", 64)):
                yield from load(fleet, binary, form, size)


def post_dumps(fleet: Fleet, name: str, body: bytes, headers: dict[str, str]) -> Iterator[Row]:
    pids = [replica.daemon.pid for replica in fleet.replicas]
    cpu_before, started = cpu_seconds(*pids), time.perf_counter()
    replies = keep_posting(fleet, "/v1/minidump", [body], headers)
    figures = {
        "dumps a second": len(replies) / (time.perf_counter() - started),
        "ms at p99": 1000 * quantiles((seconds for seconds, _ in replies), n=100)[98],
        "µs of replica CPU a dump": 1e6 * (cpu_seconds(*pids) - cpu_before) / len(replies),
    }
    for unit, value in figures.items():
        yield Row(name, value, None, unit, judged=False)


@target("F6", f"minidumps through HAProxy, {CLIENTS} clients", Scale.SHARE, floor=0, goal=0)
def minidumps_through_the_proxy(session: Session) -> Iterator[Row]:
    for binary in session.only("python3.11"):
        dump = minidumps.crashpad_dump(session.warm.dir, binary.path, "-c", ABORTS).read_bytes()
        folder = session.warm.dir / "binaries"
        for path in binary.path, Path(minidumps.LIBC):
            copy = elf.install_debug_file(path, folder)
            copy.rename(copy.with_suffix(""))
        folders = (folder, corpus.DEBUG_DIR, SYSTEM_DEBUG_DIR)
        with Fleet(*(f"--debug-dir={each}" for each in folders)) as fleet:
            for replica in fleet.replicas:
                while b'"pending"' in (
                    body := replica.http.send("POST", "/v1/minidump", dump).body
                ):
                    continue
                assert all(text in body for text in (b"posixmodule.c", b"abort.c", b"end-of-stack"))
            upload = gzip.compress(documents.form(upload_file_minidump=dump))
            yield from post_dumps(fleet, f"{binary.name}, plain", dump, {})
            yield from post_dumps(fleet, f"{binary.name}, gzipped form", upload, documents.FORM)
