"""Memories, with questions whose answers are known."""

import json
import random
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

LIMIT = 10
# For each question, the ids found, best first.
Answers = list[list[str]]
_UNRELATED = 300
_VARIED = 0.8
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
    # Statements that the evidence replaced.
    stale: frozenset[str] = frozenset()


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

    def summary(self, answers: Answers) -> str:
        """Recall@10, and recall@1 in brackets."""
        return f"{self.recall(answers).mean():.3f} ({self.recall(answers, 1).mean():.3f})"

    def updates_first(self, answers: Answers) -> list[bool]:
        """For each question on something that changed: is the update found, and above the old?"""
        return [
            next((id in question.evidence for id in ids if id in question.evidence | stale), False)
            for question, ids in zip(self.questions, answers, strict=True)
            if (stale := question.stale)
        ]

    def asked_about(self, other: "Labelled") -> "Labelled":
        """With the other's questions, each put to a conversation that it is not about."""
        scopes, own = self.scopes, {scope: n for n, scope in enumerate(other.scopes, 1)}
        chosen = random.Random(0).sample(other.questions, min(len(other.questions), _UNRELATED))
        questions = [
            Question(scopes[own[each.scope] % len(scopes)], each.query, frozenset(), each.time)
            for each in chosen
        ]
        answered = {(each.scope, each.query) for each in self.questions}
        return replace(self, questions=[q for q in questions if (q.scope, q.query) not in answered])

    @property
    def is_varied(self) -> bool:
        """Whether it has several conversations, and they are mostly asked different things."""
        queries = {each.query for each in self.questions}
        return len(self.scopes) > 1 and len(queries) > _VARIED * len(self.questions)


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
            each.get("scope") or "/",
            each["query"],
            frozenset(each["evidence"]),
            each.get("time"),
            frozenset(each.get("stale", ())),
        )
        for each in asked
        if each["evidence"]
    ]
    if not questions:
        raise SystemExit(f"{paths[1]} has no question with evidence.")
    return Labelled(folder.resolve().name, messages, questions)


def _time(text: str | None) -> datetime:
    time = datetime.fromisoformat(text) if text else _UNDATED
    return time if time.tzinfo else time.replace(tzinfo=UTC)
