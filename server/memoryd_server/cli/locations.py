"""Lets a path or an fsspec URL stand where the client takes a local file."""

import re
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from memoryd_server.errors import SetupError

_URL = re.compile(r"[A-Za-z][\w+.-]+(::|://)")
# An upload to these appears whole or not at all, and a rename would be a second copy.
_ATOMIC_UPLOADS = {"s3", "s3a"}


@contextmanager
def to_read(location: str) -> Iterator[Path]:
    files, path = _open(location)
    if files is None:
        yield Path(path)
        return
    with _spool() as local:
        with _explained("read", path):
            if not files.isfile(path):
                # `isfile` hides the cause, which this raises.
                files.info(path)
                raise IsADirectoryError("it is not a file")
            files.get_file(path, str(local))
        yield local


@contextmanager
def to_write(location: str) -> Iterator[Path]:
    """The file is uploaded if the block ends well, and takes its name only once it is whole."""
    files, path = _open(location)
    if files is None:
        yield Path(path)
        return
    with _spool() as local:
        yield local
        with _explained("write", path):
            if path.endswith("/") or location.endswith("/") or files.isdir(path):
                raise IsADirectoryError("it is a folder")
            if _ATOMIC_UPLOADS.intersection(_protocols(files)):
                files.put_file(str(local), path)
            else:
                _upload_and_rename(files, local, path)


def _upload_and_rename(files: Any, local: Path, path: str) -> None:
    partial = f"{path}.{secrets.token_hex(4)}.partial"
    try:
        files.put_file(str(local), partial)
        files.mv(partial, path)
    except BaseException:
        with suppress(Exception):
            files.rm_file(partial)
        raise


def _open(location: str) -> tuple[Any, str]:
    """The file system, or None for this machine's, and the path in it."""
    if not _URL.match(location):
        return None, location
    import fsspec

    try:
        files, path = fsspec.url_to_fs(location)
    except ImportError as error:
        s3 = location.partition(":")[0] in _ATOMIC_UPLOADS
        advice = "Install memoryd with the extra [s3]." if s3 else error
        raise SetupError(f"this kind of URL needs another package. {advice}") from error
    except (ValueError, OSError) as error:
        raise SetupError(f"cannot use the URL: {error}") from error
    return None if "file" in _protocols(files) else files, path


def _protocols(files: Any) -> tuple[str, ...]:
    return (files.protocol,) if isinstance(files.protocol, str) else tuple(files.protocol)


@contextmanager
def _spool() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="memoryd-") as folder:
        yield Path(folder, "snapshot")


@contextmanager
def _explained(verb: str, path: str) -> Iterator[None]:
    """Each file system has errors of its own. Some keep a URL's secrets in their paths."""
    try:
        yield
    except Exception as error:
        cause = str(error).replace(path, "the file")
        if isinstance(error, FileNotFoundError):
            cause = "there is no such file, folder or bucket"
        raise SetupError(f"cannot {verb} the URL: {cause or type(error).__name__}") from error
