"""Whose messages a query is after: "I" is the user, and "you" is the assistant."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from memoryd_server.analysis import query, terms, words
from memoryd_server.analysis.documents import source_numbers
from memoryd_server.analysis.question import Question

_USERS, _ASSISTANTS = ("user", "human"), ("assistant",)
# Beside a query that says "I". Facts come from the user, even where a query does not say so.
_UNSAID = 0.85
# "What did you tell me?" may be answered by what the assistant said, or by what led up to it.
_BOTH = 0.5


class Sources(NamedTuple):
    # The first word of each, as the index has it among the sources' words.
    words: words.Hashes
    numbers: words.Hashes
    # Selects their memories, in the usual letter cases.
    test: query.Query

    def wrote(self, sources: NDArray[Any]) -> NDArray[Any]:
        found: NDArray[Any] = (sources[:, None] == self.numbers).any(axis=1)
        return found


def _sources(names: tuple[str, ...]) -> Sources:
    first_words = [word for name in names for word in words.exact(name)[:1]]
    spellings = [case(name) for name in names for case in (str, str.lower, str.title, str.upper)]
    return Sources(
        words.in_source(np.array(first_words, np.uint64)),
        source_numbers(names),
        query.Terms(tuple(terms.equal("source", each) for each in dict.fromkeys(spellings))),
    )


_default_sources = lru_cache(_sources)


class Speakers:
    def __init__(self, question: Question, speaker: str) -> None:
        self._first, self._second = question.first_person, question.second_person
        self._assistant = _default_sources(_ASSISTANTS)
        self._user = _sources((speaker,)) if speaker else _default_sources(_USERS)
        # Those whose messages the query is after, who should have candidates of their own.
        self.wanted = self._assistant if self._second and not self._first else self._user
        self.own = self.wanted.test
        # Whether the other memories should be searched by vector too, which costs a second scan.
        self.others_by_vector = True
        if self.wanted is self._user and not speaker:
            # With the notes and the documents. A reply is still found by its words or its question.
            self.own = query.negate(self._assistant.test)
            self.others_by_vector = self._second or not self._first

    def fit(self, sources: NDArray[Any], names_a_source: bool) -> NDArray[Any]:
        """From 0 to 1 for each candidate. What has no source may be anyone's."""
        if self._first or self._second:
            fits = self.wanted.wrote(sources) | (sources == 0)
            strength = _BOTH if self._second else 1.0
        else:
            fits, strength = ~self._assistant.wrote(sources), _UNSAID * (not names_a_source)
        # It must tell some apart, and "I" means nothing where the speaker wrote nothing.
        telling = not fits.all() and self.wanted.wrote(sources).any()
        fit: NDArray[Any] = fits * (strength * telling)
        return fit
