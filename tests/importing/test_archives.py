import bz2
import gzip
import lzma
import shutil

import pytest
import zstandard

from support.archives import zipped

ROWS = b"".join(b'{"content": "row %d"}\n' % n for n in range(50))
COMPRESSORS = [gzip.compress, bz2.compress, lzma.compress, zstandard.compress]


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_a_compressed_file_is_known_by_its_content(read, compress):
    assert read(compress(ROWS[:21]) + compress(ROWS[21:])).memories == read(ROWS).memories != []


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_a_compressed_file_that_is_cut_short_is_reported(read, compress):
    [cause] = read(compress(ROWS)[:-9]).problems.values()
    assert "cut short" in cause


@pytest.mark.parametrize("packing", [None, "zip", "gztar"])
def test_a_folder_or_an_archive_gives_its_data_files_and_names_the_others(read, tmp_path, packing):
    folder = tmp_path / "notes"
    (folder / "old").mkdir(parents=True)
    (folder / "a.CSV").write_text("content\na\n")
    (folder / "broken.json").write_text('[{"content": ')
    (folder / "old" / "b.jsonl.gz").write_bytes(gzip.compress(b'{"content": "b"}'))
    for name in ("README.md", ".hidden.json", "memoryd-rejects.jsonl"):
        (folder / name).write_text('{"content": "no"}')
    result = read(tmp_path / shutil.make_archive(folder, packing, folder) if packing else folder)
    assert (result.column("content"), len(result.problems)) == (["a", "b"], 1)
    assert "README.md" in result.notes


@pytest.mark.parametrize("compress", [*COMPRESSORS, zipped])
def test_a_decompression_bomb_is_refused_before_its_rows_are_stored(read, compress):
    result = read(compress(b"content\n" + b"a\n" * 4_000_000) * 100)
    [cause] = result.problems.values()
    assert (result.memories, "expands" in cause) == ([], True)


def test_a_file_packed_over_and_over_is_refused(read):
    data = ROWS
    for _ in range(10):
        data = gzip.compress(data)
    assert "packed more than" in read(data).problems[0]


@pytest.mark.parametrize(
    ("start", "filler"),
    [
        (b'{"content": "a"}\n{"content": "', b"x"),
        (b'[{"content": "a"},\n{"content": "', b"x"),
        (b'id,content\n1,a\n2,"', b"x" * 99 + b"\n"),
    ],
    ids=["jsonl", "json", "csv"],
)
def test_an_endless_row_ends_its_file(read, start, filler):
    result = read(start + filler * (40_000_000 // len(filler)))
    [cause] = result.problems.values()
    assert (result.column("content"), "longer than" in cause) == (["a"], True)
