"""Checks on a request as a whole."""

from google.protobuf.message import Message

from memoryd_server.errors import invalid


def refuse_unknown_fields(field: str, message: Message) -> None:
    """A newer client's field, passed over, could lose data or widen a purge."""
    size = message.ByteSize()
    message.DiscardUnknownFields()
    if message.ByteSize() != size:
        raise invalid(field, "has a field that this server does not know. Upgrade the server.")
