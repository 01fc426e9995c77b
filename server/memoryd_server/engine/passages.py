"""Finds the part of a hit's content that matched."""

from itertools import pairwise

from memoryd_server.analysis import passages, words
from memoryd_server.analysis.documents import unit_vectors
from memoryd_server.analysis.passages import Span
from memoryd_server.analysis.question import Question
from memoryd_server.model.records import Record
from memoryd_server.model.vectors import Floats

# With this share of the query's words, a passage is the match wherever the best vector lies.
_ENOUGH_COVERAGE = 0.4
_MOST_PASSAGES = 4
# A window shares an eighth with the next. This is that overlap, in steps from window to window.
_OVERLAP = 1 / 7


def matched(record: Record, by_words: int, coverage: float, queries: Floats) -> Span:
    """`by_words` is the number of the passage that has the `coverage` of the query's words."""
    text = record.memory.content
    total = passages.count(text)
    if coverage >= _ENOUGH_COVERAGE or not (len(queries) and record.memory.vector):
        return passages.span(text, by_words, by_words)
    units, _ = unit_vectors([record])
    first, last = 0, total - 1
    if len(units) > 1:
        # Windows are cut by tokens, and the last may be nearly empty. These bounds allow for that.
        window = int((units @ queries[-1]).argmax())
        first = int(total * window / (len(units) + _OVERLAP))
        last = min(int(total * (window + 1 + _OVERLAP) / (len(units) - 1 + _OVERLAP)), last)
    if coverage and first <= by_words <= last and last - first >= _MOST_PASSAGES:
        return passages.span(text, by_words, by_words)
    return passages.span(text, first, min(last, first + _MOST_PASSAGES - 1))


def within(text: str, span: Span, question: Question | None, room: int) -> Span | None:
    """The span, or its sentence with most of the query's words and those beside it that fit."""
    start, end = span
    if end - start <= room:
        return span
    cuts = sorted({*span, *(each.end() for each in passages.SENTENCE_END.finditer(text, *span))})
    wanted = {*question.words.tolist(), *question.forms.tolist()} if question else set()
    hashes, rows = words.of_texts([text[a:b] for a, b in pairwise(cuts)])
    held = [len(wanted.intersection(hashes[rows == row].tolist())) for row in range(len(cuts) - 1)]
    first = held.index(max(held))
    after = first + 1
    if not held[first] or cuts[after] - cuts[first] > room:
        return None
    while True:
        before = first, after
        after += after + 1 < len(cuts) and cuts[after + 1] - cuts[first] <= room
        first -= first > 0 and cuts[after] - cuts[first - 1] <= room
        if (first, after) == before:
            return cuts[first], cuts[after]
