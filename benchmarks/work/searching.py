"""Searches, at each system's defaults and at the least effort that gives the wanted recall."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from benchmarks import tasks
from benchmarks.arena import Contestant, Series, announce
from benchmarks.corpus import LIMIT, WANTED_RECALL, ExactSearch, Hits, Query, Rows

SEARCH = "vector search"


def vector_series(
    work: str, contestants: Sequence[Contestant], seconds: float = math.inf, share: str = ""
) -> list[Series]:
    """The contestants hold the same memories. A peer gets the queries that fit in `seconds`.

    A `share` is one of FILTERS.
    """
    corpus = contestants[0].corpus
    ask = partial(Rows.filtered_queries, share=share) if share else Rows.queries
    queries, warm_ups = ask(corpus.queries), ask(corpus.warm_ups)
    recall = ExactSearch(corpus.memories, queries).recall
    series = []
    for each in contestants:
        default = Series(work, each, tasks.search, queries, warm_ups, recall=recall)
        series.append(default)
        if efforts := each.get("efforts"):
            announce(f"{each.label}: finding the effort for {work}")
            pilot = _pilot(default, seconds)
            # No target rests on a peer's filters, so they are tuned only where they fall short.
            if not share or recall(pilot) < WANTED_RECALL:
                effort = _least_effort(default, efforts)
                series.append(replace(default, effort=effort, seconds=[], answers=[]))
                if not share:
                    each.effort = effort
    return series


def hybrid_series(work: str, vector: Sequence[Series], seconds: float = math.inf) -> list[Series]:
    """Fused rankings have no exact answer, so the recall is that of the vector series."""
    series = []
    for each in vector:
        if each.contestant.entry.hybrid:
            corpus = each.contestant.corpus
            hybrid = Series(
                work,
                each.contestant,
                tasks.search,
                corpus.queries.hybrid_queries(),
                corpus.warm_ups.hybrid_queries(),
                each.effort,
                _borrowed_recall(each),
                "recall is of its vector search",
            )
            if each.contestant.entry.peer:
                _pilot(hybrid, seconds)
            series.append(hybrid)
    return series


def _borrowed_recall(vector: Series) -> Callable[[list[Hits]], float]:
    def recall(answers: list[Hits]) -> float:
        if any(len(hits) != LIMIT for hits in answers):
            raise ValueError("A hybrid search came back short.")
        assert vector.recall
        return vector.recall(vector.answers)

    return recall


def _pilot(series: Series, seconds: float) -> list[Hits]:
    """Cuts the series to the queries that fit in the time, and returns their hits."""
    answers = _ask(series, series.effort, series.inputs, seconds)
    series.inputs = series.inputs[: len(answers)]
    return answers


def _least_effort(series: Series, efforts: Sequence[str]) -> str:
    """Or the greatest, if none is enough."""

    def enough(effort: str) -> bool:
        assert series.recall
        return series.recall(_ask(series, effort, series.inputs)) >= WANTED_RECALL

    return efforts[bisect_left(efforts, True, hi=len(efforts) - 1, key=enough)]


def _ask(series: Series, effort: str, queries: Sequence[Query], *seconds: float) -> list[Hits]:
    run = series.contestant.run
    return run(tasks.turn, tasks.search, effort, queries, series.warm_ups, *seconds).answers
