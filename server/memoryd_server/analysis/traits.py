"""What ranking wants to know of each memory besides its words and vectors."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from memoryd.v1.memory_pb2 import Memory, Usage
from memoryd_server.analysis import dates, passages, words
from memoryd_server.analysis.postings import Rows
from memoryd_server.analysis.words import Hashes
from memoryd_server.model.vectors import Floats

# The columns of the traits' matrix.
(
    # It holds a question mark.
    ASKS,
    # Its writer speaks of themselves.
    PERSONAL,
    # It names a period.
    DATED,
    # How many names and numbers it begins with, on a log scale. Only for memories in threads.
    SPECIFIC,
    # The first period that it names, or else the day that it was written.
    FIRST_DAY,
    AFTER_DAY,
    IMPORTANCE,
    # Its quality, less a penalty for more failures than successes.
    FEEDBACK,
) = range(8)

_NAME_OR_NUMBER = re.compile(r"[a-z] [A-Z][a-z]|\d+")
_CUES = {
    ASKS: ("?", "؟"),
    PERSONAL: ("i", "i'm", "i've", "i'd", "i'll", "me", "my", "mine", "myself", "we", "our", "us"),
    DATED: dates.CUES,
}
_TRAIT_OF = {words.exact(cue)[0]: trait for trait, cues in _CUES.items() for cue in cues}
_CUE_HASHES = np.array(sorted(_TRAIT_OF), np.uint64)
_CUE_TRAITS = np.array([_TRAIT_OF[cue] for cue in sorted(_TRAIT_OF)])
# By a hash's first 16 bits, which rule out nearly all words.
_MAYBE_CUE = np.zeros(1 << 16, bool)
_MAYBE_CUE[_CUE_HASHES >> 48] = True
_DATE_CUES: dict[int, list[bytes]] = {}
for _cue in dates.CUES:
    _DATE_CUES.setdefault(words.exact(_cue)[0], []).append(_cue.encode())
# No period's name reaches further from its cue. A longer text is read only so near to cues.
_NEAR_CUE = 48
_READ_WHOLE = 400
_MOST_SPECIFIC = 3
# What keeps failing must fall behind a worse match, where success only settles near ties.
_LEAST_FAILURES, _FULL_FAILURES, _FAILURE_PENALTY = 3, 10, 4


def of(memories: Sequence[Memory], created: Rows, hashes: Hashes, rows: Rows) -> Floats:
    """`hashes` and `rows` are the memories' words, as `words.of_texts` gives them."""
    traits = np.zeros((len(memories), FEEDBACK + 1), np.float32)
    likely = _MAYBE_CUE.take((hashes >> 48).view(np.int64)).nonzero()[0]
    hashes, rows = hashes.take(likely), rows.take(likely)
    places = _CUE_HASHES.searchsorted(hashes)
    cues = _CUE_HASHES.take(places, mode="clip") == hashes
    traits[rows[cues], _CUE_TRAITS[places[cues]]] = 1
    traits[:, FIRST_DAY] = created // dates.DAY
    traits[:, AFTER_DAY] = traits[:, FIRST_DAY] + 1
    for row in traits[:, DATED].nonzero()[0].tolist():
        text, now = memories[row].content, int(created[row])
        pieces: Iterable[str] = (text,)
        if len(text) > _READ_WHOLE:
            start, end = rows.searchsorted((row, row + 1))
            pieces = _near_cues(text, set(hashes[start:end].tolist()))
        traits[row, DATED] = 0
        for period in (found.period for each in pieces for found in dates.find(each, now)):
            traits[row, DATED] = 1
            if not period.any_year:
                traits[row, FIRST_DAY : AFTER_DAY + 1] = period[:2]
                break
    traits[:, SPECIFIC] = [_specific(m.content) if m.thread else 0 for m in memories]
    traits[:, IMPORTANCE] = [memory.importance for memory in memories]
    traits[:, FEEDBACK] = [_feedback(m.usage) if m.HasField("usage") else 0 for m in memories]
    return traits


def _specific(text: str) -> float:
    found = _NAME_OR_NUMBER.findall(text, 0, passages.CHARACTERS)
    return math.log1p(min(len(found), _MOST_SPECIFIC))


def _feedback(given: Usage) -> float:
    if (excess := given.failure_count - given.success_count) < _LEAST_FAILURES:
        return given.quality
    outcomes = max(given.failure_count + given.success_count, _FULL_FAILURES)
    return given.quality - _FAILURE_PENALTY * excess / outcomes


def _near_cues(text: str, hashes: Iterable[int]) -> Iterator[str]:
    """The passages around those of these words that are cues, in order, cut at spaces."""
    # A byte for each character, so that places carry over.
    plain, spots = text.encode("ascii", "replace").lower(), []
    for cue in (cue for each in hashes for cue in _DATE_CUES.get(each, ())):
        spot = -1
        while (spot := plain.find(cue, spot + 1)) >= 0:
            spots.append(spot)
    start = end = 0
    for spot in sorted(spots):
        if (gap := plain.rfind(b" ", end, max(spot - _NEAR_CUE, 0))) >= 0:
            yield text[start:end]
            start = gap
        if end < min(spot + _NEAR_CUE, len(text)):
            end = plain.find(b" ", spot + _NEAR_CUE)
            end = len(text) if end < 0 else end
    yield text[start:end]
