"""Uploading as a pipeline does, with curl."""

import json
import struct
from pathlib import Path
from typing import Any

from support.fleet import QUIET_ENV
from support.process import Arg, run
from support.web import Endpoint

TOKENS = """
    reader
    common write
    ads tenant=ads write
    ads-reader tenant=ads
    maps tenant=maps write
"""


def token_options(folder: Path) -> list[Arg]:
    (folder / "tokens").write_text(TOKENS)
    return ["--http-token-file", folder / "tokens"]


def curl_command(http: Endpoint, path: Arg, *options: Arg, wait: bool = True) -> list[Arg]:
    """It prints the reply, and then the status."""
    url = f"{http.url}/v1/files{'' if wait else '?wait=false'}"
    token = f"Authorization: Bearer {http.token}"
    return ["curl", "-s", "-w", "\n%{http_code}\n", "-H", token, *options, "-T", path, url]


def try_upload(http: Endpoint, path: Arg, *options: Arg, wait: bool = True) -> tuple[int, Any]:
    output = run(*curl_command(http, path, *options, wait=wait), env=QUIET_ENV, status=None)
    body, _, status = output.stdout.rstrip().rpartition("\n")
    return int(status), json.loads(body) if body.startswith("{") else body


def upload(http: Endpoint, *paths: Path) -> list[Any]:
    replies = [try_upload(http, path, wait=path == paths[-1]) for path in paths]
    assert all(status == 200 for status, _ in replies), replies
    return [reply for _, reply in replies]


def padded(path: Path, to: Path, size: int) -> Path:
    """A copy that is `size` bytes long, with a mark in each MiB after its contents."""
    with to.open("wb") as out:
        out.write(path.read_bytes())
        for offset in range(out.tell(), size - 8, 1 << 20):
            out.seek(offset)
            out.write(struct.pack("<Q", offset))
        out.truncate(size)
    return to
