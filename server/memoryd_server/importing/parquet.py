"""Reads Parquet. Vectors go from Arrow's buffers to the wire without becoming Python numbers."""

import io
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import IO, Any

import msgspec
import numpy as np
import pyarrow as pa
from pyarrow import parquet, types

from memoryd_server.importing.archives import EXPANSION
from memoryd_server.importing.columns import assign
from memoryd_server.importing.rows import ROW_CHARACTERS, Row, Unreadable
from memoryd_server.importing.settings import Settings
from memoryd_server.limits import MIB

# Few, since a file's sizes do not show a long value that its rows repeat.
_BATCH_ROWS = 128
_BATCH_BYTES = 8 * MIB
_FREE_BYTES = 8 * MIB


def read(file: IO[bytes], settings: Settings) -> Iterator[Row]:
    size, number = file.seek(0, io.SEEK_END), 0
    try:
        table = parquet.ParquetFile(file, buffer_size=MIB, pre_buffer=False)
        _check_expansion(table.metadata, size)
        names, total = table.schema_arrow.names, table.metadata.num_rows
        vector_name = assign(names, settings).get("vector")
        for batch in table.iter_batches(_batch_rows(table.metadata), use_threads=False):
            columns = [
                _vectors(column) if name == vector_name else _values(column)
                for name, column in zip(names, batch.columns, strict=True)
            ]
            for cells in zip(*columns, strict=True):
                number += 1
                yield Row(
                    number,
                    size * number // max(total, number),
                    dict(zip(names, cells, strict=True)),
                )
    except (pa.ArrowException, OSError, ValueError, KeyError, OverflowError) as error:
        raise Unreadable(f"the file cannot be read as Parquet: {error}", number + 1) from None


def _groups(metadata: Any) -> list[Any]:
    """Never ask one for a column: if that is damaged, pyarrow aborts the process."""
    return list(map(metadata.row_group, range(metadata.num_row_groups)))


def _check_expansion(metadata: Any, size: int) -> None:
    unpacked = sum(max(each.total_byte_size, each.num_rows) for each in _groups(metadata))
    if unpacked > _FREE_BYTES + EXPANSION * size:
        raise Unreadable(f"the file expands to over {EXPANSION} times its size")


def _batch_rows(metadata: Any) -> int:
    groups = _groups(metadata)
    row_bytes = max((each.total_byte_size // (each.num_rows or 1) for each in groups), default=0)
    if row_bytes > ROW_CHARACTERS:
        raise Unreadable(f"its rows are larger than {ROW_CHARACTERS:,} bytes")
    return min(_BATCH_ROWS, 1 + _BATCH_BYTES // (row_bytes or 1))


def _vectors(column: Any) -> Sequence[Any]:
    kind = column.type
    is_list = types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)
    if not (is_list and types.is_floating(kind.value_type)) or column.null_count:
        return _values(column)
    # A number that is too large becomes infinity, for which its row is refused.
    with np.errstate(over="ignore"):
        numbers = column.flatten().to_numpy(zero_copy_only=False).astype("<f4", copy=False)
    if types.is_fixed_size_list(kind):
        return list(numbers.reshape(len(column), kind.list_size))
    edges = np.asarray(column.offsets) - column.offsets[0].as_py()
    return [numbers[start:end] for start, end in pairwise(edges.tolist())]


def _values(column: Any) -> Sequence[Any]:
    """The cells, as JSON would hold them."""
    kind = column.type
    if types.is_timestamp(kind):
        # Text keeps the nanoseconds, which a datetime cannot.
        times = column.cast(pa.timestamp(kind.unit)).cast(pa.string()).to_pylist()
        return [time and time.replace(" ", "T") + "Z" * bool(kind.tz) for time in times]
    cells: list[Any] = column.to_pylist(maps_as_pydicts="strict" if types.is_nested(kind) else None)
    if types.is_string(kind) or types.is_large_string(kind) or types.is_integer(kind):
        return cells
    if types.is_floating(kind):
        # NaN is how data frames spell a missing number.
        return [cell if cell == cell else None for cell in cells]
    if types.is_decimal(kind) and kind.scale == 0:
        return [cell if cell is None else int(cell) for cell in cells]
    if types.is_binary(kind) or types.is_large_binary(kind):
        cells = [cell and _text_or_bytes(cell) for cell in cells]
    if types.is_struct(kind):
        # Every row has every member, and those that it never had are null.
        cells = [cell and {k: v for k, v in cell.items() if v is not None} for cell in cells]
    plain: list[Any] = msgspec.to_builtins(cells, str_keys=True)
    return plain


def _text_or_bytes(cell: bytes) -> str | bytes:
    """Older writers do not mark their strings."""
    try:
        return cell.decode()
    except UnicodeDecodeError:
        return cell
