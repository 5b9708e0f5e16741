"""The records in tests/released: `./dev record` writes them, and the tests check against them."""

import json
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from support.paths import BUILD, ROOT
from support.process import need, run
from support.sandbox import Sandbox
from support.uploads import token_options
from support.web import PROTOBUF, Endpoint, Replica, Response
from support.wire import Connection, frame

FOLDER = ROOT / "tests/released"
BUILD_ID = "5eed" * 10


@dataclass(frozen=True)
class Release:
    name: str

    @property
    def folder(self) -> Path:
        return FOLDER if self.name == "0.1" else FOLDER / self.name

    @property
    def abi(self) -> Path:
        return self.folder / "libsymd.abi"

    def read(self, name: str) -> Any:
        return json.loads((self.folder / f"{name}.json").read_text())

    def write(self, name: str, records: list[Any]) -> None:
        lines = ",\n".join(map(json.dumps, records))
        (self.folder / f"{name}.json").write_text(f"[\n{lines}\n]\n")

    def install_parts(self, sandbox: Sandbox) -> None:
        shutil.copytree(self.folder / "parts", sandbox.cache_dir / "v1/shared" / BUILD_ID)

    def replica(self, folder: Path) -> Replica:
        """It has tenants, and a copy of the recorded state directory in `folder`."""
        state_dir = shutil.copytree(self.folder / "state", folder / "state")
        return Replica(*token_options(folder), "--state-dir", state_dir)


FIRST = Release("0.1")
LATER = [Release(path.name) for path in sorted(FOLDER.glob("[0-9]*"))]


def describe_abi() -> str:
    """That of the build, without private types or anything that depends on where it was built."""
    need("abidw")
    return run(
        *("abidw", "--headers-dir", ROOT / "client/include", "--drop-private-types"),
        *("--exported-interfaces-only", "--drop-undefined-syms", "--type-id-style", "hash"),
        *(
            "--no-corpus-path",
            "--no-comp-dir-path",
            "--no-show-locs",
            "--no-elf-needed",
            "--short-locs",
        ),
        BUILD / "lib/libsymd.so",
    ).stdout


def exchange(connection: Connection, request: bytes) -> Any:
    connection.send_bytes(frame(request))
    return connection.receive()


def set_fields(message: Any) -> dict[str, Any]:
    """The fields that are set, by paths such as "modules.0.status"."""
    found: dict[str, Any] = {}
    for field, value in message.ListFields():
        if not field.message_type:
            found[field.name] = list(value) if field.label == field.LABEL_REPEATED else value
            continue
        for index, item in enumerate(value if field.label == field.LABEL_REPEATED else [value]):
            found[f"{field.name}.{index}"] = "set"
            found |= {f"{field.name}.{index}.{k}": v for k, v in set_fields(item).items()}
    return found


def http_exchange(endpoint: Endpoint, method: str, path: str, request: Any) -> Response:
    """A request is protobuf in hex, or an object for JSON, or None for no body."""
    if isinstance(request, str):
        return endpoint.send(method, path, bytes.fromhex(request), PROTOBUF)
    return endpoint.send(method, path, b"" if request is None else json.dumps(request).encode())


def service_exchange(endpoint: Endpoint, asked: dict[str, str]) -> Response:
    """Its body is any bytes, in hex."""
    body = bytes.fromhex(asked["body"])
    return replace(endpoint, token=asked["token"]).send(asked["method"], asked["path"], body)


def json_fields(value: Any, path: str = "") -> dict[str, Any]:
    """As `set_fields`, with the length of each array."""
    if not isinstance(value, dict | list):
        return {path: value}
    found: dict[str, Any] = {path: len(value) if isinstance(value, list) else "set"}
    for key, member in enumerate(value) if isinstance(value, list) else value.items():
        found |= json_fields(member, f"{path}.{key}")
    return found
