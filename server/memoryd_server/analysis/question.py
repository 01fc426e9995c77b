"""What a query's text asks for: words, identifiers and periods."""

import re
from itertools import islice

import numpy as np

from memoryd_server.analysis import dates, words

_MOST_WORDS = 256
_MOST_PERIODS = 4
# A query this short is a name or a term to look up, and counts as an identifier.
_BARE_CHUNKS = 2
# Pairs of characters carry the meaning of unspaced text. Single ones only fill in.
_CHARACTER_WEIGHT = 0.3

# What stands between two spaces, with the space before it.
_CHUNK = re.compile(r"\s?\S+")
_CLOSING_MARKS = ".,!?;:"
_JOINED = re.compile(r"\w+(?:[-./:@]\w+)*", re.ASCII)
# E4417, ZX-41, 9f3a, 88213, max_age.
_IDENTIFIER = re.compile(r"[a-z][-./]?\d|\d[a-z]+\d|\d{5}|[a-z]_[a-z\d]", re.IGNORECASE)
_JOINT = re.compile(r"[-_./:@]")
_WHEN = re.compile(
    r"^\W*when\b|\b(?:since when|how long|(?:what|which) (?:year|month|week|day|date|time))\b",
    re.IGNORECASE,
)
_CUES = frozenset(words.of_chunk(cue)[0] for cue in dates.CUES)


class Question:
    def __init__(self, text: str, now: int) -> None:
        cut = words.Chunks()
        chunks = [(match, cut.unpack(match[0])) for match in _CHUNK.finditer(text)]
        found = [word for _, held in chunks for word in held]
        # A stop word counts where it is capitalised inside the query: "Ask Will about IT".
        kept = [
            word
            for match, held in chunks
            for word in held
            if not word & words.MINOR or (word == held[0] and _is_name(match))
        ]
        chosen = list(dict.fromkeys(kept or found))[:_MOST_WORDS]
        column = {word: place for place, word in enumerate(chosen)}
        self.words = np.array(chosen, np.uint64)
        self.weights = np.array(
            [_CHARACTER_WEIGHT if word & words.CHARACTER else 1.0 for word in chosen]
        )

        dated = [] if _CUES.isdisjoint(found) else [*islice(dates.find(text, now), _MOST_PERIODS)]
        self.periods = [period for _, period in dated]
        self.asks_when = bool(_WHEN.search(text))
        in_dates = {character for place, _ in dated for character in place}

        # The text in pieces, each with the columns of its words. A date has none: it says
        # when, and not what.
        self.pieces: list[str] = []
        self.piece_words: list[list[int]] = []
        for match, held in chunks[:_MOST_WORDS]:
            piece = match[0].rstrip(_CLOSING_MARKS)
            counts = match.start() + len(piece) - 1 not in in_dates
            self.pieces.append(piece)
            self.piece_words.append([column[word] for word in held if counts and word in column])
            if marks := match[0][len(piece) :]:
                self.pieces.append(marks)
                self.piece_words.append([])

        # For each identifier, the columns of its parts.
        self.identifiers: list[list[int]] = []
        if _IDENTIFIER.search(text):
            joined = (each[0] for each in _JOINED.finditer(text) if each.start() not in in_dates)
            for name in islice(dict.fromkeys(filter(_IDENTIFIER.search, joined)), _MOST_WORDS):
                parts = dict.fromkeys(cut.unpack(_JOINT.sub(" ", name)))
                if columns := [column[word] for word in parts if word in column]:
                    self.identifiers.append(columns)
        elif chosen and len(chunks) <= _BARE_CHUNKS and not dated:
            self.identifiers.append(list(range(len(chosen))))


def _is_name(match: re.Match[str]) -> bool:
    # Only a query's first chunk has no space before it.
    chunk = match[0]
    capitalised = chunk[1:2].isupper() and chunk[2:3].isalpha()
    return capitalised and chunk[0].isspace() and match.string[match.start() - 1] not in ".!?"
