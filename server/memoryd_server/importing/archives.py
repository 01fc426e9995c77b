"""Opens compressed files and archives, which are known by their first bytes."""

import bz2
import gzip
import io
import lzma
import re
import shutil
import sys
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import IO, Any

from memoryd_server.importing.rows import Unreadable
from memoryd_server.importing.settings import Note
from memoryd_server.limits import MIB

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

EXPANSION = 250
NESTING = 4
REJECTS_STEM = "memoryd-rejects"

_FREE_BYTES = MIB
_SIP_BYTES = 512
_CODECS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY|\x17rE)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": zstd.open,
}
_DAMAGE = (
    *(OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError),
    *(zipfile.BadZipFile, tarfile.TarError),
    # zipfile raises these for a damaged name, offset or version.
    *(ValueError, IndexError, NotImplementedError),
)
_DATA_NAME = re.compile(
    r"\.(jsonl?|ndjson|csv|tsv|parquet|zip|tar|tgz)(\.(gz|bz2|xz|zst))?\Z", re.IGNORECASE
)
_OPENMEMORY_BACKUP = ["memories.json", "memories.jsonl.gz"]
_NAMED_FILES = 20


class _Meter(io.RawIOBase):
    """Counts the bytes that are read, and holds them against those of the file they came from."""

    def __init__(self, stream: Any, origin: "_Meter | None" = None) -> None:
        self.count = 0
        self.origin = origin or self
        self._stream = stream

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self.origin is self and self._stream.seekable()

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return int(self._stream.seek(offset, whence))

    def readinto(self, buffer: Any) -> int:
        with _damage_reported():
            size: int = self._stream.readinto(buffer)
        self.count += size
        _check_expansion(self.count, self.origin.count)
        return size


class _Sips(io.RawIOBase):
    """Feeds a decompressor little at first, so that what it has taken is what it has used."""

    def __init__(self, stream: io.BufferedIOBase) -> None:
        self._stream = stream
        self._count = 0

    def readinto(self, buffer: Any) -> int:
        size = self._stream.readinto(memoryview(buffer)[: _SIP_BYTES + self._count // 8])
        self._count += size
        return size


class Member:
    """The bytes of one file."""

    def __init__(self, name: str, stream: Any, parent: "Member | None" = None) -> None:
        self.name = name
        self.depth: int = parent.depth + 1 if parent else 0
        self._meter: _Meter = _Meter(stream, parent._meter.origin if parent else None)
        self._start = self._meter.origin.count
        self.stream = io.BufferedReader(self._meter, _SIP_BYTES)

    def position(self, offset: int) -> int:
        """About how much of the outermost file it takes to get this far."""
        taken = self._meter.origin.count - self._start
        return self._start + taken * offset // max(offset, self._meter.count, 1)

    @contextmanager
    def seekable(self) -> Iterator[IO[bytes]]:
        if self.stream.seekable():
            yield self.stream
            return
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(self.stream, copy)
            yield copy


def members(name: str, file: IO[bytes], note: Note) -> Iterator[Member]:
    with _damage_reported():
        yield from _unpack(Member(name, file), note)


def is_hidden(name: str) -> bool:
    return any(part.startswith((".", "__MACOSX")) for part in PurePosixPath(name).parts)


def wanted(container: str, names: Sequence[str], note: Note) -> list[str]:
    """The files of a folder or an archive that hold rows."""
    names = [name for name in names if not is_hidden(name)]
    if names == _OPENMEMORY_BACKUP:
        note(container, f"{names[1]} is passed over, as OpenMemory's copy of {names[0]}")
        return names[:1]
    _pass_over(container, names, note)
    return list(filter(_holds_rows, names))


def _holds_rows(name: str) -> bool:
    return bool(_DATA_NAME.search(name)) and REJECTS_STEM not in name and not is_hidden(name)


def _pass_over(container: str, names: Sequence[str], note: Note) -> None:
    """One note for them all, so that a folder of pictures does not crowd out the other notes."""
    if left := [name for name in names if not (_holds_rows(name) or is_hidden(name))]:
        more = f" and {len(left) - _NAMED_FILES:,} more" * (len(left) > _NAMED_FILES)
        listed = ", ".join(left[:_NAMED_FILES]) + more
        note("", f"passed over in {container}: {listed}; name a file itself to import it")


def _unpack(member: Member, note: Note) -> Iterator[Member]:
    if member.depth > NESTING:
        raise Unreadable(f"the file is packed more than {NESTING} times over")
    head = member.stream.peek()
    codec = next((codec for magic, codec in _CODECS.items() if re.match(magic, head)), None)
    if codec:
        yield from _unpack(Member(member.name, codec(_Sips(member.stream)), member), note)
    elif head.startswith(b"PK\x03\x04"):
        yield from _unzip(member, note)
    elif head[257:263] in (b"ustar\0", b"ustar ") and b"\0" in head[:257]:
        yield from _untar(member, note)
    else:
        yield member


def _untar(member: Member, note: Note) -> Iterator[Member]:
    with tarfile.open(fileobj=member.stream, mode="r|") as archive:
        for entry in archive:
            if entry.isfile() and _holds_rows(entry.name):
                name = f"{member.name}/{entry.name}"
                yield from _unpack(Member(name, archive.extractfile(entry), member), note)
        _pass_over(member.name, [entry.name for entry in archive if entry.isfile()], note)


def _unzip(member: Member, note: Note) -> Iterator[Member]:
    with member.seekable() as file, zipfile.ZipFile(file) as archive:
        names = sorted(entry.filename for entry in archive.infolist() if not entry.is_dir())
        if "[Content_Types].xml" in names or "mimetype" in names:
            raise Unreadable("this is a workbook or a document; save it as CSV")
        if not (names := wanted(member.name, names, note)):
            raise Unreadable("the archive holds no file to import")
        for name in names:
            _check_expansion(archive.getinfo(name).file_size, archive.getinfo(name).compress_size)
            try:
                stream = archive.open(name)
            except RuntimeError:
                raise Unreadable(f"{name} is encrypted, or packed in an unknown way") from None
            with stream:
                yield from _unpack(Member(f"{member.name}/{name}", stream, member), note)


def _check_expansion(expanded: int, packed: int) -> None:
    if expanded > _FREE_BYTES + EXPANSION * packed:
        raise Unreadable(
            f"the file expands to over {EXPANSION} times its size; if that is meant, "
            "decompress it first"
        )


@contextmanager
def _damage_reported() -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise Unreadable(f"the file is damaged or cut short: {error}") from None
