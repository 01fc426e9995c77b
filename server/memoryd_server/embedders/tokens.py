"""Turns text into the windows of token ids that a model takes."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from memoryd_server.embedders.recipe import Recipe, UnusableModel
from memoryd_server.embedders.windows import window_starts

# tokenizers 0.x takes over 600 bytes for each token of one call.
_PIECE_CHARACTERS = 16_384


@dataclass(frozen=True, slots=True)
class Windows:
    """The windows of one text, each made when it is asked for."""

    ids: NDArray[np.int32]
    starts: range
    width: int
    opening: list[int]
    prefix: list[int]
    closing: list[int]

    def __len__(self) -> int:
        return len(self.starts)

    def __iter__(self) -> Iterator[list[int]]:
        # `ids` begins with the prefix, which every later window repeats.
        skipped = len(self.prefix)
        for start in self.starts:
            prefix = self.prefix if start else self.ids[:skipped].tolist()
            body = self.ids[skipped + start : skipped + start + self.width].tolist()
            yield [*self.opening, *prefix, *body, *self.closing]


class WindowTokenizer:
    def __init__(self, path: Path, recipe: Recipe) -> None:
        # tokenizers 0.x and 1.x share no call that turns these off, but they share the file.
        spec = json.loads(path.read_bytes()) | {"padding": None, "truncation": None}
        tokenizer: Any = Tokenizer.from_str(json.dumps(spec))
        # Since 1.0, only a compiled tokenizer encodes.
        self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        self._recipe = recipe
        self._opening, self._closing = self._special_tokens()

    def windows(self, text: str, prefix: str) -> Windows:
        # Tokenised with its text, because a prefix's closing space may join the first word.
        pieces = [np.array(self._ids(piece), np.int32) for piece in _pieces(prefix + text)]
        ids = np.concatenate(pieces)
        prefix_ids = self._ids(prefix.rstrip()) if prefix else []
        width = self._recipe.window - len(self._opening) - len(prefix_ids) - len(self._closing)
        if width < 1:
            raise UnusableModel("its window has no room for text")
        starts = window_starts(len(ids) - len(prefix_ids), width)
        return Windows(ids, starts, width, self._opening, prefix_ids, self._closing)

    def sizes(self, windows: Windows, pieces: Sequence[str]) -> list[int] | None:
        """How many tokens each piece of a one-window text has, if they tokenise alike apart.

        tokenizers 1.x does not say where in the text a token came from.
        """
        if len(windows) > 1:
            return None
        apart = list(map(self._ids, pieces))
        whole = windows.ids[len(windows.prefix) :].tolist()
        return list(map(len, apart)) if list(chain.from_iterable(apart)) == whole else None

    def _ids(self, text: str) -> list[int]:
        text = text.lower() if self._recipe.lower_case else text
        ids: list[int] = self._tokenizer.encode(text, add_special_tokens=False).ids
        return ids

    def _special_tokens(self) -> tuple[list[int], list[int]]:
        """What the model expects before and after a text, such as [CLS] and [SEP]."""
        bare, framed = self._ids("a"), self._tokenizer.encode("a").ids
        start = framed.index(bare[0])
        return framed[:start], framed[start + len(bare) :]


def _pieces(text: str) -> Iterator[str]:
    """Cuts before a space where there is one, which leaves the tokens as they were."""
    start = 0
    while len(text) - start > _PIECE_CHARACTERS:
        end = start + _PIECE_CHARACTERS
        space = text.rfind(" ", end - _PIECE_CHARACTERS // 2, end)
        cut = space if space >= 0 else end
        yield text[start:cut]
        start = cut
    yield text[start:]
