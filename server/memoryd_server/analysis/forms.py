"""The forms under which a word of an unknown language may be found.

A short text does not tell its language, so a word has a form for each stemmer of its script. Two
words that share a form are likely to be one word, which counts for less than an exact match.
"""

import unicodedata
from collections.abc import Iterator

import Stemmer

from memoryd_server.analysis import spelling

# By the first word of a letter's Unicode name.
_LANGUAGES = {
    "LATIN": (
        *("czech", "danish", "dutch", "finnish", "french", "german", "indonesian"),
        *("italian", "polish", "portuguese", "romanian", "spanish", "swedish", "turkish"),
    ),
    "ARABIC": ("arabic", "persian"),
    "ARMENIAN": ("armenian",),
    "CYRILLIC": ("russian",),
    "DEVANAGARI": ("hindi", "nepali"),
    "GREEK": ("greek",),
    "TAMIL": ("tamil",),
}
# Their stemmers serve all their widely used languages. In other scripts endings are simply cut.
_WELL_STEMMED = ("LATIN", "GREEK")
_ENDING_LETTERS = 2
# Articles, conjunctions and prepositions of one letter, which Hebrew and Arabic join to a word.
_JOINED_LETTERS = frozenset("ובהלמשכوفبكلا")
_MOST_JOINED = 3
_SHORTEST = 3
# Many common Turkish nouns have two letters.
_SHORTEST_TURKISH = 2
_SHORTEST_COMPOUND = 7
_LONGEST = 40


class Forms:
    """It serves one thread at a time."""

    def __init__(self) -> None:
        self._stemmers: dict[str, Stemmer.Stemmer] = {}

    def of(self, word: str) -> set[str]:
        """`word` is casefolded, and has its accents."""
        if not _SHORTEST_TURKISH <= len(word) <= _LONGEST or any(map(str.isdigit, word)):
            return set()
        if "'" in word:
            # l'hôtel, İzmir'de
            return {form for part in word.split("'") if part[2:] for form in self.of(part)}
        script = unicodedata.name(word[0], "").partition(" ")[0]
        forms = {spelling.transliterated(word)}
        for base in _without_joined(word):
            forms.add(base)
            for language in _LANGUAGES.get(script, ()):
                stem = self._stem(language, base)
                if len(stem) >= (_SHORTEST_TURKISH if language == "turkish" else _SHORTEST):
                    forms.add(stem)
            if script not in _WELL_STEMMED:
                least = max(len(base) - _ENDING_LETTERS, _SHORTEST)
                forms.update(base[:end] for end in range(least, len(base)))
        return forms if word.isascii() and all(map(str.isascii, forms)) else _plain(forms)

    def parts(self, word: str) -> set[str]:
        """What a compound may begin or end with."""
        if not (_SHORTEST_COMPOUND <= len(word) <= _LONGEST and word.isalpha()):
            return set()
        inner = range(_SHORTEST, len(word) - _SHORTEST + 1)
        # The last part takes the ending, as in Fahrradhelme.
        stem = self._stem("german", word)
        parts = {*tails(word), *tails(stem), *(word[:end] for end in inner[1:])}
        return parts if word.isascii() else _plain(parts)

    def _stem(self, language: str, word: str) -> str:
        if (stemmer := self._stemmers.get(language)) is None:
            stemmer = self._stemmers[language] = Stemmer.Stemmer(language, 0)
        stem: str = stemmer.stemWord(word)
        return stem


def tails(word: str, shortest: int = _SHORTEST) -> list[str]:
    return [word[start:] for start in range(shortest, min(len(word), _LONGEST) - shortest + 1)]


def _without_joined(word: str) -> Iterator[str]:
    yield word
    for start in range(1, min(_MOST_JOINED, len(word) - _SHORTEST) + 1):
        if word[start - 1] not in _JOINED_LETTERS:
            return
        yield word[start:]


def _plain(forms: set[str]) -> set[str]:
    return set(map(spelling.plain, forms))
