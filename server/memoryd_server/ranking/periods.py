"""How well memories fit the periods that a query asks about."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memoryd_server.analysis import dates, query, terms, traits
from memoryd_server.analysis.dates import Period
from memoryd_server.ranking.signals import Signals

# Things are told after they happen more often than before.
_DAYS_BEFORE, _DAYS_AFTER = 2, 7
# The most that a memory just outside a period gets.
_NEAR = 0.5
_YEAR_DAYS = 365.2425


def fit(periods: Sequence[Period], signals: Signals) -> NDArray[Any]:
    """1 for a memory that was written in a period, or that speaks of just that time."""
    best = np.zeros(len(signals["key"]))
    for period in periods:
        day, known = signals["created"] / dates.DAY, signals["traits"]
        first: Any = period.first
        after: Any = period.after
        if period.any_year:
            shift = np.rint((day - (first + after) / 2) / _YEAR_DAYS) * _YEAR_DAYS
            first, after = first + shift, after + shift
        written = (day >= first) & (day < after)
        if math.isfinite(period.after - period.first):
            outside = np.minimum((day - first) / _DAYS_BEFORE, (after - day) / _DAYS_AFTER)
            written = np.maximum(written, _NEAR * np.exp(np.minimum(outside, 0)))
        own_first, own_after = known[:, traits.FIRST_DAY], known[:, traits.AFTER_DAY]
        overlap = np.maximum(np.minimum(own_after, after) - np.maximum(own_first, first), 0)
        spoken = np.sqrt(overlap / (own_after - own_first)) * known[:, traits.DATED]
        best = np.maximum(best, np.maximum(written, spoken))
    return best


def written_in(periods: Sequence[Period], now: int) -> query.Query:
    """For a date with no year, in the last such period."""
    field = terms.as_time("create_time")
    spans = (dates.latest(period, now / dates.DAY) for period in periods)
    return query.any_of(
        *(query.Range(field, first * dates.DAY, after * dates.DAY) for first, after, _ in spans)
    )
