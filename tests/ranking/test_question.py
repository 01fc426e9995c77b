import sys

import pytest

from memoryd_server import limits
from memoryd_server.analysis import words
from memoryd_server.analysis.question import Question


def words_of(text):
    return Question(text, 0).words.tolist()


def test_stop_words_count_only_as_names_or_when_there_is_nothing_else():
    assert words_of("What will the dogs eat?") == words.exact("dog eat")
    assert words_of("ask Will about IT") == words.exact("ask will it")
    assert words_of("Stop. The dog") == words.exact("stop dog")
    assert words_of("the who") == words.exact("the who")


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("why did E4417 happen", ["e4417"]),
        ("is (ZX-41) the same as ZX-41?", ["zx 41 zx41"]),
        ("set max_age for order 8821345", ["max age maxage", "8821345"]),
        ("订单E4417在哪里", ["e4417"]),
        ("dark roast", ["dark roast"]),
        ("the 3 best days of 2023", []),
        ("what happened on 2023-05-08", []),
        ("last week", []),
    ],
)
def test_codes_and_very_short_queries_are_identifiers(text, parts):
    question = Question(text, 0, hybrid=True)
    found = [question.words[columns].tolist() for columns in question.identifiers]
    assert found == list(map(words.exact, parts))


@pytest.mark.parametrize(
    ("text", "asks"),
    [("When did we meet?", True), ("for how long", True), ("what we ate when it rained", False)],
)
def test_a_question_about_time_is_recognised(text, asks):
    assert Question(text, 0).asks_when == asks


def test_pieces_cover_the_text_and_a_date_among_them_has_no_words():
    question = Question("Who went hiking in May 2023?", 0, hybrid=True)
    assert "".join(question.pieces) == "Who went hiking in May 2023?"
    pairs = zip(question.pieces, question.piece_words, strict=True)
    assert [piece for piece, columns in pairs if columns] == [" went", " hiking"]


def steps(text):
    """Lines of Python run, which unlike time is the same on every machine."""
    count, earlier = 0, sys.gettrace()

    def trace(*_):
        nonlocal count
        count += 1
        return trace

    sys.settrace(trace)
    try:
        Question(text, 0, hybrid=True)
    finally:
        sys.settrace(earlier)
    return count


ODD = ["a", "a ", " ", "?", "1a", "a1-", "a_b,", "today,", "in May 2023 ", "北京", "e\u0301", "A."]


@pytest.mark.parametrize("unit", ODD)
def test_work_grows_no_faster_than_the_query(unit):
    assert steps(unit * 2000) <= 4.5 * steps(unit * 500)


@pytest.mark.parametrize("unit", ["w{}x1 ", "w{}x1,", "{} days ago "])
def test_the_longest_query_gives_ranking_bounded_work(unit):
    question = Question(
        "".join(map(unit.format, range(20_000)))[: limits.QUERY_BYTES], 0, hybrid=True
    )
    assert max(len(question.words), len(question.identifiers)) <= 256
    assert len(question.periods) <= 4
    assert len(question.pieces) <= 512


def test_a_run_of_combining_marks_is_cut_before_it_is_normalised():
    marks = "\u0f72\u0f71"
    assert words_of("\u0f40" + marks * 10_000) == words_of("\u0f40" + marks * 15)
