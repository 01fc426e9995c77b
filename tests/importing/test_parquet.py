import gzip
import io
from decimal import Decimal

import pyarrow as pa
import pytest
from pyarrow import parquet


def written(**columns):
    file = io.BytesIO()
    parquet.write_table(pa.table(columns), file, row_group_size=1500)
    return file.getvalue()


@pytest.mark.parametrize(
    "kind", [pa.list_(pa.float32(), 2), pa.list_(pa.float64()), pa.large_list(pa.int32())]
)
def test_each_row_keeps_its_own_vector(read, kind):
    vectors = [[n, -n] for n in range(2500)]
    data = written(text=["x"] * 2500, embedding=pa.array(vectors, kind))
    assert read(data).column("vector") == vectors


def test_parquets_types_arrive_as_json_would_hold_them(read):
    data = written(
        id=[2**63 - 1, 2],
        content=[b"old", b"writer"],
        tags=[["a"], None],
        vector=[[0.5], None],
        importance=[0.25, float("nan")],
        created_at=pa.array([1_741_944_600_123_456_789, None], pa.timestamp("ns", "Asia/Tokyo")),
        metadata=[{"a": 1}, {"b": 2}],
        big=[Decimal(2**70), None],
        pairs=pa.array([[("k", 1)], None], pa.map_(pa.string(), pa.int8())),
    )
    first, second = read(gzip.compress(data)).memories
    assert first == {
        "id": str(2**63 - 1),
        "content": "old",
        "scope": "/",
        "tags": ["a"],
        "importance": 0.25,
        "metadata": {"a": 1, "big": 2**70, "pairs": {"k": 1}},
        "create_time": "2025-03-14T09:30:00.123456789Z",
        "vector": [0.5],
    }
    assert (second["importance"], second["metadata"]) == (0.5, {"b": 2})


def test_a_file_that_is_cut_short_is_reported(read):
    assert "Parquet" in read(written(content=["x"])[:-10]).problems[1]


def test_a_file_that_expands_too_far_is_refused(read):
    file = io.BytesIO()
    parquet.write_table(pa.table({"text": ["x" * 10_000_000]}), file, compression="zstd")
    assert "250 times" in read(file.getvalue()).problems[0]
