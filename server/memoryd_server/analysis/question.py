"""What a query's text asks for: words, identifiers and periods."""

import re

import numpy as np

from memoryd_server.analysis import dates, words

_MOST_WORDS = 256
_MOST_PERIODS = 4
# Pairs of characters carry the meaning of unspaced text. Single ones only fill in.
_CHARACTER_WEIGHT = 0.3

# A word with the space before it and the joints inside it, or anything else up to the next word.
_PIECE = re.compile(r"\s*(?:\w+(?:[-./:@]\w+)*|[^\w\s]+)")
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
        chunks = [(match, cut.unpack(match[0])) for match in re.finditer(r"\S+", text)]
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
        self.weights = np.where(self.words & words.CHARACTER, _CHARACTER_WEIGHT, 1.0)

        dated = [] if _CUES.isdisjoint(found) else list(dates.find(text, now))
        self.periods = [period for _, period in dated[:_MOST_PERIODS]]
        self.asks_when = bool(_WHEN.search(text))

        # The text in pieces, each with the columns of its words. A date has none: it says
        # when, and not what.
        self.pieces: list[str] = []
        self.piece_words: list[list[int]] = []
        # For each identifier, the columns of its parts.
        self.identifiers: list[list[int]] = []
        for match in _PIECE.finditer(text, 0, chunks[:_MOST_WORDS][-1][0].end() if chunks else 0):
            piece = match[0]
            held = cut.unpack(_JOINT.sub(" ", piece))
            in_date = any(match.end() - 1 in place for place, _ in dated)
            columns = [] if in_date else [column[word] for word in held if word in column]
            self.pieces.append(piece)
            self.piece_words.append(columns)
            if columns and _IDENTIFIER.search(piece):
                self.identifiers.append(columns)


def _is_name(match: re.Match[str]) -> bool:
    chunk = match[0]
    inside = match.start() > 1 and match.string[match.start() - 2] not in ".!?"
    return inside and chunk[0].isupper() and chunk[1:2].isalpha()
