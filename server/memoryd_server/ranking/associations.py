"""What feedback and edges add to a score."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from memoryd_server.analysis import traits
from memoryd_server.model.edges import Link
from memoryd_server.ranking.signals import Signals

# Of the score of a clear match: enough to settle near ties, and not to lift the irrelevant.
_FEEDBACK = 0.2
# A memory's score goes this share of the way to that of a better one that it is linked to, times
# the weights of the edge and of its relation. It so never passes the better one.
_PULL = 0.5
_RELATIONS = {
    "updates": 1.5,
    "caused_by": 1.3,
    "result_of": 1.3,
    "part_of": 0.8,
    "contradicts": 0.5,
}
_MOST_PULLS = 16


class Pull(NamedTuple):
    strength: float
    seed: int
    other: int


def feedback(signals: Signals, scale: float) -> NDArray[Any] | None:
    quality = signals["traits"][:, traits.FEEDBACK]
    return _FEEDBACK * scale * quality.astype(np.float64) if np.count_nonzero(quality) else None


def pulls(seeds: Sequence[int], links: Iterable[Link]) -> list[Pull]:
    """The strongest of each seed's edges, whichever way they point."""
    of_key = defaultdict(list)
    for link in links:
        strength = _PULL * link.weight * _RELATIONS.get(link.relation, 1)
        of_key[link.from_key].append((-strength, link.to_key))
        of_key[link.to_key].append((-strength, link.from_key))
    return [
        Pull(-strength, seed, other)
        for seed in seeds
        for strength, other in sorted(of_key[seed])[:_MOST_PULLS]
    ]


def lifts(signals: Signals, scores: NDArray[Any], pulls: Sequence[Pull]) -> NDArray[Any]:
    row_of = {key: row for row, key in enumerate(signals["key"].tolist())}
    gains = np.zeros(len(scores))
    for strength, seed, other in pulls:
        if (row := row_of.get(other)) is not None:
            gains[row] = max(gains[row], strength * (scores[row_of[seed]] - scores[row]))
    return gains
