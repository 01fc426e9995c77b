"""The cosine that a query has with texts that are unrelated to it.

Some models put all texts close together. Most do so for a language that they do not know, and
what differences remain are then noise. Both show against sentences that are about nothing.
"""

from collections.abc import Sequence
from importlib import resources
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from memoryd_server.model import vectors
from memoryd_server.model.vectors import Floats

# Differences in cosine below this are noise, however alike the candidates are.
_LEAST_SPREAD = 0.05
# A model that knows the query's language stays below the first. From the second, it does not.
_CHANCE, _IGNORANCE = 0.2, 0.4
_NOISE_SHARE = 0.75


def sentences() -> list[str]:
    """Two unrelated ones in each of many languages. English comes first."""
    text = resources.files(__package__).joinpath("background.txt").read_text(encoding="utf-8")
    return [sentence for line in text.splitlines() for sentence in line.split(" | ")]


class Background(NamedTuple):
    """The default is for vectors of an unknown model."""

    level: float = 0
    least_spread: float = _LEAST_SPREAD
    # From 0 to 1: how surely the model does not know the query's language.
    ignorance: float = 0

    def above(self, cosines: NDArray[Any]) -> NDArray[Any]:
        """0 for an unrelated text and 1 for the same text, whatever the model."""
        return (cosines - self.level) / (1 - self.level) if self.level else cosines

    def trusted(self, cosines: NDArray[Any]) -> NDArray[Any]:
        """As `above`, for cosines to the query, of which little counts in an unknown language."""
        above = self.above(cosines)
        return above * (1 - _NOISE_SHARE * self.ignorance) if self.ignorance else above


class Yardstick:
    def __init__(self, embedded: Sequence[Floats]) -> None:
        """Given one model's vectors of the `sentences`."""
        self._units = vectors.unit(np.array([windows[0] for windows in embedded]))
        self._floor = min(max(float(self._units[0] @ self._units[1]), 0), 0.95)

    def background(self, query: Floats) -> Background:
        # Both sentences of a language must be near, since one may share the query's subject.
        nearest = float((self._units @ query).reshape(-1, 2).min(axis=1).max())
        noise = min((nearest - self._floor) / (1 - self._floor), 0.9)
        ignorance = min(max((noise - _CHANCE) / (_IGNORANCE - _CHANCE), 0), 1)
        noise *= ignorance
        spread = (_LEAST_SPREAD + noise / 2) * (1 - self._floor)
        return Background(self._floor + noise * (1 - self._floor), spread, ignorance)
