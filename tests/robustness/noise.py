"""Random messages, and random damage to bytes."""

import math

from google.protobuf.descriptor import FieldDescriptor as Field

# In all that a memory holds, and so in no line of the log.
SECRET = "classified"
ODD_TEXTS = ["", " ", "\0", "/", "//x", "é😀", "`", "*", "x" * 2000, "31 February 9999", "a.b"]
ODD_BYTES = [b"\0", b"\xff" * 4, b"\xff" * 9 + b"\1", b"\x80" * 12, b"\xed\xa0\x80", b"\x0b"]
TEXTS = {
    "space": ["", "", "default", "side"],
    "scope": ["/", "/a", "/a/b"],
    "scopes": ["/a", "/a/b", "/"],
    "field": ["tags", "metadata.n", "create_time", "importance", "pinned", "content", "scope"],
    "paths": ["content", "tags", "metadata_json", "vector", "ttl", "expire_time", "create_time"],
    "metadata_json": [
        '{"n": 1}',
        '{"n": [1e300, null, "2024-01-01T00:00:00Z"]}',
        "{}",
        f'{{"{SECRET}": "{SECRET}"}}',
        f"{{{SECRET}",
    ],
    "metadata_schema_json": ['{"required": ["n"]}', '{"$ref": "#"}', '{"pattern": "("}', "{}"],
    "query": ["when did a say b last week?", "a", "in May 2023", "E4417", SECRET],
    "content": [f"a {SECRET}", f"b {SECRET} 漢字", SECRET * 300],
    "note": [SECRET],
    "tags": [SECRET, "x"],
    "vector_model": [""],
    "page_token": [""],
    "token": [""],
    "request_id": [""],
    "sha256": [""],
}
ODD_NUMBERS = {
    Field.CPPTYPE_INT32: [-1, 10_000, 2**31 - 1, -(2**31), 999_999_999],
    Field.CPPTYPE_INT64: [-1, 2**53 + 1, 2**63 - 1, -(2**63), 253_402_300_799, -62_135_596_800],
    Field.CPPTYPE_UINT32: [2**31, 2**32 - 1],
    Field.CPPTYPE_ENUM: [9, -1],
    Field.CPPTYPE_DOUBLE: [-0.0, -1, math.nan, math.inf, 1e308, 5e-324],
    Field.CPPTYPE_FLOAT: [math.nan, math.inf, 3e38, 1e-45],
}


def scalar(rng, field):
    odd = rng.random() < 0.06
    if field.type == Field.TYPE_BYTES:
        return rng.randbytes(rng.randrange(40))
    if field.cpp_type == Field.CPPTYPE_STRING:
        return rng.choice(ODD_TEXTS if odd else TEXTS.get(field.name, "abcd"))
    if field.cpp_type == Field.CPPTYPE_BOOL:
        return rng.random() < 0.5
    if odd:
        return rng.choice(ODD_NUMBERS[field.cpp_type])
    whole = field.cpp_type not in (Field.CPPTYPE_DOUBLE, Field.CPPTYPE_FLOAT)
    return rng.choice([0, 1, 2, 3] if whole else [0, 0.5, 0.95, 1])


def fill(rng, message, depth=0):
    for field in message.DESCRIPTOR.fields:
        needed = field.name.endswith("id") or field.name in ("field", "content", "success")
        if rng.random() > (0.9 if needed else 0.45 / (1 + depth / 3)) or depth > 5:
            continue
        value = getattr(message, field.name)
        if hasattr(value, "add"):
            for _ in range(rng.randint(1, 3)):
                fill(rng, value.add(), depth + 1)
        elif hasattr(value, "extend"):
            value.extend(scalar(rng, field) for _ in range(2))
        elif field.message_type:
            value.SetInParent()
            fill(rng, value, depth + 1)
        else:
            setattr(message, field.name, scalar(rng, field))
    return message


def mutated(rng, data, pieces=ODD_BYTES):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 1, 2, 5])):
        start = rng.randint(0, len(data))
        span = slice(start, start + rng.choice([0, 1, 1, 2, 4, 8, 40]))
        match rng.randrange(6):
            case 0 | 1 if start < len(data):
                data[start] ^= 1 << rng.randrange(8)
            case 2:
                data[span] = rng.choice(pieces)
            case 3:
                data[span] = rng.randbytes(len(data[span]))
            case 4:
                data[span] *= rng.choice([0, 2, 2, 100])
            case _:
                data[span] = data[rng.randint(0, len(data)) :][: rng.randrange(20)]
    return bytes(data if rng.random() < 0.95 else data[: rng.randint(0, len(data))])
