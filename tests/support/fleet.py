"""Real servers on loopback: SeaweedFS for S3, debuginfod, HAProxy, and replicas among them."""

import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from support.paths import ROOT
from support.process import Arg, Output, need, run
from support.sandbox import OUTSIDE, wait_until
from support.web import Endpoint, Replica

# Where `./dev test --all` installs SeaweedFS.
PEERS = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "symd-peers/bin"
HAPROXY = "/usr/sbin/haproxy"
QUIET_ENV = {key: value for key, value in os.environ.items() if not OUTSIDE.search(key)}


def free_ports(count: int) -> list[int]:
    """Below those that Linux hands out, so that no connection takes one in the meantime."""
    ports: set[int] = set()
    while len(ports) < count:
        port = 10_000 + secrets.randbelow(20_000)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        ports.add(port)
    return list(ports)


def answers(endpoint: Endpoint, path: str) -> bool:
    try:
        return endpoint.send("GET", path).status == 200
    except OSError:
        return False


class Server:
    """A program that works in a folder of its own. It dies with the process that started it."""

    def __init__(self) -> None:
        self.dir = Path(tempfile.mkdtemp(prefix="symd-peer-"))
        self._process: subprocess.Popen[bytes] | None = None

    def _start(
        self, *argv: Arg, env: Mapping[str, str] | None = None, fds: Sequence[int] = ()
    ) -> None:
        with (self.dir / "log").open("wb") as log:
            self._process = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *map(str, argv)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.dir,
                env={**QUIET_ENV, **(env or {})},
                pass_fds=fds,
            )

    @property
    def pid(self) -> int:
        assert self._process
        return self._process.pid

    @property
    def log(self) -> str:
        return (self.dir / "log").read_text(errors="replace")

    def _await(self, is_ready: Callable[[], object]) -> None:
        assert self._process
        process = self._process
        wait_until(lambda: process.poll() is not None or is_ready(), type(self).__name__, 120)
        assert process.poll() is None, self.log

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
        shutil.rmtree(self.dir, ignore_errors=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class S3(Server):
    """It takes some seconds to start, so `await_ready` is a step of its own."""

    def __init__(self) -> None:
        weed, _ = need(shutil.which("weed") or str(PEERS / "weed"), "curl")
        super().__init__()
        key_id, key = f"symd{secrets.token_hex(8)}", secrets.token_hex(20)
        self.credentials = {"AWS_ACCESS_KEY_ID": key_id, "AWS_SECRET_ACCESS_KEY": key}
        identity = {
            "name": "symd",
            "credentials": [{"accessKey": key_id, "secretKey": key}],
            "actions": ["Admin", "Read", "List", "Write"],
        }
        (self.dir / "s3.json").write_text(json.dumps({"identities": [identity]}))

        names = [
            f"{part}.port{kind}"
            for part in ("s3", "master", "volume", "filer")
            for kind in ("", ".grpc")
        ]
        ports = free_ports(len(names))
        self.bucket_url = f"http://127.0.0.1:{ports[0]}/symbols"
        options = """-dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false
            -master.electionTimeout=500ms -master.heartbeatInterval=100ms
            -master.volumeSizeLimitMB=256 -volume.max=32 -volume.preStopSeconds=0
            -filer.localSocket=filer.sock -s3 -s3.localSocket=s3.sock -s3.port.iceberg=0
            -s3.config=s3.json"""
        flags = (f"-{name}={port}" for name, port in zip(names, ports, strict=True))
        self._start(weed, "server", *options.split(), *flags)

    def curl(self, url: str, *args: Arg, stdin: bytes = b"") -> Output:
        """A signed request by another client than ours."""
        user = ":".join(self.credentials.values())
        signing = ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", user]
        signing += ["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]
        return run("curl", "-sf", *signing, *args, url, stdin=stdin, status=None, env=QUIET_ENV)

    def put(self, key: str, data: bytes) -> bool:
        args = ["-X", "PUT", "-H", "Content-Type: binary/octet-stream", "--data-binary", "@-"]
        return self.curl(f"{self.bucket_url}/{key}", *args, stdin=data).status == 0

    def get(self, key: str) -> bytes:
        return self.curl(f"{self.bucket_url}/{key}").raw

    def list(self, prefix: str) -> list[str]:
        listing = self.curl(f"{self.bucket_url}?list-type=2&prefix={prefix}").stdout
        return re.findall(r"<Key>(.*?)</Key>", listing)

    def await_ready(self) -> None:
        self._await(lambda: self.curl(self.bucket_url, "-X", "PUT").status == 0)
        # After its first write it stalls for some seconds, to wait for other volume servers.
        for _ in range(2):
            self._await(lambda: self.put("ready", b"yes"))


class Debuginfod(Server):
    """Serves the ELF files that are under the folders.

    Before 0.193 it listens on every address, so it gets a network namespace with nothing in it.
    A relay in there inherits a socket that listens on this one's loopback.
    """

    def __init__(self, *folders: Path) -> None:
        need("debuginfod", HAPROXY, "unshare", "ip")
        super().__init__()
        script = f'ip link set lo up; {HAPROXY} -f relay.cfg & exec debuginfod "$@"'
        isolation = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child"]
        # On a busy machine its first scan can pass over a file, so it scans again.
        options: list[Arg] = ["-F", "-p", 8002, "-d", "index.sqlite", "-t", 10, "-g", 0]
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.http = Endpoint(listener.getsockname()[1])
            (self.dir / "relay.cfg").write_text(
                f"listen relay\n bind fd@{listener.fileno()}\n server inner 127.0.0.1:8002\n"
                " maxconn 100\n timeout connect 5s\n timeout client 5m\n timeout server 5m\n"
            )
            self._start(
                *isolation, "sh", "-ec", script, "sh", *options, *folders, fds=[listener.fileno()]
            )

    def await_file(self, build_id: bytes, kind: str = "debuginfo") -> None:
        self._await(lambda: answers(self.http, f"/buildid/{build_id.hex()}/{kind}"))


class Proxy(Server):
    """HAProxy with the configuration that is shipped."""

    def __init__(self, replicas: Sequence[Replica], port: int = 0) -> None:
        need(HAPROXY)
        super().__init__()
        self.http = Endpoint(port or free_ports(1)[0], replicas[0].http.token)
        env = {"SYMD_BIND": f"127.0.0.1:{self.http.port}"}
        for number, replica in enumerate(replicas, 1):
            env[f"SYMD_REPLICA_{number}"] = f"127.0.0.1:{replica.http.port}"
        self._start(HAPROXY, "-f", ROOT / "systemd/fleet/haproxy.cfg", "-n", 2000, env=env)
        self._await(lambda: answers(self.http, "/readyz"))


class Fleet(ExitStack):
    """Three replicas behind a proxy, with these arguments and a token that has these rights."""

    def __init__(
        self, *args: Arg, env: Mapping[str, str] | None = None, port: int = 0, rights: str = ""
    ) -> None:
        super().__init__()
        self._args = args
        self._env = {"SYMD_TOKEN": secrets.token_hex(16), **(env or {})}
        with ExitStack() as started:
            if rights:
                path = Path(started.enter_context(tempfile.TemporaryDirectory())) / "tokens"
                path.write_text(f"{self._env['SYMD_TOKEN']} {rights}\n")
                self._args = (*args, "--http-token-file", path)
            self.replicas = [started.enter_context(self.new_replica()) for _ in range(3)]
            self.proxy = started.enter_context(Proxy(self.replicas, port))
            self.push(started.pop_all())
        self.http = self.proxy.http
        self.client_env = {"SYMD_SERVER": self.http.url, "SYMD_TOKEN": self.http.token}

    def new_replica(self, port: int = 0) -> Replica:
        """One more of the same, with an empty disk. The proxy does not know of it."""
        return Replica(*self._args, env=self._env, port=port)

    def total(self, metric: str) -> float:
        return sum(r.http.metrics()[metric] for r in self.replicas if r.daemon.running)
