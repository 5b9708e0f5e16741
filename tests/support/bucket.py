"""A bucket in a dictionary, which a test can read, fill and spoil."""

import base64
import hashlib
from collections.abc import Callable
from urllib.parse import parse_qs, urlsplit

from support.web import Answer, Asked


class Bucket(dict[str, bytes]):
    """It lists one key a page, and keeps what `spoil` makes of an upload."""

    def __init__(self) -> None:
        self.url = ""
        self.spoil: Callable[[bytes], bytes | None] = lambda body: body
        self.hidden = self.keeps_all = False
        self.fewest_parts = 5

    def __call__(self, asked: Asked) -> Answer:
        url = urlsplit(asked.path)
        if asked.method == "PUT":
            digest = hashlib.md5(asked.body, usedforsecurity=False).digest()
            if base64.b64decode(asked.headers["Content-MD5"]) != digest:
                return 400, b"<Code>InvalidDigest</Code>"
            if (body := self.spoil(asked.body)) is not None:
                self[url.path] = body
            return 200, b""
        if asked.method == "DELETE":
            if not self.keeps_all:
                self.pop(url.path, None)
            kinds = {key.split("/")[-2] for key in self if "/published/" in key}
            self.fewest_parts = min(self.fewest_parts, len(kinds))
            return 204, b""
        if not url.query:
            return (200, self[url.path]) if url.path in self else (404, b"")

        query = {name: values[0] for name, values in parse_qs(url.query).items()}
        keys = sorted(key for key in self if key.startswith(f"/b/{query['prefix']}"))
        keys = [
            key for key in keys if key > query.get("continuation-token", "") and not self.hidden
        ]
        text = f"<Key>{keys[0][3:]}</Key>" if keys else ""
        if len(keys) > 1:
            text += "<IsTruncated>true</IsTruncated>"
            text += f"<NextContinuationToken>{keys[0]}</NextContinuationToken>"
        return 200, f"<ListBucketResult>{text}</ListBucketResult>".encode()
