"""Reduces the ways of spelling a word to one."""

import re
import unicodedata

import regex

# Calls of `regex` say `concurrent=False`. Letting go of the interpreter for each starves other
# threads.
# Emoji variation marks, invisible characters and the line that stretches an Arabic word.
_INVISIBLE = regex.compile(r"[\ufe0e\ufe0f\u0640\p{Cf}]")
# Accents, and the vowel points of Hebrew and Arabic.
_ACCENTS = re.compile(r"[\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u064b-\u0655]")
# Normalising a run of combining marks takes quadratic time, and no script needs over 30 (UAX 15).
_EXCESS_MARKS = regex.compile(r"([\p{M}\p{Cf}\uff9e\uff9f]{30})[\p{M}\p{Cf}\uff9e\uff9f]+")
_APOSTROPHES = str.maketrans("’‘ʼ\u200b", "''' ")
# Letters with a stroke, ligatures, and the final and regional forms of Hebrew and Arabic letters.
_PLAIN_LETTERS = str.maketrans("øłđıħךםןףץةىیک", "oldihכמנפצهييك") | str.maketrans(
    {"œ": "oe", "æ": "ae"}
)
# As German and the Nordic languages write these where a keyboard lacks them.
_TWO_LETTERS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"})
# The regular British endings: organise, analyse, colour, centre, catalogue.
_BRITISH = re.compile(
    r"s(?<=[a-z]{3}[iy]s)(?=(?:e[sdr]?|ers|ely|ing|ingly|able|ations?|ements?)\b)"
    r"|our(?<=[a-z]{3}our)(?=(?:s|ed|ing|ites?|able|ful|hoods?|al)?\b)"
    r"|re(?<=[a-z]{2}[bt]re)(?=s?\b)|ogue(?<=[a-z]{3}ogue)(?=s?\b)|cannot\b"
)
_AMERICAN = {"s": "z", "our": "or", "re": "er", "ogue": "og", "cannot": "can't"}


def normal(text: str) -> str:
    """With its case and accents, but one form of each character."""
    if text.isascii():
        return text
    text = _EXCESS_MARKS.sub(r"\1", text.translate(_APOSTROPHES), concurrent=False)
    return _INVISIBLE.sub("", unicodedata.normalize("NFKC", text), concurrent=False)


def plain(word: str) -> str:
    """A casefolded word without its accents."""
    if word.isascii():
        return word
    bare = _ACCENTS.sub("", unicodedata.normalize("NFD", word))
    return unicodedata.normalize("NFC", bare.translate(_PLAIN_LETTERS))


def transliterated(word: str) -> str:
    """As `plain`, with ue for ü."""
    return word if word.isascii() else plain(word.translate(_TWO_LETTERS))


def american(words: str) -> str:
    return _BRITISH.sub(_american, words)


def _american(british: re.Match[str]) -> str:
    return _AMERICAN[british[0]]
