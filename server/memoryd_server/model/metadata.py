"""A memory's JSON metadata. It is stored as the text that was sent."""

from typing import Any

import msgspec

from memoryd_server import limits
from memoryd_server.errors import invalid, over_limit

parse = msgspec.json.Decoder(dict[str, Any]).decode
# Values stay as their text, so that a patch respells none that it does not touch.
_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def check(text: str, field: str = "metadata_json") -> None:
    if len(text.encode()) > limits.METADATA_BYTES:
        raise over_limit(field, limits.METADATA_BYTES, "bytes")
    try:
        value = parse(text)
    except msgspec.DecodeError as error:
        raise invalid(field, f"must be a JSON object: {error}") from None
    except RecursionError:
        raise over_limit(field, limits.METADATA_DEPTH, "levels") from None
    if text.count("{") + text.count("[") > limits.METADATA_DEPTH and _too_deep(value):
        raise over_limit(field, limits.METADATA_DEPTH, "levels")


def _too_deep(value: dict[str, Any]) -> bool:
    level: list[Any] = [value]
    for _ in range(limits.METADATA_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
    return bool(level)


def merge(target: str, patch: str) -> str:
    """Applies an RFC 7396 merge patch. Both have passed `check`, or the target is empty."""
    return _merge(target.strip().encode(), patch.strip().encode()).decode()


def _merge(target: bytes, patch: bytes) -> bytes:
    if not patch.startswith(b"{"):
        return patch
    merged = _members(target) if target.startswith(b"{") else {}
    for key, value in _members(patch).items():
        if bytes(value) == b"null":
            merged.pop(key, None)
        else:
            merged[key] = msgspec.Raw(_merge(bytes(merged.get(key, b"")), bytes(value)))
    return msgspec.json.encode(merged)
