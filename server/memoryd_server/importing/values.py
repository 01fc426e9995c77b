"""A cell as the value of a field. A table has only text, so each kind may come as text."""

import ast
import re
import struct
import unicodedata
from contextlib import suppress
from typing import Any

import msgspec

from memoryd_server.importing.rows import BadRow, shown

_MISSING = ("", "n/a", "na", "null", "none")
_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_LITERAL_CHARACTERS = 100_000
# A string, and the space after it if another follows. One left open matches too, or time is square.
_STRING = re.compile(r"""('(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?)(\s+(?=['"]))?""")


def text(value: Any) -> str:
    if type(value) is str:
        return value
    if type(value) in (int, float):
        # A data frame makes floats of a column of whole numbers that has a gap.
        return str(value).removesuffix(".0")
    raise BadRow(f"must be text, not {shown(value)}")


def number(value: Any) -> float | None:
    if isinstance(value, str) and value.strip().lower() in _MISSING:
        return None
    with suppress(ValueError, OverflowError):
        if isinstance(value, str):
            digits = unicodedata.normalize("NFKC", value).strip().replace(",", ".")
            return float(digits[:-1]) / 100 if digits.endswith("%") else float(digits)
        if type(value) in (int, float):
            return float(value)
    raise BadRow(f"must be a number, not {shown(value)}")


def flag(value: Any) -> bool:
    try:
        return _FLAGS[str(value).lower()]
    except KeyError:
        raise BadRow(f"must be true or false, not {shown(value)}") from None


def tags(value: Any) -> list[str]:
    if isinstance(value, list):
        return [text(each) for each in value]
    if isinstance(listed := _written_out(text(value)), list):
        return tags(listed)
    return [tag for each in re.split("[,;]", text(value)) if (tag := each.strip())]


def mapping(value: Any) -> dict[str, Any]:
    found = _written_out(value)
    if not isinstance(found, dict):
        raise BadRow(f"must be an object, not {shown(value)}")
    return found


def vector(value: Any) -> Any:
    """An array of 32-bit floats, an eighth the size of a list of them. None if it is empty."""
    import numpy as np

    if isinstance(value, np.ndarray):
        return value if len(value) else None
    try:
        if isinstance(value, str):
            # One kind of separator, so that "0,5;0,25" is not taken for four numbers.
            numbers = re.findall("[^,]+" if "," in value else r"[^\s;]+", value.strip("[]{}() \n"))
            value = list(map(float, numbers))
        if isinstance(value, list):
            return np.frombuffer(struct.pack(f"<{len(value)}f", *value), "<f4") if value else None
    except (ValueError, OverflowError, struct.error):
        pass
    raise BadRow(f"must be a list of numbers that fit in 32-bit floats, not {shown(value)}")


def vectors(value: Any) -> list[Any]:
    found = _written_out(value)
    if not isinstance(found, list):
        raise BadRow(f"must be a list of vectors, not {shown(value)}")
    return [vector(each) for each in found]


def _written_out(value: Any) -> Any:
    """A list or an object in a cell, as JSON or as pandas writes it. Anything else stays."""
    if isinstance(value, str) and value.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return msgspec.json.decode(value)
        if len(value) < _LITERAL_CHARACTERS:
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                # numpy leaves out the commas, and Python would then join the strings.
                return ast.literal_eval(_STRING.sub(lambda m: m[1] + "," * bool(m[2]), value))
    return value
