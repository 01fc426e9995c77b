"""Artifacts."""

import hashlib
import queue
import random

import pytest

from memoryd.v1.artifact_service_pb2 import UploadRequest
from memoryd_conformance.api import at, forget, memory, outcome, patch, refused, supersede, where
from memoryd_conformance.threads import together

LARGE = random.Random(1).randbytes(9_000_001)


def keys(artifacts):
    return [artifact.key for artifact in artifacts]


@pytest.mark.parametrize(
    ("data", "chunk"),
    [(b"", 1), (b"\0\xff" * 20, 3), (LARGE, 700_001), (LARGE, len(LARGE))],
    ids=["empty", "small", "large", "one message"],
)
def test_an_artifact_comes_back_as_it_was_sent(api, data, chunk):
    digest = hashlib.sha256(data).hexdigest()
    stored = api.upload("k", data, chunk=chunk, size=len(data), sha256=digest.upper())
    assert (stored.size, stored.sha256, stored.create_time.seconds > 0) == (len(data), digest, True)
    parts = list(api.download_parts("k"))
    assert [parts[0].artifact] == api.artifacts() == [stored]
    assert hashlib.sha256(b"".join(part.chunk for part in parts)).hexdigest() == digest


def test_an_artifact_gets_a_key_a_type_and_a_uri(api):
    api.create_space("my space")
    picture = api.upload("a b/é.png", space="my space")
    assert (picture.uri, picture.mime_type) == (
        "memoryd://my%20space/a%20b%2F%C3%A9.png",
        "image/png",
    )
    assert api.upload("notes.png", mime_type="text/plain").mime_type == "text/plain"
    unnamed = api.upload("", b"unnamed")
    assert (api.download(unnamed.key), unnamed.mime_type) == (
        b"unnamed",
        "application/octet-stream",
    )
    api.upsert(memory("own vectors are still welcome"))


def test_artifacts_are_listed_by_raw_prefix_or_memory_in_code_point_order(api):
    api.upsert(memory("m"))
    names = ["A", "a", "a\0", "a%", "a/1", "a/2", "a_", "ab", "a\uffff", "a\U0010ffff", "b", "é"]
    for name in reversed(names):
        api.upload(name, memory_id="m" if name in ("a/2", "b") else "")
    assert keys(api.artifacts(page_size=5)) == names
    for prefix in ("a", "a/", "a%", "a_", "a\U0010ffff", "c"):
        assert keys(api.artifacts(prefix, page_size=2)) == [
            n for n in names if n.startswith(prefix)
        ]
    assert keys(api.artifacts(memory_id="m", page_size=1)) == ["a/2", "b"]
    assert keys(api.artifacts("a", memory_id="m")) == ["a/2"]
    assert api.artifacts(memory_id="unknown") == []


def test_an_artifact_is_replaced_and_deleted_by_key(api):
    api.upload("k", LARGE)
    api.upload("k", b"second")
    assert api.download("k") == b"second"
    assert api.delete_artifacts("k", "unknown", "k", request_id="r") == 1
    with refused("ARTIFACT_NOT_FOUND", "'k'", code="NOT_FOUND"):
        api.download("k")
    api.upload("k", b"third")
    assert api.delete_artifacts("k", "unknown", "k", request_id="r") == 1
    assert (api.delete_artifacts(), api.download("k")) == (0, b"third")


def test_an_artifact_lasts_as_long_as_its_memory(api):
    owners = "deleted", "purged", "expired", "forgotten", "superseded", "replaced"
    api.upsert(*map(memory, owners))
    for id in owners:
        api.upload(id, memory_id=id)
    api.upload("moved", memory_id="deleted")
    api.upload("moved")
    api.delete("deleted")
    api.purge(where("id", eq="purged"))
    api.upsert(memory("replaced", "new"))
    api.commit(
        forget("forgotten"), supersede("superseded", memory()), patch("expired", expire_time=at(1))
    )
    assert keys(api.artifacts()) == ["forgotten", "moved", "replaced", "superseded"]
    for key in ("deleted", "purged", "expired"):
        with refused("ARTIFACT_NOT_FOUND", code="NOT_FOUND"):
            api.download(key)


BAD_UPLOADS = {
    "checksum": (
        {"sha256": hashlib.sha256(b"other").hexdigest()},
        "CHECKSUM_MISMATCH",
        "INVALID_ARGUMENT",
    ),
    "too short": ({"size": 11}, "CHECKSUM_MISMATCH", "INVALID_ARGUMENT"),
    "too long": ({"size": 0}, "CHECKSUM_MISMATCH", "INVALID_ARGUMENT"),
    "no checksum at all": ({"sha256": "xyz"}, "INVALID_FIELD", "INVALID_ARGUMENT"),
    "unknown memory": ({"memory_id": "unknown"}, "MEMORY_NOT_FOUND", "NOT_FOUND"),
    "unknown space": ({"space": "unknown"}, "SPACE_NOT_FOUND", "NOT_FOUND"),
}


@pytest.mark.parametrize("case", BAD_UPLOADS)
def test_a_bad_upload_leaves_the_old_artifact(api, case):
    fields, reason, code = BAD_UPLOADS[case]
    api.upload("k", b"old")
    with api.unchanged(), refused(reason, code=code):
        api.upload("k", b"0123456789", chunk=4, **fields)


def test_an_upload_of_no_message_is_refused(api):
    with api.unchanged(), refused("INVALID_FIELD"):
        api.files.Upload(iter(()), **api.options)


class OpenUpload:
    """Has sent more than the transport buffers, so the server is in the midst of it."""

    def __init__(self, api, **artifact):
        self._feed = queue.Queue(1)
        self.call = api.files.Upload.future(iter(self._feed.get, None), **api.options)
        for _ in range(12):
            self._feed.put(UploadRequest(artifact=artifact, chunk=LARGE[:2_000_000]), timeout=120)

    def end(self):
        if self.call.done():
            while not self._feed.empty():
                self._feed.get()
        self._feed.put(None)


def test_an_interrupted_upload_leaves_nothing(process):
    server, api = process
    api.upload("old", b"old")
    with api.unchanged():
        uploads = [OpenUpload(api, key=key) for key in ("old", "new")]
        assert (keys(api.artifacts()), api.download("old")) == (["old"], b"old")
        for upload in uploads:
            upload.call.cancel()
            upload.end()
        # A call is logged when its handler ends, so any late commit has landed by then.
        server.wait_for(lambda events: sum(e.get("method") == "Upload" for e in events) == 3)


def test_an_upload_fails_if_its_memory_is_erased_meanwhile(api):
    api.upsert(memory("m"))
    upload = OpenUpload(api, key="k", memory_id="m")
    api.delete("m")
    upload.end()
    with refused("MEMORY_NOT_FOUND", code="NOT_FOUND"):
        upload.call.result()
    assert api.artifacts() == []


def test_a_download_never_mixes_two_uploads(api):
    versions = [bytes([n]) * 5_000_000 for n in range(3)]
    api.upload("k", versions[0])

    def work(n):
        return api.upload("k", versions[n]) if n < 3 else outcome(lambda: api.download("k"))

    downloads = together(work, range(6))[3:]
    assert all(each in (*versions, "ABORTED") for each in (*downloads, api.download("k")))
    assert keys(api.artifacts()) == ["k"]
