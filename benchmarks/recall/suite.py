"""The sets of one run, and how much each counts in a fit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path

from benchmarks.recall import copies, labelled, made
from benchmarks.recall.labelled import Labelled

_COPY_SHARE, _MADE_SHARE = 0.5, 0.1


@dataclass(frozen=True)
class Member:
    labelled: Labelled
    share: float
    # The name of the given set that it is, or is made from. It is left out of a fit with that one.
    origin: str = ""


class Suite:
    def __init__(self, folders: Sequence[Path]) -> None:
        self.given = list(map(labelled.load, folders))
        self.members = [Member(each, 1, each.name) for each in self.given]
        for each in self.given:
            if not any(message.source == "assistant" for message in each.messages):
                self.members.append(Member(copies.short(each), _COPY_SHARE, each.name))
                self.members.append(Member(made.among_chat(each), _MADE_SHARE, each.name))
        # These have no subject in common.
        self.unthreaded = made.distinct_sets()
        self.members += [
            Member(each, _MADE_SHARE) for each in (*self.unthreaded, *made.other_sets())
        ]

    def unrelated(self) -> Iterator[tuple[Labelled, Labelled]]:
        """Each given set, and its questions as they are put to other conversations."""
        for each in self.given:
            if each.is_varied:
                yield each, each.asked_about(each)
        yield from _crossed(self.given)

    def unrelated_notes(self) -> Iterator[tuple[Labelled, Labelled]]:
        for each in self.unthreaded:
            if each.scopes[1:]:
                yield each, each.asked_about(each)
        yield from _crossed(self.unthreaded)


def _crossed(sets: Sequence[Labelled]) -> Iterator[tuple[Labelled, Labelled]]:
    return ((each, other.asked_about(each)) for each, other in permutations(sets, 2))
