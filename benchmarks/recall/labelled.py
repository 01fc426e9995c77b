"""Memories, with questions whose answers are known."""

import json
from collections import Counter
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

LIMIT = 10
# For each question, the ids found, best first.
Answers = list[list[str]]
# Given to memories that have no time, so that runs repeat.
_UNDATED = datetime(2024, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Message:
    id: str
    content: str
    # What evidence calls it. The pieces of one turn share this.
    turn: str
    scope: str = "/"
    source: str = ""
    thread: str = ""
    time: datetime = _UNDATED


@dataclass(frozen=True)
class Question:
    scope: str
    query: str
    evidence: frozenset[str]
    time: str | None = None


@dataclass(frozen=True)
class Labelled:
    name: str
    messages: list[Message]
    questions: list[Question]

    @property
    def scopes(self) -> list[str]:
        """Each is one conversation."""
        return sorted({question.scope for question in self.questions})

    def within(self, scope: str) -> "Labelled":
        inside = scope.rstrip("/") + "/"
        return replace(
            self,
            messages=[each for each in self.messages if f"{each.scope}/".startswith(inside)],
            questions=[each for each in self.questions if each.scope == scope],
        )

    def recall(self, answers: Answers, limit: int = LIMIT) -> NDArray[np.float64]:
        """For each question, the share of its evidence among the first ids of its answer."""
        turn = {each.id: each.turn for each in self.messages}.__getitem__
        return np.array(
            [
                len(question.evidence.intersection(map(turn, ids[:limit]))) / len(question.evidence)
                for question, ids in zip(self.questions, answers, strict=True)
            ]
        )

    def words_found(self, answers: Answers) -> NDArray[np.float64]:
        """As `recall`, where a piece of a turn counts only for its share of the turn's words."""
        lengths: Counter[str] = Counter()
        pieces = {each.id: (each.turn, len(each.content.split()) or 1) for each in self.messages}
        for turn, length in pieces.values():
            lengths[turn] += length
        return np.array(
            [
                sum(
                    length / lengths[turn] / len(question.evidence)
                    for turn, length in map(pieces.__getitem__, ids[:LIMIT])
                    if turn in question.evidence
                )
                for question, ids in zip(self.questions, answers, strict=True)
            ]
        )


def load(folder: Path) -> Labelled:
    paths = [folder / "memories.jsonl", folder / "questions.jsonl"]
    if not all(path.is_file() for path in paths):
        raise SystemExit(f"{folder} must hold memories.jsonl and questions.jsonl.")
    memories, asked = (
        [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
        for path in paths
    )
    messages = [
        Message(
            each["id"],
            each["content"],
            each["id"],
            each.get("scope") or "/",
            each.get("source") or "",
            each.get("thread") or "",
            _time(each.get("create_time")),
        )
        for each in memories
    ]
    questions = [
        Question(
            each.get("scope") or "/", each["query"], frozenset(each["evidence"]), each.get("time")
        )
        for each in asked
        if each["evidence"]
    ]
    if not questions:
        raise SystemExit(f"{paths[1]} has no question with evidence.")
    return Labelled("As given", messages, questions)


def _time(text: str | None) -> datetime:
    time = datetime.fromisoformat(text) if text else _UNDATED
    return time if time.tzinfo else time.replace(tzinfo=UTC)
