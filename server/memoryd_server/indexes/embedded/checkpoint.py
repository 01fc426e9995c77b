"""A table in files: one for each block, one of vectors, and a manifest that names them.

Blocks are never changed, and one rename replaces the manifest. Nothing waits for a sync: what a
power cut tears fails its checksum, and the space is built again.
"""

import math
import secrets
import struct

import msgspec
import numpy as np
import xxhash
from msgspec import Struct

from memoryd_server.analysis.version import ANALYSIS
from memoryd_server.indexes.embedded.folders import SpaceFolder
from memoryd_server.indexes.embedded.parts import Arrays, Part, checksums
from memoryd_server.indexes.embedded.scan import Scan
from memoryd_server.indexes.embedded.table import Table
from memoryd_server.indexes.embedded.vectors import Vectors
from memoryd_server.model.records import Position

# Raise it for any change to the files.
FORMAT_VERSION = 2
MANIFEST = "manifest"
# It is there for as long as the folder may hold something that the manifest says is gone.
_UNSWEPT = "unswept"
_MAGIC = b"memoryd index\n"
# The magic, the format version and the checksum of the rest.
_HEADER = struct.Struct(f"<{len(_MAGIC)}sIQ")


class Unfit(Exception):
    """The files cannot be used. The text says why."""


class BlockFile(Struct, frozen=True):
    name: str
    checksum: int
    rows: int
    # The name, type and shape of each array, in the file's order.
    arrays: list[tuple[str, str, tuple[int, ...]]]


class Coding(Struct, frozen=True):
    centroids: bytes
    error: float
    drifted: int


class Manifest(Struct, frozen=True, kw_only=True):
    store: str
    number: int
    analysis: str = ANALYSIS
    position: int
    horizon: Position
    blocks: list[BlockFile]
    vectors: str
    vector_count: int
    vector_size: int
    coding: Coding | None

    @property
    def held(self) -> Position:
        return Position(self.position, self.horizon.stamp)


def coding(scan: Scan | None) -> Coding | None:
    return Coding(scan.centroids.tobytes(), scan.error, scan.drifted) if scan else None


def begin(folder: SpaceFolder) -> None:
    folder.open(_UNSWEPT, "wb").close()


def write_block(folder: SpaceFolder, part: Part) -> BlockFile:
    name, digest, arrays = f"{secrets.token_hex(8)}.block", xxhash.xxh3_64(), part.arrays()
    with folder.open(name, "wb") as file:
        for values in arrays.values():
            data = values.reshape(-1).view(np.uint8).data
            digest.update(data)
            file.write(data)
    layout = [(path, values.dtype.str, values.shape) for path, values in arrays.items()]
    return BlockFile(name, digest.intdigest(), len(part), layout)


def publish(folder: SpaceFolder, manifest: Manifest) -> None:
    body, draft = msgspec.msgpack.encode(manifest), f"{MANIFEST}.draft"
    with folder.open(draft, "wb") as file:
        file.write(_HEADER.pack(_MAGIC, FORMAT_VERSION, xxhash.xxh3_64_intdigest(body)) + body)
    (folder.path / draft).replace(folder.path / MANIFEST)


def finish(folder: SpaceFolder, manifest: Manifest) -> None:
    """Once the dead rows' vectors are wiped."""
    blocks = (block.name for block in manifest.blocks)
    folder.sweep({MANIFEST, _UNSWEPT, manifest.vectors, *blocks})
    (folder.path / _UNSWEPT).unlink(missing_ok=True)


def finished(folder: SpaceFolder) -> bool:
    return not (folder.path / _UNSWEPT).exists()


def read_manifest(folder: SpaceFolder, store: str) -> Manifest:
    try:
        data = (folder.path / MANIFEST).read_bytes()
    except OSError as error:
        raise Unfit(f"its manifest cannot be read: {error.strerror}") from error
    if len(data) < _HEADER.size or not data.startswith(_MAGIC):
        raise Unfit("its manifest is damaged")
    (_, version, checksum), body = _HEADER.unpack_from(data), data[_HEADER.size :]
    if version != FORMAT_VERSION:
        raise Unfit(f"it has format version {version}, and this server reads {FORMAT_VERSION}")
    if checksum != xxhash.xxh3_64_intdigest(body):
        raise Unfit("its manifest is damaged")
    try:
        manifest = msgspec.msgpack.decode(body, type=Manifest)
    except msgspec.DecodeError as error:
        raise Unfit("its manifest is damaged") from error
    if (manifest.store, manifest.number) != (store, folder.number):
        raise Unfit("it is of another store or space")
    if manifest.analysis != ANALYSIS:
        raise Unfit(f"its words were cut with {manifest.analysis}")
    return manifest


def read_table(folder: SpaceFolder, manifest: Manifest) -> Table:
    """Checks every byte that it will use, and erases what a crash left beside them."""
    try:
        vectors = Vectors.read(
            folder, manifest.vectors, manifest.vector_count, manifest.vector_size
        )
        table, unwiped, codes = Table(vectors), [np.empty(0, np.intp)], []
        table.reserve(sum(block.rows for block in manifest.blocks))
        for block in manifest.blocks:
            part, start = _read_block(folder, block), len(table.owners.values)
            sums, alive = part.by_vector["sum"], part.of_vectors(part.columns["alive"])
            for first, units in vectors.stretches(start, start + len(sums)):
                these = slice(first - start, first - start + len(units))
                if (alive[these] & (checksums(units) != sums[these])).any():
                    raise Unfit("its vectors are damaged")
                dead = (~alive[these]).nonzero()[0]
                unwiped.append(first + dead[units[dead].any(axis=1)])
            table.append(part, seal=block is not manifest.blocks[-1])
            if manifest.coding and len(sums):
                codes.append(part.by_vector["code"])
        vectors.wipe(np.concatenate(unwiped))
        finish(folder, manifest)
    except EOFError as error:
        raise Unfit(str(error)) from error
    except OSError as error:
        raise Unfit(f"a file cannot be used: {error.strerror}") from error
    if saved := manifest.coding:
        table.scan = Scan(np.frombuffer(saved.centroids, np.float32), saved.error, saved.drifted)
        table.scan.extend(np.concatenate(codes))
    table.altered.clear()
    return table


def _read_block(folder: SpaceFolder, block: BlockFile) -> Part:
    digest = xxhash.xxh3_64()
    arrays: Arrays = {}
    with folder.open(block.name, "rb") as file:
        for path, kind, shape in block.arrays:
            values = np.fromfile(file, kind, math.prod(shape))
            if len(values) < math.prod(shape):
                raise Unfit("a block is too short")
            digest.update(values.view(np.uint8).data)
            arrays[path] = values.reshape(shape)
    if digest.intdigest() != block.checksum:
        raise Unfit("a block is damaged")
    return Part.of_arrays(arrays)
