"""A client of the HTTP routes that knows only docs/http.md, and a stand-in for faulty servers."""

import http.client
import json
import os
import re
import socket
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from struct import pack
from typing import Any, Self

from support.process import Arg
from support.sandbox import Sandbox, wait_until
from support.wire import pb

PROTOBUF = {"Content-Type": "application/x-protobuf"}


@dataclass(frozen=True)
class Response:
    status: int
    headers: Message
    body: bytes

    @property
    def json(self) -> Any:
        return json.loads(self.body)


@dataclass(frozen=True)
class Endpoint:
    """A replica or a proxy on loopback. Each request has a connection of its own."""

    port: int
    token: str = ""

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def connect(self) -> socket.socket:
        return socket.create_connection(("127.0.0.1", self.port), timeout=60)

    def send(
        self, method: str, path: str, body: bytes = b"", headers: Mapping[str, str] | None = None
    ) -> Response:
        shown = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        try:
            connection.request(method, path, body or None, {**shown, **(headers or {})})
            response = connection.getresponse()
            return Response(response.status, response.headers, response.read())
        finally:
            connection.close()

    def post(self, path: str, **members: Any) -> Any:
        """The JSON of a request that must succeed."""
        response = self.send("POST", path, json.dumps(members).encode())
        assert response.status == 200, (response.status, response.body)
        return response.json

    def call(self, path: str, **fields: Any) -> Any:
        """The Reply to a `pb.Request`, whatever its status."""
        response = self.send("POST", path, pb.Request(**fields).SerializeToString(), PROTOBUF)
        return pb.Reply.FromString(response.body)

    def symbolize(self, build_id: bytes, addresses: Iterable[int], **members: Any) -> list[Any]:
        path = f"/v1/modules/{build_id.hex()}/symbolize"
        members = {"timeout_ms": 30_000, **members}
        return list(self.post(path, addresses=[hex(a) for a in addresses], **members)["results"])

    def metrics(self) -> dict[str, float]:
        """By name, less "symd_", with any labels."""
        text = self.send("GET", "/metrics").body.decode()
        return {name: float(value) for name, value in re.findall(r"(?m)^symd_(\S+) (\S+)$", text)}


class Replica:
    """A daemon that serves HTTP, with a sandbox of its own."""

    def __init__(self, *args: Arg, env: Mapping[str, str] | None = None, port: int = 0) -> None:
        self.sandbox = Sandbox()
        self.sandbox.env |= env or {}
        self.daemon = self.sandbox.start_daemon("--http", f"127.0.0.1:{port}", *args)
        wait_until(lambda: "serving http" in self.daemon.log or not self.daemon.running, "HTTP")
        found = re.search(r"serving http://127.0.0.1:(\d+)", self.daemon.log)
        assert found, self.daemon.log
        self.http = Endpoint(int(found[1]), self.sandbox.env.get("SYMD_TOKEN", ""))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.sandbox.close()


@dataclass(frozen=True)
class Asked:
    method: str
    path: str
    headers: Message
    body: bytes


# A status and a body. A body that is not `bytes` is sent piece by piece, with no stated length;
# if it raises ConnectionError, the connection is reset. With the status 0 the body is all there is.
Answer = tuple[int, bytes | Iterable[bytes]]


class FakeServer:
    """Answers as `behave` says, which may be replaced at any time, and keeps what it was asked."""

    def __init__(self, behave: Callable[[Asked], Answer]) -> None:
        self.behave = behave
        self.asked: list[Asked] = []
        self.released = threading.Event()
        fake = self

        class Handler(BaseHTTPRequestHandler):
            def handle_one_request(self) -> None:
                self.raw_requestline = self.rfile.readline()
                if self.raw_requestline and self.parse_request():
                    fake.serve(self)

            def log_message(self, *_: Any) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def serve(self, handler: BaseHTTPRequestHandler) -> None:
        if handler.headers["Expect"]:
            handler.wfile.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        body = handler.rfile.read(int(handler.headers["Content-Length"] or 0))
        asked = Asked(handler.command, handler.path, handler.headers, body)
        self.asked.append(asked)
        status, content = self.behave(asked)
        try:
            if status:
                handler.send_response(status)
                if isinstance(content, bytes):
                    handler.send_header("Content-Length", str(len(content)))
                handler.end_headers()
            for piece in [content] if isinstance(content, bytes) else content:
                handler.wfile.write(piece)
        except ConnectionError:
            handler.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, pack("ii", 1, 0))
            os.close(handler.connection.detach())

    def hang(self, _: Asked) -> Answer:
        """A behaviour: silence until the server is released or closed."""
        self.released.wait()
        return 503, b""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.released.set()
        self._server.shutdown()
        self._server.server_close()
