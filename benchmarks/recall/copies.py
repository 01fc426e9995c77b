"""The same conversations, as they might have been written in other ways."""

import random
import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from itertools import groupby

from benchmarks.recall.labelled import Labelled

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\s+[-–]\s+|\s+(?=\[)")
_CLAUSE_STARTS = ("and", "but", "so", "because")
_FEWEST_WORDS, _MOST_WORDS = 5, 14
_LONGEST_REPLY_SECONDS = 4 * 3600


def short(given: Labelled) -> Labelled:
    """Turns are cut at sentences and clauses, seconds apart, in one endless thread for each scope.

    A reply takes about a minute, and sometimes hours. No text starts with its writer's name.
    """
    chance, messages = random.Random(0), []
    for _, turns in groupby(given.messages, lambda each: (each.scope, each.thread)):
        now = None
        for turn in turns:
            if now is None:
                now = turn.time
            else:
                wait = min(chance.lognormvariate(4.1, 1.6), _LONGEST_REPLY_SECONDS)
                now = max(now + timedelta(seconds=wait), turn.time)
            for number, piece in enumerate(_pieces(turn.content.removeprefix(f"{turn.source}: "))):
                now += timedelta(seconds=chance.uniform(3, 25))
                content = piece.rstrip(".,") or piece
                id = f"{turn.id}/{number}"
                messages.append(replace(turn, id=id, content=content, time=now, thread="chat"))
    return Labelled(f"{given.name}, cut into short messages", messages, given.questions)


def _pieces(text: str) -> Iterator[str]:
    for sentence in _SENTENCE_END.split(text):
        held: list[str] = []
        for word in sentence.split():
            pause = len(held) >= _FEWEST_WORDS and (held[-1][-1] == "," or word in _CLAUSE_STARTS)
            if pause or len(held) >= _MOST_WORDS:
                yield " ".join(held)
                held = []
            held.append(word)
        if held:
            yield " ".join(held)
