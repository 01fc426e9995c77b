"""What each signal adds: recall when the other weights are fitted again without it."""

from collections.abc import Iterator, Sequence

from benchmarks.recall.fitting import UNFITTED, Fitter
from benchmarks.recall.pools import Pools
from memoryd_server.ranking import fusion

# Signals that stand in for one another.
_GROUPS = {
    "all context": ("meaning_near", "words_near", "meaning_wide", "words_wide"),
    "all signs of substance": ("specific", "personal", "statement", "dated"),
}


def rows(fitter: Fitter, pooled: Sequence[Pools]) -> Iterator[list[str]]:
    singles = {f"`{name}`": (name,) for name in fusion.WEIGHTS if name not in UNFITTED}
    for label, names in {"nothing": (), **singles, **_GROUPS}.items():
        weights = fitter.fit(without=names)
        yield [label, *(each.labelled.summary(each.answers(weights)) for each in pooled)]
