"""Headless Chromium, driven over a pair of pipes by its DevTools protocol."""

import base64
import json
import os
import subprocess
from pathlib import Path
from typing import Any, Self

from support.process import need
from support.sandbox import wait_until


class Browser:
    """One page, 1,200 pixels wide, that shows a local file."""

    def __init__(self, page: Path, profile_dir: Path, fragment: str = "") -> None:
        need("chromium")
        flags = [
            *("--headless", "--no-sandbox", "--disable-gpu", "--remote-debugging-pipe"),
            *("--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"),
            f"--user-data-dir={profile_dir}",
        ]
        self._process = subprocess.Popen(
            ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "-", *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        self._unread = b""
        self._session: dict[str, str] = {}
        target = self.call("Target.createTarget", url=page.as_uri() + fragment)["targetId"]
        self._session = self.call("Target.attachToTarget", targetId=target, flatten=True)
        self.resize(1200, 800)
        loaded = "location.protocol == 'file:' && document.readyState == 'complete'"
        wait_until(lambda: self.evaluate(loaded), "the page to load")

    def call(self, method: str, **params: object) -> Any:
        assert self._process.stdin
        assert self._process.stdout
        request = {"id": 1, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        while True:
            while b"\0" not in self._unread:
                more = os.read(self._process.stdout.fileno(), 1 << 20)
                assert more, "Chromium has gone"
                self._unread += more
            text, _, self._unread = self._unread.partition(b"\0")
            message = json.loads(text)
            if "id" in message:
                assert "error" not in message, message
                return message["result"]

    def evaluate(self, expression: str) -> Any:
        result = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in result, result
        return result["result"].get("value")

    def resize(self, width: int, height: int) -> None:
        self.call(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=height,
            deviceScaleFactor=1,
            mobile=False,
        )

    def click(self, x: float, y: float) -> None:
        for kind in ("mouseMoved", "mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)

    def screenshot(self) -> bytes:
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # It leaves when its pipe closes.
        self._process.communicate(timeout=60)
