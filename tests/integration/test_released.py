"""Releases keep working: stored parts and uploads, the socket's bytes, HTTP and libsymd's ABI."""

from dataclasses import replace
from xml.etree import ElementTree

import pytest

from support import known, released
from support.process import run
from support.web import Replica
from support.wire import Connection, pb


@pytest.fixture(params=[released.FIRST, *released.LATER], ids=str)
def release(request):
    return request.param


@pytest.fixture
def stored(release, sandbox):
    release.install_parts(sandbox)
    sandbox.start_daemon()
    return sandbox


@pytest.mark.parametrize("mode", [[], ["--rpc"]])
def test_stored_parts_give_their_known_answers(release, stored, mode):
    (start, size), *frames = release.read("answers")
    answers = stored.symctl.lookup(released.BUILD_ID, [address for address, _ in frames], *mode)
    assert [list(map(list, known.chain(a))) for a in answers] == [chain for _, chain in frames]
    found = stored.symctl("find", *mode, released.BUILD_ID, "start")
    assert found.lines == [f"{start:#x} {size} start"]
    # At a function's entry, the call has pushed only the return address.
    assert "rsp+8" in stored.symctl("rules", *mode, released.BUILD_ID, hex(start)).stdout


def test_recorded_requests_get_their_recorded_replies(release, stored):
    with Connection(stored.socket) as connection:
        for record in release.read("socket"):
            recorded = pb.Reply.FromString(bytes.fromhex(record["reply"]))
            recorded.DiscardUnknownFields()
            assert recorded.ByteSize() * 2 == len(record["reply"]), "symd.proto lost a field"
            reply = released.exchange(connection, bytes.fromhex(record["request"]))
            wanted, got = released.set_fields(recorded), released.set_fields(reply)
            assert {path: got.get(path) for path in wanted} == wanted, record["is"]


def assert_holds(wanted, got, asked):
    """A field that is recorded as None need only be there."""
    assert wanted.keys() - got.keys() == set(), asked
    fixed = {path: value for path, value in wanted.items() if value is not None}
    assert {path: got[path] for path in fixed} == fixed, asked


def test_recorded_http_requests_get_their_recorded_replies(release):
    with Replica() as replica:
        release.install_parts(replica.sandbox)
        for record in release.read("http"):
            asked = record["method"], record["path"], record["request"]
            response = released.http_exchange(replica.http, *asked)
            if isinstance(record["reply"], str):
                bodies = bytes.fromhex(record["reply"]), response.body
                wanted, got = (released.set_fields(pb.Reply.FromString(body)) for body in bodies)
            else:
                wanted, got = map(released.json_fields, (record["reply"], response.json))
            assert response.status == record["status"], asked
            assert_holds(wanted, got, asked)


@pytest.mark.parametrize("release", released.LATER, ids=str)
def test_publications_and_uploads_give_their_known_answers(release, tmp_path):
    with release.replica(tmp_path) as replica:
        for token, hex_id, frames in release.read("stored"):
            http = replace(replica.http, token=token)
            answers = http.symbolize(bytes.fromhex(hex_id), [address for address, _ in frames])
            assert [list(map(list, known.chain(a))) for a in answers] == [c for _, c in frames]


@pytest.mark.parametrize("release", released.LATER, ids=str)
def test_recorded_requests_of_tenants_get_their_recorded_replies(release, tmp_path):
    with release.replica(tmp_path) as replica:
        for record in release.read("service"):
            response = released.service_exchange(replica.http, record)
            assert response.status == record["status"], record["path"]
            if record["reply"]:
                wanted, got = map(released.json_fields, (record["reply"], response.json))
                assert_holds(wanted, got, record["path"])


# The fields that structs have gained since each release. A struct starts with its size, or is one
# that the library hands out singly.
ADDED_FIELDS = {
    "0.1": {
        "symd_options": "binaries side_file side_file_context",
        "symd_kernel_options": "locator",
        "symd_snapshot": "has_signal_code modules module_count system system_version cpu_count",
    },
}


def without_added_fields(release, description):
    """Each must lie wholly past the end of the released struct."""
    present, recorded = ElementTree.fromstring(description), ElementTree.parse(release.abi)
    for name, added in ADDED_FIELDS.get(release.name, {}).items():
        fields = added.split()
        path = f".//class-decl[@name='{name}'][@size-in-bits]"
        size = recorded.find(path).get("size-in-bits")
        for struct in present.findall(path):
            members = struct.findall("data-member")
            assert members[0].find("var-decl").get("name") == "size" or name == "symd_snapshot"
            for member, field in zip(members[-len(fields) :], fields, strict=True):
                assert member.find("var-decl").get("name") == field
                assert int(member.get("layout-offset-in-bits")) >= int(size)
                struct.remove(member)
            struct.set("size-in-bits", size)
    return ElementTree.tostring(present, encoding="unicode").replace('"', "'")


def test_libsymd_keeps_its_abi(release, tmp_path):
    def differences(description):
        (tmp_path / "abi").write_text(description)
        output = run("abidiff", "--no-added-syms", release.abi, tmp_path / "abi", status=None)
        return output.stdout + output.stderr if output.status else ""

    present = without_added_fields(release, released.describe_abi())
    assert differences(present) == ""
    # An option too many makes abidiff overlook every type, so see that it does look.
    assert "symd_frame" in differences(
        present.replace("offset-in-bits='64'", "offset-in-bits='72'")
    )
