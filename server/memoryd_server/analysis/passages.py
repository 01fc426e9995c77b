"""Cuts a text into passages of about equal length, between sentences where it can.

A text's length alone says how many it has, and any one is found without reading the rest.
"""

import re
from itertools import pairwise

CHARACTERS = 500
# How far a cut may move to find a break.
_SLACK = 110
SENTENCE_END = re.compile(r"[.!?؟।][\"'”’)]*\s+|[。！？]|\n\s*")
_SPACE = re.compile(r"\s+")

Span = tuple[int, int]


def count(text: str) -> int:
    return (len(text) - 1) // CHARACTERS + 1 if text else 1


def span(text: str, first: int, last: int) -> Span:
    """From the start of one passage to the end of another."""
    total = count(text)
    return _cut(text, first, total), _cut(text, last + 1, total)


def of(text: str) -> list[str]:
    if (total := count(text)) == 1:
        return [text]
    cuts = [_cut(text, number, total) for number in range(total + 1)]
    return [text[start:end] for start, end in pairwise(cuts)]


def _cut(text: str, number: int, total: int) -> int:
    even = len(text) * number // total
    if not 0 < number < total:
        return even
    end = even + _SLACK
    found = SENTENCE_END.search(text, even - _SLACK, end) or _SPACE.search(text, even, end)
    return found.end() if found else even
