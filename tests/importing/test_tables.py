import pytest

CLEAN = (
    "id,content,tags,importance,create_time,price\n"
    '007,"Zoë zahlt für Käse, im Café",a,0.8,2025-03-14T09:30:00Z,12.5\n'
    '008,"Two\nlines, ""quoted""",b,0.25,2025-04-02T16:00:00Z,3\n'
)
GERMAN = (
    "Notes;;;;;\n;;;;;\n ID ;Text;Labels;IMPORTANCE;Created At;price\n"
    "007;Zoë zahlt für Käse, im Café;a;0,8;14.03.2025 09:30;12,5\n;;;;;\n"
    '008;"Two\nlines, ""quoted""";b;25%;02.04.2025 16:00;3\n'
)


@pytest.mark.parametrize("text", [CLEAN, GERMAN, GERMAN.replace(";", "\t"), "sep=;\n" + GERMAN])
@pytest.mark.parametrize(
    ("encoding", "line_end"),
    [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-16-be", "\n"), ("utf-32", "\r")],
)
def test_a_table_as_people_save_it_gives_the_same_memories(read, text, encoding, line_end):
    result = read(text.replace("\n", line_end).encode(encoding))
    assert (result.memories, result.problems) == (read(CLEAN).memories, {})
    assert result.column("content") == ["Zoë zahlt für Käse, im Café", 'Two\nlines, "quoted"']


@pytest.mark.parametrize(
    ("encoding", "text"), [("cp1252", "Zoë"), ("mac-roman", "Zoë"), ("cp1251", "Зоя любит чай")]
)
def test_a_file_that_is_not_unicode_is_refused_whole_until_its_encoding_is_named(
    read, encoding, text
):
    data = f"content\nplain\n{text}\n".encode(encoding)
    refused = read(data)
    assert (refused.memories, "--encoding" in refused.problems[0]) == ([], True)
    assert read(data, encoding=encoding).column("content") == ["plain", text]


@pytest.mark.parametrize("padding", ["", " "])
def test_a_letter_may_straddle_the_head_and_a_later_bad_byte_costs_its_row(read, padding):
    letters = "é" * 300_000
    result = read(
        f"content{padding}\n{letters}\n".encode()
        + f"{letters} \n".encode() * 3
        + b"Zo\xeb\nZo\xc3\xab"
    )
    assert result.column("content") == [letters] * 4 + ["Zoë"]
    assert (list(result.problems), "--encoding" in result.problems[6]) == ([6], True)


def test_a_very_long_cell_is_kept_whole(read):
    cell = "word, word; " * 40_000 + "end"
    assert read(f'id,content\n1,"{cell}"\n2,short\n').column("content") == [cell, "short"]


def test_a_table_of_one_column_keeps_its_commas(read):
    rows = ["Likes tea, not coffee", "Runs on Sundays", "Lives in Porto; works in Lisbon"]
    assert read("\n".join(["content", *rows])).column("content") == rows


def test_the_commas_of_a_title_and_of_vectors_do_not_hide_the_delimiter(read):
    text = "My notes, as of today\n\ncontent\tvector\n" + f"a, b\t{[0.5] * 2000}\n" * 3
    assert read(text).column("content") == ["a, b"] * 3


def test_a_table_that_was_written_without_quoting_takes_an_option(read):
    text = 'id\tcontent\n1\t"Tea" she said\n'
    assert "--no-quotes" in read(text).problems[2]
    assert read(text, has_quotes=False).column("content") == ['"Tea" she said']


def test_cells_of_metadata_get_their_json_types(read):
    text = "content,n,zip,big,ok,release,n\nx,3,007,9007199254740993,TRUE,1.10,4\n"
    assert read(text, text_columns=["release"]).column("metadata") == [
        {"n": 3, "zip": "007", "big": 9007199254740993, "ok": True, "release": "1.10", "n 7": 4}
    ]


def test_a_number_that_reads_two_ways_stays_text_until_the_mark_is_named(read):
    text = "content;size\nx;1,234\ny;7\n"
    result = read(text)
    assert (result.column("metadata")[0], "--decimal" in result.notes) == ({"size": "1,234"}, True)
    assert read(text, decimal_mark=",").column("metadata")[0] == {"size": 1.234}
    assert read(text, decimal_mark=".").column("metadata")[0] == {"size": 1234}


@pytest.mark.parametrize("cell", ["1234,5", "1.234,5", "1,234.5", "1\xa0234,5", "1.2345e3"])
def test_a_number_that_reads_one_way_is_a_number(read, cell):
    assert read(f"content;n\nx\0;{cell}\ny;1\n").column("metadata")[0] == {"n": 1234.5}


def test_lists_and_objects_in_cells_are_read_as_pandas_writes_them(read):
    text = "content,tags,metadata,embedding\nx,\"['a', 'b']\",{'n': 1},[0.5 0.25]\n"
    [memory] = read(text).memories
    assert (memory["tags"], memory["metadata"]) == (["a", "b"], {"n": 1})
    assert memory["vector"] == [0.5, 0.25]


@pytest.mark.parametrize(
    "tags", [["C++", "Go"], ["a", "#b"], ["it's", "x"], ["say 'a' 'b'", "both ' and \"", "c"]]
)
@pytest.mark.parametrize("between", [", ", " ", "\n "])
def test_tags_stay_apart_whatever_they_hold(read, tags, between):
    cell = f"[{between.join(map(repr, tags))}]"
    assert read([{"content": "x", "tags": cell}]).column("tags") == [tags]


def test_a_vector_with_decimal_commas_is_not_read_as_twice_the_numbers(read):
    result = read("content\tvector\na\t0,5;0,25\nb\t0,5 0,25\nc\t0.5;0.25\nd\t(0.5, 0.25)\n")
    assert (result.column("vector"), list(result.problems)) == ([[0.5, 0.25]] * 2, [2, 3])


def test_two_columns_for_one_key_of_metadata_must_agree(read):
    result = read("content,n,metadata.n\na,1,1\nb,1,2\nc,,2\n")
    assert (result.column("metadata"), list(result.problems)) == ([{"n": 1}, {"n": 2}], [3])


def test_bad_rows_are_reported_at_their_first_line(read):
    result = read(
        'id,content,importance\n1,"a\nb",1\n2,too,many,cells\n3,x,#REF!\nTotal,,1\n'
        '4,ok,\n5,"open\n6,x,1\n'
    )
    assert result.column("id") == ["1", "4"]
    causes = {4: "4 cells", 5: "must be a number", 6: "content is empty", 8: "up to line 9"}
    assert {
        line: causes[line] in cause for line, cause in result.problems.items()
    } == dict.fromkeys(causes, True)


def test_content_under_an_unknown_name_takes_a_mapping(read):
    text = "key,remark,type\n1,Likes tea,text\n2,Runs,text\n"
    assert "--map content=COLUMN" in read(text).problems[1]
    result = read(text, columns={"content": "Remark", "id": "key"})
    assert (result.column("id"), result.column("content")) == (["1", "2"], ["Likes tea", "Runs"])
