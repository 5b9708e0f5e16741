"""Tokens, their tenants, and each tenant's budgets."""

import signal
from contextlib import ExitStack

import pytest

from support.paths import SYMD
from support.sandbox import wait_until
from support.web import Endpoint, Replica


def status(replica, token):
    return Endpoint(replica.http.port, token).send("GET", "/v1/status").status


def test_sighup_reads_the_tokens_again_and_keeps_them_if_the_file_is_wrong(tmp_path):
    path = tmp_path / "tokens"
    path.write_text("old\nstays\n")
    with Replica("--http-token-file", path) as replica:

        def reload(text, sign):
            before = replica.daemon.log.count(sign)
            path.write_text(text)
            replica.daemon.process.send_signal(signal.SIGHUP)
            wait_until(lambda: replica.daemon.log.count(sign) > before, sign)
            return [status(replica, token) for token in ("old", "stays", "new", "")]

        expected = [401, 200, 200, 401]
        assert reload("stays\r\nnew\twrite  tenant=a.b \r\n", "read the tokens again") == expected
        assert reload("old tenant=\n", "keeping the old tokens") == expected
        assert reload("", "keeping the old tokens") == expected


def test_a_credential_may_have_several_lines(tmp_path):
    (tmp_path / "symd-token").write_text("one tenant=a\ntwo write\n")
    with Replica(env={"CREDENTIALS_DIRECTORY": str(tmp_path)}) as replica:
        assert [status(replica, token) for token in ("one", "two", "write")] == [200, 200, 401]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("s3cret tenant=../b", "a tenant's name"),
        ("s3cret tenant=" + "x" * 65, "a tenant's name"),
        ("s3cret tenant=a tenant=b", "must have the form"),
        ("other s3cret", "must have the form"),
        ("tenant=a write", "must start with a token"),
        ("s3cret tenant=a\ns3cret tenant=b", "at token 2: an earlier line"),
    ],
)
def test_a_wrong_line_is_refused_and_not_repeated(sandbox, tmp_path, text, cause):
    (tmp_path / "tokens").write_text(text)
    refused = sandbox.run(
        SYMD, "--http=127.0.0.1:0", "--http-token-file", tmp_path / "tokens", status=1
    )
    assert cause in refused.stderr
    assert "s3cret" not in refused.stderr


def test_a_tenant_that_has_all_its_connections_leaves_room_for_others(tmp_path):
    (tmp_path / "tokens").write_text("a tenant=a\nb tenant=b\nplain\n")
    options = ["--http-token-file", tmp_path / "tokens", "--user-connections", 3]
    with Replica(*options) as replica, ExitStack() as held:
        for _ in range(3):
            connection = held.enter_context(replica.http.connect())
            connection.sendall(b"GET /v1/hello HTTP/1.1\r\nAuthorization: Bearer a\r\n\r\n")
            assert connection.recv(4096).startswith(b"HTTP/1.1 200")
        assert [status(replica, token) for token in ("a", "b", "plain")] == [503, 200, 200]
