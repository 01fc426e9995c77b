"""What a query's text asks for: words, identifiers, periods, and whose words they are."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, tzinfo
from functools import cache
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from memoryd_server.analysis import dates, forms, spelling, words
from memoryd_server.analysis.words import Word

_MOST_WORDS = 256
# Of a longer query, the later words are looked for only as they stand.
_MOST_WITH_FORMS = 32
_MOST_PERIODS = 4
# A query this short is a name or a term to look up, and counts as an identifier.
_BARE_CHUNKS = 2
# Pairs of characters carry the meaning of unspaced text. Single ones only fill in.
_CHARACTER_WEIGHT = 0.3
_SHORTEST_TAIL = 4

# What stands between two spaces, with the space before it.
_CHUNK = re.compile(r"\s?\S+")
_CLOSING_MARKS = ".,!?;:"
_DIGIT = re.compile(r"\d")
_JOINED = re.compile(r"\w+(?:[-./:@]\w+)*", re.ASCII)
# E4417, ZX-41, 9f3a, 88213, max_age, 2.3.1, ana@example.com, example.com, loadAvatar.
_IDENTIFIER = re.compile(
    r"(?i:[a-z][-./]?\d|\d[a-z]+\d|\d{5}|[a-z]_[a-z\d]|\d\.\d+\.\d|\w@\w|[a-z]{2}\.[a-z]{2})"
    r"|\b[a-z]{2,20}[A-Z][a-z]"
)
_WHEN = re.compile(
    r"^\W*when\b|\b(?:since when|how long|(?:what|which) (?:year|month|week|day|date|time))\b",
    re.IGNORECASE,
)
_FIRST_PERSON = re.compile(
    r"\b(?:i|me|my|mine|myself|we|our|ours|ich|mich|mein\w*|je|j'|mon|ma|mes|yo|mi|mis|eu|meu|minha"
    r"|mi[oa]|ik|mijn|я|меня|мне|мо[йяеёию])\b|我|私|僕",
    re.IGNORECASE,
)
# "Can you" and "do you know" ask for something, and are not about what the assistant said.
_SECOND_PERSON = re.compile(
    r"\b(?:(?<!can )(?<!could )(?<!would )(?<!will )(?<!thank )(?<!do )(?<!if )you|yours?)\b",
    re.IGNORECASE,
)
# Advice is for the one who asks.
_ADVICE = re.compile(r"\b(?:would|do|can|could) you (?:recommend|suggest|advise)\b", re.IGNORECASE)
_EARLIER = re.compile(
    r"\b(?:use[d]? to|previous(?:ly)?|former(?:ly)?|original(?:ly)?|initial(?:ly)?|at first"
    r"|in the past|back then|(?:my|our|his|her|their|the) old)\b|\b(?:before|earlier)\W*$"
    r"|\bbefore (?:i|we|he|she|they|it|that|the)\b",
    re.IGNORECASE,
)
_PAST_TENSE = re.compile(r"\b(?:was|were|did)\b", re.IGNORECASE)
# Beside a date, these ask for whatever there is.
_NO_SUBJECT = frozenset(
    words.exact(
        "happen going say said tell told talk discuss mention write wrote note entry message chat "
        "conversation memory remember recall remind summary summarise recap show list give "
        "anything everything something thing news event activity done please"
    )
)
_CUES = frozenset(words.exact(" ".join(dates.CUES)))


class _Chunk(NamedTuple):
    match: re.Match[str]
    words: list[Word]
    # The date that it is part of.
    date: dates.Mention | None = None


class Question:
    """Its words are numbered, and a word's number is its column in the tables of ranking."""

    def __init__(self, text: str, now: int, zone: tzinfo = UTC, hybrid: bool = False) -> None:
        """A `hybrid` search reads dates, and looks for compounds by their last parts too."""
        self._analyser = words.Analyser()
        self._english = words.is_english(text.split())
        words_of = cache(self._analyser.words)
        chunks = [_Chunk(match, words_of(match[0].strip())) for match in _CHUNK.finditer(text)]
        dated = []
        if hybrid and any(word.hash in _CUES for chunk in chunks for word in chunk.words):
            dated = dates.asked(text, now, zone, _MOST_PERIODS)
            chunks = [chunk._replace(date=_date_of(chunk.match, dated)) for chunk in chunks]
        self.periods = [mention.period for mention in dated]

        chosen = self._choose_words(chunks)
        self._column = {word: place for place, word in enumerate(chosen)}
        self._find_forms(chosen.values(), hybrid)
        self._cut_pieces(chunks)
        self._find_identifiers(text, dated, len(chunks))

        self.asks_when = bool(_WHEN.search(text))
        self.first_person = bool(_FIRST_PERSON.search(text) or _ADVICE.search(text))
        self.second_person = bool(_SECOND_PERSON.search(text))
        self.past_tense = bool(_PAST_TENSE.search(text))
        self.asks_earlier = bool(_EARLIER.search(text))
        self.asks_past_period = any(
            period.after <= now / dates.DAY and not period.any_year for period in self.periods
        )

    def _choose_words(self, chunks: Sequence[_Chunk]) -> dict[int, str]:
        # A stop word counts where it is capitalised inside the query: "Ask Will about IT".
        kept = [
            (word, date)
            for match, held, date in chunks
            if date is None or date.literal
            for word in held
            if not word.hash & words.MINOR or (word is held[0] and _is_name(match))
        ]
        if not (kept or self.periods):
            kept = [(word, None) for chunk in chunks for word in chunk.words]
        subject = {word.hash for word, date in kept if date is None}
        # Whether it asks for more than what happened at some time.
        self.has_subject = not (self.periods and subject <= _NO_SUBJECT)
        if not self.has_subject:
            kept, subject = [(word, date) for word, date in kept if date], set()

        chosen = dict(islice(dict(word for word, _ in kept).items(), _MOST_WORDS))
        self.words = np.array(list(chosen), np.uint64)
        self.weights = np.where(self.words & words.CHARACTER, _CHARACTER_WEIGHT, 1.0)
        self.of_dates = np.array([word not in subject for word in chosen], bool)
        # In characters. 0 for what is no word with a spelling of its own.
        self.lengths = np.array(list(map(len, chosen.values())))
        return chosen

    def _find_forms(self, texts: Iterable[str], with_tails: bool) -> None:
        columns: dict[int, int] = {}
        for place, word in enumerate(islice(texts, _MOST_WITH_FORMS)):
            if word and not (self._english and word.isascii()):
                tails = forms.tails(word, _SHORTEST_TAIL) if with_tails else []
                exact = map(self._analyser.word, (spelling.transliterated(word), *tails))
                for form in chain(
                    words.form_hashes(sorted(self._analyser.forms.of(word))),
                    (each.hash for each in exact if each.text and each.hash not in self._column),
                ):
                    columns.setdefault(form, place)
        # Other forms of the words, and for each its word's column.
        self.forms = np.array(list(columns), np.uint64)
        self.form_columns = np.array(list(columns.values()), np.intp)

    def _cut_pieces(self, chunks: Sequence[_Chunk]) -> None:
        # The text in pieces, each with the columns of its words. A date has none: it says
        # when, and not what.
        self.pieces: list[str] = []
        self.piece_words: list[list[int]] = []
        # The columns of the names and the numbers that it gives.
        self.names: list[int] = []
        self.numbers: list[int] = []
        for match, held, date in chunks[:_MOST_WORDS]:
            piece, columns = match[0].rstrip(_CLOSING_MARKS), [] if date else self._columns(held)
            self.pieces.append(piece)
            self.piece_words.append(columns)
            if self._english and _is_name(match):
                self.names += columns
            elif _DIGIT.search(piece):
                self.numbers += columns
            if marks := match[0][len(piece) :]:
                self.pieces.append(marks)
                self.piece_words.append([])

    def _find_identifiers(self, text: str, dated: Sequence[dates.Mention], chunks: int) -> None:
        # For each identifier, the columns of its parts.
        self.identifiers: list[list[int]] = []
        if _IDENTIFIER.search(text):
            joined = (each[0] for each in _JOINED.finditer(text) if not _date_of(each, dated))
            for name in islice(dict.fromkeys(filter(_IDENTIFIER.search, joined)), _MOST_WORDS):
                if columns := list(dict.fromkeys(self._columns(self._analyser.parts(name)))):
                    self.identifiers.append(columns)
        elif self._column and chunks <= _BARE_CHUNKS and not dated:
            self.identifiers.append(list(self._column.values()))

    def _columns(self, held: Iterable[Word]) -> list[int]:
        return [self._column[word] for word, _ in held if word in self._column]


def _date_of(match: re.Match[str], dated: Sequence[dates.Mention]) -> dates.Mention | None:
    last = match.start() + len(match[0].rstrip(_CLOSING_MARKS)) - 1
    return next((mention for mention in dated if last in mention.characters), None)


def _is_name(match: re.Match[str]) -> bool:
    # Only a query's first chunk has no space before it.
    chunk = match[0]
    capitalised = chunk[1:2].isupper() and chunk[2:3].isalpha()
    return capitalised and chunk[0].isspace() and match.string[match.start() - 1] not in ".!?"
