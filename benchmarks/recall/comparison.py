"""Recall through gRPC beside the baselines, and what `min_relevance` keeps out."""

import sys
from collections.abc import Iterator
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import mean

from benchmarks.figures import Figure
from benchmarks.recall import lance, served
from benchmarks.recall.labelled import Answers, Labelled
from benchmarks.recall.suite import Suite
from benchmarks.recall.vectors import VectorCache
from benchmarks.tasks import timed
from memoryd import Client
from memoryd_server.ranking.relevance import THRESHOLD

COLUMNS = VECTORS, LANCE, LEFT_OUT, SHIPPED = (
    "Vectors alone",
    "LanceDB hybrid",
    "memoryd, left out",
    "memoryd",
)
RELEVANCE_HEADINGS = ("Questions", "Put to", "Get nothing", "Recall@10 lost")
_TIMED, _WARM_UPS = 600, 100

# By column.
Row = dict[str, Answers]


def on_memoryd(client: Client, labelled: Labelled) -> Row:
    print(f"Asking memoryd: {labelled.name}", file=sys.stderr)
    return {
        SHIPPED: served.answers(client, labelled),
        VECTORS: served.answers(client, labelled, mode="vector"),
    }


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


def at_threshold(client: Client, suite: Suite, rows: dict[str, Row]) -> Iterator[list[str]]:
    def nothing(answers: Answers) -> str:
        return f"{mean(not ids for ids in answers):.0%}"

    ask = partial(served.answers, client, min_relevance=THRESHOLD)
    for member in suite.members:
        each, answers = member.labelled, ask(member.labelled)
        lost = each.recall(rows[each.name][SHIPPED]).mean() - each.recall(answers).mean()
        yield [each.name, "their own memories", nothing(answers), f"{lost:.3f}"]
    for name, pairs in (("chats", suite.unrelated()), ("notes", suite.unrelated_notes())):
        unrelated = []
        for origin, each in pairs:
            answers = ask(each)
            unrelated += answers
            yield [origin.name, f"another scope, of {each.name}", nothing(answers), ""]
        if unrelated:
            yield [f"all those {name}", "another scope", nothing(unrelated), ""]


def latency(client: Client, labelled: Labelled) -> Figure:
    """Of a text query through the Python client, embedding included."""
    ask = partial(served.answer, client.with_options(space=labelled.name))
    questions = list(islice(cycle(labelled.questions), _TIMED))
    return Figure.latency("text query", "memoryd", timed(ask, questions, questions[:_WARM_UPS])[0])
