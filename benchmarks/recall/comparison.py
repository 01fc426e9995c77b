"""Recall through gRPC beside the baselines, and the time of a text query."""

import sys
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.figures import Figure
from benchmarks.floor import BARE_CALL, Floor
from benchmarks.recall import copies, lance, served
from benchmarks.recall.labelled import Answers, Labelled
from benchmarks.recall.pools import Weights
from benchmarks.recall.vectors import VectorCache
from benchmarks.tasks import timed

COLUMNS = VECTORS, LANCE, NO_CONTEXT, SHIPPED, LEFT_OUT = (
    "Vectors alone",
    "LanceDB hybrid",
    "No threads or sources",
    "memoryd",
    "memoryd, left out",
)
EMBEDDED = "embedded"
_TIMED, _WARM_UPS = 1000, 200

# By column.
Row = dict[str, Answers]


def on_index(
    index: str,
    chats: Sequence[Labelled],
    others: Sequence[Labelled],
    weights: dict[str, Weights],
    cache: VectorCache,
) -> list[Row]:
    """A row for each set. `weights` has those for each conversation of `chats`, or is empty."""
    with TemporaryDirectory() as name:
        folder, rows = Path(name), []
        with served.server(folder, index) as client:
            for labelled in (*chats, *others):
                print(f"Asking {index}: {labelled.name}", file=sys.stderr)
                space = served.store(client, labelled, cache)
                row = {SHIPPED: served.answers(space, labelled)}
                if index == EMBEDDED:
                    row[VECTORS] = served.answers(space, labelled, "vector")
                if index == EMBEDDED and labelled in chats:
                    bare = copies.bare(labelled)
                    row[NO_CONTEXT] = served.answers(served.store(client, bare, cache), bare)
                rows.append(row)
        if weights:
            for row, found in zip(
                rows, served.left_out(folder, index, chats, weights), strict=False
            ):
                row[LEFT_OUT] = found
        if index.startswith("qdrant:"):
            # That index outlives the store.
            with served.server(folder, index) as client:
                for labelled in (*chats, *others):
                    client.drop_space(labelled.name)
    return rows


def on_lance(python: Path, labelled: Labelled, cache: VectorCache) -> Answers:
    print(f"Asking LanceDB: {labelled.name}", file=sys.stderr)
    parts = [part for part in map(labelled.within, labelled.scopes) if part.messages]
    found = lance.answers(python, [lance.Table(*cache.rows(part)) for part in parts])
    known = {
        question: ids
        for part, answers in zip(parts, found, strict=True)
        for question, ids in zip(part.questions, answers, strict=True)
    }
    return [known.get(question, []) for question in labelled.questions]


def latencies(labelled: Labelled, cache: VectorCache) -> tuple[Figure, Figure]:
    """Of a text query through the Python client, and of a bare call."""
    labelled = replace(labelled, questions=list(islice(cycle(labelled.questions), _TIMED)))
    with TemporaryDirectory() as name:
        with served.server(Path(name), EMBEDDED) as client:
            ask = partial(served.answer, served.store(client, labelled, cache))
            query, _ = timed(ask, labelled.questions, labelled.questions[:_WARM_UPS])
        with closing(Floor(Path(name))) as floor:
            bare, _ = timed(floor.search, range(_TIMED), range(_WARM_UPS))
    return Figure.latency("text query", "memoryd", query), Figure.latency(BARE_CALL, "gRPC", bare)
