def test_rows_without_ids_get_the_same_ids_in_any_order_and_format(read):
    first = read([{"content": "a", "n": 1}, {"content": "b", "n": 2}]).column("id")
    assert read("n,content\n9,new\n2,b\n1,a\n").column("id")[1:] == first[::-1]


def test_ids_do_not_change_between_releases(read):
    row = {"content": "a", "vector": [0.5], "create_time": "2025-03-14T10:30:00+01:00", "n": 1}
    assert read([row]).column("id") == ["e9a011a89b4bac2e519b04813d60fa92"]


def test_every_row_without_an_id_is_a_memory_of_its_own(read):
    others = [{}, {}, {"scope": "/a"}, {"n": 1}, {"n": 1.0}, {"vector": [1]}, {"vector": [2]}]
    assert len(set(read([{"content": "a"} | each for each in others]).column("id"))) == len(others)


def test_an_id_that_comes_again_with_other_fields_is_reported(read):
    rows = [{"id": 1, "content": "a"}, {"content": "a", "id": "1"}, {"id": "1", "content": "b"}]
    result = read(rows)
    assert (result.column("content"), list(result.problems)) == (["a"], [3])
    assert len(read(rows, columns={"id": ""}).memories) == 3
