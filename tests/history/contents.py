"""All that a tenant holds, as plain values that outlast a release."""

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

RECEIPT = "a request from before the upgrade"


def contents(api):
    return _plain({space.name: api.everything(space.name) for space in api.spaces()})


def _plain(value):
    if isinstance(value, Message):
        return MessageToDict(value)
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    return value.hex() if isinstance(value, bytes) else [_plain(each) for each in value]
