"""What is known about an artifact, and whether its bytes agree."""

import hashlib
import mimetypes
import posixpath
import re
from urllib.parse import quote

from memoryd.v1 import error_pb2
from memoryd.v1.artifact_service_pb2 import Artifact
from memoryd_server import limits
from memoryd_server.errors import Failure, invalid, over_limit
from memoryd_server.model import memories

CHUNK_BYTES = limits.MIB

# Python's own table, without the machine's, so that all replicas agree.
_MIME_TYPES = {".md": "text/markdown", **mimetypes.MimeTypes().types_map[True]}
_MIME_TYPE = re.compile(r"[!-~]+/[ -~]+")
_SHA_256 = re.compile(r"[0-9a-f]{64}")


def normalise(artifact: Artifact, space_name: str) -> None:
    for field in ("key", "memory_id", "mime_type"):
        memories.check_name(f"artifact.{field}", getattr(artifact, field))
    artifact.key = artifact.key or memories.new_id()
    if not artifact.mime_type:
        ending = posixpath.splitext(artifact.key)[1].lower()
        artifact.mime_type = _MIME_TYPES.get(ending, "application/octet-stream")
    elif not _MIME_TYPE.fullmatch(artifact.mime_type):
        raise invalid("artifact.mime_type", "must be printable ASCII such as text/plain")
    artifact.sha256 = artifact.sha256.lower()
    if artifact.sha256 and not _SHA_256.fullmatch(artifact.sha256):
        raise invalid("artifact.sha256", "must be 64 hexadecimal digits")
    if artifact.size > limits.ARTIFACT_BYTES:
        raise over_limit("the artifact", limits.ARTIFACT_BYTES, "bytes")
    artifact.uri = f"memoryd://{quote(space_name, safe='')}/{quote(artifact.key, safe='')}"


class Measure:
    """The size and the SHA-256 of bytes that pass."""

    def __init__(self) -> None:
        self.size = 0
        self._hash = hashlib.sha256()

    def add(self, chunk: bytes) -> None:
        self.size += len(chunk)
        if self.size > limits.ARTIFACT_BYTES:
            raise over_limit("the artifact", limits.ARTIFACT_BYTES, "bytes")
        self._hash.update(chunk)

    def agrees(self, artifact: Artifact) -> bool:
        """With whichever of the two the artifact gives."""
        sized = not artifact.HasField("size") or artifact.size == self.size
        return sized and artifact.sha256 in ("", self._hash.hexdigest())

    def settle(self, artifact: Artifact) -> None:
        if not self.agrees(artifact):
            raise Failure(
                error_pb2.ERROR_REASON_CHECKSUM_MISMATCH,
                f"artifact.size or artifact.sha256 is wrong: {self.size:,} bytes came, with the "
                f"SHA-256 {self._hash.hexdigest()}",
            )
        artifact.size, artifact.sha256 = self.size, self._hash.hexdigest()
