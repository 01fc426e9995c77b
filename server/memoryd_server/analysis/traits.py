"""What ranking wants to know of each memory besides its words and vectors."""

import math
import re
from collections.abc import Sequence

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


def of(memories: Sequence[Memory], created: Rows, hashes: Hashes, rows: Rows) -> Floats:
    """`hashes` and `rows` are the memories' words, as `words.of_texts` gives them."""
    traits = np.zeros((len(memories), HAS_SOURCE + 1), np.float32)
    places = _CUE_HASHES.searchsorted(hashes)
    cues = _CUE_HASHES.take(places, mode="clip") == hashes
    traits[rows[cues], _CUE_TRAITS[places[cues]]] = 1
    traits[:, FIRST_DAY] = created // dates.DAY
    traits[:, AFTER_DAY] = traits[:, FIRST_DAY] + 1
    for row in traits[:, DATED].nonzero()[0].tolist():
        periods = [period for _, period in dates.find(memories[row].content, int(created[row]))]
        traits[row, DATED] = bool(periods)
        if exact := [period for period in periods if not period.any_year]:
            traits[row, FIRST_DAY : AFTER_DAY + 1] = exact[0][:2]
    traits[:, SPECIFIC] = [
        math.log1p(len(_NAME_OR_NUMBER.findall(memory.content))) if memory.thread else 0
        for memory in memories
    ]
    traits[:, IMPORTANCE] = [memory.importance for memory in memories]
    traits[:, QUALITY] = [m.usage.quality if m.HasField("usage") else 0 for m in memories]
    traits[:, HAS_SOURCE] = [memory.source != "" for memory in memories]
    return traits
