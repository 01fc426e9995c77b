"""The file of rows that were not stored. Once they are mended, it can be imported itself."""

import json
import re
from itertools import count
from pathlib import Path
from typing import Any, TextIO

from memoryd_server.files import private
from memoryd_server.importing.archives import REJECTS_STEM

_BEYOND_ASCII = re.compile(r"[^ -~]")


class Rejects:
    """The file is made at the first bad row. Unless it was named, it replaces no other."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._file: TextIO | None = None

    def add(self, file: str, line: int, cause: str, row: Any) -> None:
        self._file = self._file or self._open()
        record = {"file": file, "line": line, "cause": cause, "row": row}
        try:
            text = _to_json(record)
        except (ValueError, TypeError):
            text = _to_json(record | {"row": json.dumps(row, default=_plain, skipkeys=True)})
        except RecursionError:
            text = _to_json(record | {"row": None})
        self._file.write(_BEYOND_ASCII.sub(_harmless, text) + "\n")
        self._file.flush()

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _open(self) -> TextIO:
        if self.path:
            return open(self.path, "w", encoding="utf-8", opener=private)
        names = (f"{REJECTS_STEM}{f'-{number}' * (number > 1)}.jsonl" for number in count(1))
        self.path = next(path for path in map(Path, names) if not path.exists())
        return open(self.path, "x", encoding="utf-8", opener=private)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


_to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_plain).encode


def _harmless(match: re.Match[str]) -> str:
    return match[0] if match[0].isprintable() else json.dumps(match[0])[1:-1]
