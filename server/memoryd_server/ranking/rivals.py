"""Of two statements that answer a query in different ways, the current one leads.

Two of the best hits are rivals if they have one source, are alike, and score about the same. A
later one that speaks of a change may be less alike and score less, since "I moved to Leeds" shares
no word with "Where do I live?".
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memoryd_server.analysis.question import Question
from memoryd_server.model import times, vectors
from memoryd_server.model.records import Record
from memoryd_server.ranking.background import Background
from memoryd_server.ranking.signals import Signals

# So many of the best are reordered among themselves, so that none leaves the first page.
AMONG = 10
# What it reads. "held" has a column for each word of the query.
SIGNALS = ("created", "source", "similarity", "held")

# How much of a lead in score the stale one may have: it grows with their cosine from the first.
_ALIKE, _LEAD_BY_COSINE, _MOST_LEAD = 0.35, 6.5, 2.0
# Notes that were saved together are rivals only from this cosine.
_ALIKE_IF_TOGETHER, _TOGETHER = 0.6, 10 * times.SECOND
_CHANGED_LEAD, _CHANGED_ALIKE = 4.0, 0.3
# The longer a text, the likelier that its change is about something else.
_CHANGED_CHARACTERS = 70
_LONGEST_CHANGE = 300
# Of the other's cosine to the query.
_AS_NEAR = 0.6
# "What did I set it to?" may ask about either.
_PAST_TENSE = 0.5
_STEP = 0.01
_CHANGE_WORDS = frozenset(
    """
    now nowadays anymore instead new moved switched changed updated replaced rescheduled postponed
    migrated renamed increased reduced raised lowered extended stopped quit started became
    joined sold promoted upgraded cancelled canceled relocated
    """.split()  # noqa: SIM905
)
_CHANGE_PHRASES = re.compile("these days|no longer|gave up|took over|went up|went down|pushed back")
_WORD = re.compile("[a-z]+")


def find(
    question: Question,
    records: Sequence[Record],
    signals: Signals,
    scores: NDArray[Any],
    background: Background,
) -> NDArray[Any] | None:
    """A matrix that says which hits, in its rows, should lead which others.

    For a query about how things were before, the earlier one leads. One that names a past period is
    left to its date.
    """
    created = signals["created"]
    if question.asks_past_period or created.min() == created.max():
        return None
    firsts = [record.memory.vector for record in records]
    if not all(firsts):
        return None
    units = vectors.unit(np.array(list(map(vectors.array, firsts))))
    texts = [record.memory.content for record in records]

    # In each matrix, a row is a later memory and a column an earlier one.
    age = created[:, None] - created.astype(np.float64)
    alike = background.above(units @ units.T)
    least = np.where(age < _TOGETHER, _ALIKE_IF_TOGETHER, _ALIKE)
    lead = np.minimum(_LEAD_BY_COSINE * (alike - least), _MOST_LEAD)
    change = np.array(list(map(_change, texts)))
    if change.any():
        told = change[:, None] * (change == 0) * (alike >= _CHANGED_ALIKE)
        lead = np.where(told, np.maximum(lead, 0) + _CHANGED_LEAD * told, lead)
    hashes = np.array(list(map(hash, texts)))
    rivals = (age > 0) & (lead > 0) & (hashes[:, None] != hashes)
    rivals &= signals["source"][:, None] == signals["source"]

    # From here, a row is the one that should lead.
    if question.asks_earlier:
        rivals, lead = rivals.T, lead.T
    elif question.past_tense:
        lead = lead * _PAST_TENSE
    cosines = background.above(signals["similarity"][:, 0])
    rivals &= (scores - scores[:, None] <= lead) & (cosines[:, None] >= _AS_NEAR * cosines)
    if particular := question.names + question.numbers:
        # One about Omar does not replace one about Priya.
        held = signals["held"][:, particular] > 0
        rivals &= (held[:, None] >= held).all(axis=2)
    found: NDArray[Any] = rivals
    return found if found.any() else None


def lifts(rivals: NDArray[Any], scores: NDArray[Any]) -> NDArray[Any]:
    """What each hit needs to pass its rivals, who may have passed others."""
    lifted = scores
    while True:
        before, lifted = (
            lifted,
            np.maximum(scores, np.where(rivals, lifted + _STEP, -np.inf).max(axis=1)),
        )
        # Each leads only earlier ones, or only later ones, so this ends.
        if (lifted == before).all():
            gains: NDArray[Any] = lifted - scores
            return gains


def _change(text: str) -> float:
    if len(text) > _LONGEST_CHANGE:
        return 0
    text = text.lower()
    if _CHANGE_WORDS.isdisjoint(_WORD.findall(text)) and not _CHANGE_PHRASES.search(text):
        return 0
    return min(_CHANGED_CHARACTERS / len(text), 1)
