"""An index orders texts that begin with a date, and leaves the store only what it cannot tell."""

import operator
import random
from contextlib import closing

from memoryd_conformance.api import where
from memoryd_server.analysis.filters import Selector
from memoryd_server.indexes.embedded import EmbeddedIndex
from memoryd_server.model.callers import Caller
from memoryd_server.settings import Settings
from support.indexing import FIRST_KEY, arrivals, record, step

DATES = [f"2026-{month:02}-{day:02}" for month in (5, 6, 7) for day in (1, 2, 30)]
TESTS = {"lt": operator.lt, "lte": operator.le, "gt": operator.gt, "gte": operator.ge}


def test_the_index_decides_all_but_the_same_day_and_other_texts(tmp_path):
    chance = random.Random(0)
    dated = [date + chance.choice(["", "T14:00:00Z", " noon"]) for date in DATES * 3]
    others = ["soon", "", "2026", "2026-6-1", ["2020-01-01", "later"], 20260601]
    values = [*dated, *others]
    records = [record(n, metadata={"due": value}) for n, value in enumerate(values)]
    with closing(EmbeddedIndex(Settings(tmp_path), "store")) as index:
        step(index, 1, records)
        for bound in ("2026-06-01", "2026-06-02T12", "2026-06", "3", "", "z"):
            for test, holds in TESTS.items():
                right = {
                    n
                    for n, value in enumerate(values)
                    for each in (value if isinstance(value, list) else [value])
                    if isinstance(each, str) and holds(each, bound)
                }
                selector = Selector(Caller("t"), where("metadata.due", **{test: bound}), 0)
                assert {each.key - FIRST_KEY for each in selector.passing(records)} == right
                sure, possible = (
                    set(arrivals(index, 1, q)) for q in (selector.narrow, selector.wide)
                )
                assert sure <= right <= possible
                doubtful = [values[n] for n in possible - sure if n < len(dated)]
                assert all(each[:10] == bound[:10] for each in doubtful)
