"""Each test has a daemon, a socket and a cache of its own."""

from collections.abc import Generator, Iterator
from typing import Any

import pytest

from support.bucket import Bucket
from support.paths import SANITIZE
from support.sandbox import Daemon, Sandbox, Symctl
from support.web import FakeServer
from support.wire import Connection


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    if SANITIZE:
        items[:] = [item for item in items if not item.get_closest_marker("unsanitized")]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    """Lists a skip under the test's own place, not that of the code that missed a tool."""
    report = (yield).get_result()
    if report.skipped and isinstance(report.longrepr, tuple):
        report.longrepr = (str(item.path), (item.location[1] or 0) + 1, report.longrepr[2])


@pytest.fixture
def sandbox() -> Iterator[Sandbox]:
    """No daemon runs in it yet: call `start_daemon`, or let `sandbox.symctl` start one."""
    with Sandbox() as private:
        yield private


@pytest.fixture
def daemon(sandbox: Sandbox) -> Daemon:
    return sandbox.start_daemon()


@pytest.fixture
def symctl(sandbox: Sandbox, daemon: Daemon) -> Symctl:
    return sandbox.symctl


@pytest.fixture
def wire(sandbox: Sandbox, daemon: Daemon) -> Iterator[Connection]:
    with Connection(sandbox.socket) as connection:
        yield connection


@pytest.fixture
def bucket() -> Iterator[Bucket]:
    objects = Bucket()
    with FakeServer(objects) as server:
        objects.url = f"{server.url}/b"
        yield objects
