"""What a query's text asks for: words, identifiers, periods, and whose words they are."""

import re
from datetime import UTC, tzinfo
from itertools import chain, islice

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


class Question:
    def __init__(self, text: str, now: int, zone: tzinfo = UTC, hybrid: bool = False) -> None:
        """A `hybrid` search reads dates, and looks for compounds by their last parts too."""
        analyser = words.Analyser()
        known: dict[str, list[Word]] = {}
        chunks = []
        for match in _CHUNK.finditer(text):
            if (chunk := match[0].strip()) not in known:
                known[chunk] = analyser.words(chunk)
            chunks.append((match, known[chunk]))
        found = [word for _, held in chunks for word in held]
        # A stop word counts where it is capitalised inside the query: "Ask Will about IT".
        kept = [
            word
            for match, held in chunks
            for word in held
            if not word.hash & words.MINOR or (word is held[0] and _is_name(match))
        ]

        has_cue = hybrid and not _CUES.isdisjoint(word.hash for word in found)
        dated = dates.asked(text, now, zone, _MOST_PERIODS) if has_cue else []
        self.periods = [mention.period for mention in dated]
        in_dates = {character for mention in dated for character in mention.characters}
        if vague := {at for each in dated if not each.literal for at in each.characters}:
            unwanted = {w for match, held in chunks if _within(match, vague) for w in held}
            kept = [word for word in kept if word not in unwanted]
        # Whether it asks for more than what happened at some time.
        subject = {w for match, held in chunks if not _within(match, in_dates) for w in held}
        self.has_subject = not dated or any(
            word.hash not in _NO_SUBJECT for word in subject.intersection(kept)
        )
        if not self.has_subject:
            kept = [word for word in kept if word not in subject]
        if dated:
            found = []

        chosen = dict(islice(dict(kept or found).items(), _MOST_WORDS))
        column = {word: place for place, word in enumerate(chosen)}
        self.words = np.array(list(chosen), np.uint64)
        self.weights = np.array(
            [_CHARACTER_WEIGHT if word & words.CHARACTER else 1.0 for word in chosen]
        )
        self.of_dates = np.array([Word(*each) not in subject for each in chosen.items()], bool)
        # In characters. 0 for what is no word with a spelling of its own.
        self.lengths = np.array(list(map(len, chosen.values())))
        # Other forms of the words, each with its word's column.
        others: dict[int, int] = {}
        english = words.is_english(text.split())
        for place, word in enumerate(islice(chosen.values(), _MOST_WITH_FORMS)):
            if word and not (english and word.isascii()):
                tails = forms.tails(word, _SHORTEST_TAIL) if hybrid else []
                exact = map(analyser.word, (spelling.transliterated(word), *tails))
                for form in chain(
                    words.form_hashes(sorted(analyser.forms.of(word))),
                    (each.hash for each in exact if each.text and each.hash not in column),
                ):
                    others.setdefault(form, place)
        self.forms = np.array(list(others), np.uint64)
        self.form_columns = np.array(list(others.values()), np.intp)

        self.asks_when = bool(_WHEN.search(text))
        self.first_person = bool(_FIRST_PERSON.search(text))
        self.second_person = bool(_SECOND_PERSON.search(text))
        self.asks_earlier = bool(_EARLIER.search(text))
        self.asks_past_period = any(
            period.after <= now / dates.DAY and not period.any_year for period in self.periods
        )
        self.past_tense = bool(_PAST_TENSE.search(text))

        # The columns of the names and the numbers that it gives.
        self.names: list[int] = []
        self.numbers: list[int] = []
        # The text in pieces, each with the columns of its words. A date has none: it says
        # when, and not what.
        self.pieces: list[str] = []
        self.piece_words: list[list[int]] = []
        for match, held in chunks[:_MOST_WORDS]:
            piece = match[0].rstrip(_CLOSING_MARKS)
            counts = not _within(match, in_dates)
            self.pieces.append(piece)
            self.piece_words.append([column[w] for w, _ in held if counts and w in column])
            if english and _is_name(match):
                self.names += self.piece_words[-1]
            elif _DIGIT.search(piece):
                self.numbers += self.piece_words[-1]
            if marks := match[0][len(piece) :]:
                self.pieces.append(marks)
                self.piece_words.append([])

        # For each identifier, the columns of its parts.
        self.identifiers: list[list[int]] = []
        if _IDENTIFIER.search(text):
            joined = (each[0] for each in _JOINED.finditer(text) if each.start() not in in_dates)
            for name in islice(dict.fromkeys(filter(_IDENTIFIER.search, joined)), _MOST_WORDS):
                parts = dict(analyser.parts(name))
                if columns := [column[word] for word in parts if word in column]:
                    self.identifiers.append(columns)
        elif chosen and len(chunks) <= _BARE_CHUNKS and not dated:
            self.identifiers.append(list(range(len(chosen))))


def _within(match: re.Match[str], characters: set[int]) -> bool:
    return (
        bool(characters) and match.start() + len(match[0].rstrip(_CLOSING_MARKS)) - 1 in characters
    )


def _is_name(match: re.Match[str]) -> bool:
    # Only a query's first chunk has no space before it.
    chunk = match[0]
    capitalised = chunk[1:2].isupper() and chunk[2:3].isalpha()
    return capitalised and chunk[0].isspace() and match.string[match.start() - 1] not in ".!?"
