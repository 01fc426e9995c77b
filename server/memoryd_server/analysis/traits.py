"""What ranking wants to know of each memory besides its words and vectors."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from memoryd.v1.memory_pb2 import Memory
from memoryd_server.analysis import dates, words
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
    # How many names and numbers it holds, on a log scale. Only for memories in threads.
    SPECIFIC,
    # The first period that it names, or else the day that it was written.
    FIRST_DAY,
    AFTER_DAY,
    IMPORTANCE,
    QUALITY,
    HAS_SOURCE,
) = range(9)

_NAME_OR_NUMBER = re.compile(r"[a-z] [A-Z][a-z]|\d+")
_CUES = {
    ASKS: ("?", "؟"),
    PERSONAL: ("i", "i'm", "i've", "i'd", "i'll", "me", "my", "mine", "myself", "we", "our", "us"),
    DATED: dates.CUES,
}
_TRAIT_OF = {words.of_chunk(cue)[0]: trait for trait, cues in _CUES.items() for cue in cues}
_CUE_HASHES = np.array(sorted(_TRAIT_OF), np.uint64)
_CUE_TRAITS = np.array([_TRAIT_OF[cue] for cue in sorted(_TRAIT_OF)])
# By a hash's first 16 bits, which rule out nearly all words.
_MAYBE_CUE = np.zeros(1 << 16, bool)
_MAYBE_CUE[_CUE_HASHES >> 48] = True
_DATE_CUES: dict[int, list[bytes]] = {}
for _cue in dates.CUES:
    _DATE_CUES.setdefault(words.of_chunk(_cue)[0], []).append(_cue.encode())
# No period's name reaches further from its cue. A longer text is read only so near to cues.
_NEAR_CUE = 48
_READ_WHOLE = 400


def of(memories: Sequence[Memory], created: Rows, hashes: Hashes, rows: Rows) -> Floats:
    """`hashes` and `rows` are the memories' words, as `words.of_texts` gives them."""
    traits = np.zeros((len(memories), HAS_SOURCE + 1), np.float32)
    likely = _MAYBE_CUE.take((hashes >> 48).view(np.int64)).nonzero()[0]
    hashes, rows = hashes.take(likely), rows.take(likely)
    places = _CUE_HASHES.searchsorted(hashes)
    cues = _CUE_HASHES.take(places, mode="clip") == hashes
    traits[rows[cues], _CUE_TRAITS[places[cues]]] = 1
    traits[:, FIRST_DAY] = created // dates.DAY
    traits[:, AFTER_DAY] = traits[:, FIRST_DAY] + 1
    for row in traits[:, DATED].nonzero()[0].tolist():
        text, now = memories[row].content, int(created[row])
        passages: Iterable[str] = (text,)
        if len(text) > _READ_WHOLE:
            start, end = rows.searchsorted((row, row + 1))
            passages = _near_cues(text, set(hashes[start:end].tolist()))
        traits[row, DATED] = 0
        for period in (period for each in passages for _, period in dates.find(each, now)):
            traits[row, DATED] = 1
            if not period.any_year:
                traits[row, FIRST_DAY : AFTER_DAY + 1] = period[:2]
                break
    traits[:, SPECIFIC] = [
        math.log1p(len(_NAME_OR_NUMBER.findall(memory.content))) if memory.thread else 0
        for memory in memories
    ]
    traits[:, IMPORTANCE] = [memory.importance for memory in memories]
    traits[:, QUALITY] = [m.usage.quality if m.HasField("usage") else 0 for m in memories]
    traits[:, HAS_SOURCE] = [memory.source != "" for memory in memories]
    return traits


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
