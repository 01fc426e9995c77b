"""Turns the command's arguments into the things to read."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from memoryd_server.importing import archives, formats, qdrant
from memoryd_server.importing.rows import Source
from memoryd_server.importing.settings import Settings


@dataclass(frozen=True)
class Input:
    name: str
    # Bytes, or a collection's points. None for a pipe.
    size: int | None
    sources: Callable[[], Iterator[Source]]
    path: Path | None = None


def find_inputs(arguments: Sequence[str], settings: Settings) -> list[Input]:
    """A name that is mistyped fails here, before anything is stored."""
    inputs = []
    for argument in arguments:
        if argument == "-":
            inputs.append(Input("<stdin>", None, partial(_sources, "<stdin>", None, settings)))
        elif qdrant.is_url(argument):
            collection = qdrant.Collection(argument)
            inputs.append(Input(argument, collection.size, collection.sources))
        else:
            path = Path(argument)
            files = _files_in(path, settings) if path.is_dir() else [path]
            inputs += [_file(file, settings) for file in files]
    return inputs


def _file(path: Path, settings: Settings) -> Input:
    size = path.stat().st_size
    sources = partial(_sources, str(path), path, settings)
    return Input(str(path), size if path.is_file() else None, sources, path)


def _files_in(folder: Path, settings: Settings) -> list[Path]:
    def fail(error: OSError) -> None:
        raise error

    found = []
    for parent, children, names in os.walk(folder, onerror=fail):
        children[:] = sorted(name for name in children if not archives.is_hidden(name))
        for name in children:
            if Path(parent, name).is_symlink():
                settings.note("", f"{Path(parent, name)} is passed over, as a link to a folder")
        wanted = archives.wanted(parent, sorted(names), settings.note)
        found += [Path(parent, name) for name in wanted]
    if not found:
        raise FileNotFoundError(0, "the folder holds no file to import", str(folder))
    return found


def _sources(name: str, path: Path | None, settings: Settings) -> Iterator[Source]:
    with open(path or sys.stdin.fileno(), "rb", closefd=bool(path)) as file:
        for member in archives.members(name, file, settings.note):
            yield Source(member.name, formats.read(member, settings), member.position)
