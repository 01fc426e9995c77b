"""What each signal adds: recall when the other weights are fitted again without it."""

from collections.abc import Iterator

from benchmarks.recall.fitting import UNFITTED, Fitter
from benchmarks.recall.pools import Pools
from memoryd_server.ranking import fusion

HEADINGS = ("Without", "Recall@10", "Recall@1", "Short: recall@10", "Short: words")

# Signals that stand in for one another.
_GROUPS = {
    "near context": ("meaning_near", "words_near", "answer"),
    "all context": ("meaning_near", "words_near", "answer", "meaning_wide", "words_wide"),
    "signs of substance": ("length", "specific", "personal"),
}


def rows(fitter: Fitter, given: Pools, short: Pools) -> Iterator[list[str]]:
    scopes = given.labelled.scopes
    singles = {f"`{name}`": (name,) for name in fusion.WEIGHTS if name not in UNFITTED}
    for label, names in {"nothing": (), **singles, **_GROUPS}.items():
        weights = fitter.left_out(names) if scopes[1:] else {scopes[0]: fitter.fit(None, names)}
        whole, cut = given.answers(weights), short.answers(weights)
        figures = (
            given.labelled.recall(whole),
            given.labelled.recall(whole, 1),
            short.labelled.recall(cut),
            short.labelled.words_found(cut),
        )
        yield [label, *(f"{each.mean():.3f}" for each in figures)]
