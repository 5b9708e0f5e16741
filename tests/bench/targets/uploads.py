"""One large upload with curl, to a daemon with a state directory."""

import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from bench.measure import memory_mb
from bench.session import Session
from bench.target import Row, Scale, target
from bench.targets.service import MODULE_COUNT, most_memory_mb, p99_ns
from support.corpus import BINARIES, DEBUG_DIR
from support.samples import sample
from support.uploads import curl_command, padded, token_options, upload
from support.web import Replica

SIZE = 2 << 30


@contextmanager
def daemon_and_file() -> Iterator[tuple[Replica, Path]]:
    with (
        tempfile.TemporaryDirectory() as folder,
        Replica(*token_options(Path(folder)), "--debug-dir", DEBUG_DIR) as replica,
    ):
        replica.http = replace(replica.http, token="ads")
        yield replica, padded(sample().path, Path(folder) / "large", SIZE)


@target("F3", "an upload of 2 GiB", Scale.SHARE)
def rate_and_memory(_: Session) -> Iterator[Row]:
    with daemon_and_file() as (replica, path):
        started = time.perf_counter()
        upload(replica.http, path)
        rate = SIZE / 1e6 / (time.perf_counter() - started)
        peak = memory_mb(replica.daemon.pid, "VmHWM")
    yield Row("until it is synced", rate, None, "MB a second", judged=False)
    yield Row("the daemon's peak RSS", peak, None, "MB", judged=False)


@target("F4", "T14 during an upload", Scale.AMOUNT, floor=24, goal=12)
def memory(_: Session) -> Iterator[Row]:
    """All but the last byte is sent while the clients ask."""
    with daemon_and_file() as (replica, path), ExitStack() as stack:
        head = "PUT /v1/files HTTP/1.1\r\nAuthorization: Bearer ads\r\n"
        with path.open("rb") as file, ThreadPoolExecutor() as pool:
            sending = []

            def begin() -> None:
                # Loading the modules can take longer than a connection may stay idle.
                connection = stack.enter_context(replica.http.connect())
                connection.sendall(f"{head}Content-Length: {SIZE}\r\n\r\n".encode())
                sending.append(pool.submit(connection.sendfile, file, 0, SIZE - 1))

            most = most_memory_mb(replica.sandbox, begin)
        assert sending[0].result() == SIZE - 1
        assert replica.http.metrics()["uploads"] == 1
    yield Row(f"{MODULE_COUNT:,} modules", most, None, "MB")


@target("F5", "T15 during an upload; when idle", Scale.SHARE, floor=2, goal=1.2)
def latency(_: Session) -> Iterator[Row]:
    warm = BINARIES["python3.11"]
    with daemon_and_file() as (replica, path):
        idle = p99_ns(replica.sandbox, warm, "sleep", 3)
        busy = p99_ns(replica.sandbox, warm, *curl_command(replica.http, path))
        assert replica.http.metrics()["files_uploaded_total"] == 1
    yield Row(warm.name, busy / 1000, idle / 1000, "µs")
