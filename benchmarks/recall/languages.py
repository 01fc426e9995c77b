"""Questions in one language on notes in another. The text and labels are model-written."""

from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

from benchmarks.recall import made, served
from memoryd import Memory, in_scope
from memoryd_server.ranking.relevance import THRESHOLD

HEADINGS = (
    "First hit is right",
    "Asked in",
    "Vectors alone",
    "memoryd",
    f"And {THRESHOLD} or more",
)


def rows(embedders: Sequence[str]) -> Iterator[list[str]]:
    notes: dict[str, list[list[str]]] = {}
    for language, *texts in made.rows("translations.txt"):
        notes.setdefault(language, []).append(texts)
    for embedder in embedders:
        with (
            TemporaryDirectory() as folder,
            served.server(Path(folder), f"--embedder={embedder}") as client,
        ):
            for language, own in notes.items():
                client.upsert(Memory(note, scope=f"/{language}") for note, _ in own)
            results: dict[str, list[tuple[bool, ...]]] = {}
            for stored, asked in product(notes, repeat=2):
                label = "the notes' language" if stored == asked else "another language"
                for (note, _), (_, query) in zip(notes[stored], notes[asked], strict=True):
                    plain, hybrid = (
                        client.search(query, filter=in_scope(f"/{stored}"), mode=mode)[0]
                        for mode in ("vector", "hybrid")
                    )
                    right = hybrid.memory.content == note
                    kept = right and hybrid.relevance >= THRESHOLD
                    results.setdefault(label, []).append(
                        (plain.memory.content == note, right, kept)
                    )
        for label, each in results.items():
            yield [embedder, label, *(f"{mean(column):.2f}" for column in zip(*each, strict=True))]
