"""Whatever is stored and asked, with any options, an answer keeps its promises."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from memoryd import Memory

NOW = datetime(2026, 7, 15, tzinfo=UTC)
PIECES = """
    I my you What did was now moved the yesterday since Monday before May 2026 last 3 days between
    and loadUserAvatar v2.3.1 a@b.io l'hôtel Fahrradhelm Müller лодку الكتاب 北京 🦀 \u0301 \u200b
    _ - . ? ! ' ` * İ ß ǅ x_ 9999-12-31 0 \ufeff colour
    """.split()  # noqa: SIM905
SOURCES = ("", "user", "assistant", "Ana")


def written(chance, most):
    pieces = chance.choices(PIECES, k=chance.randint(1, most))
    return "".join(piece + chance.choice([" ", " ", " ", "", "\n"]) for piece in pieces)


@pytest.mark.parametrize("size", [1, 12, 200])
def test_hits_are_ordered_and_their_passages_relevance_and_shares_hold(client, size):
    chance = random.Random(size)

    def vector():
        return [chance.gauss(1, 1) for _ in range(3)]

    memories = [
        Memory(
            written(chance, chance.choice([4, 20, 400])),
            id=str(n),
            source=chance.choice(SOURCES),
            thread=chance.choice(["", "a", "b"]),
            tags=chance.sample(PIECES, chance.randrange(2)),
            create_time=NOW - timedelta(hours=chance.randrange(3000)),
            vector=vector() if n == 0 or chance.random() < 0.9 else None,
        )
        for n in range(size)
    ]
    assert not client.upsert(memories).rejections
    for _ in range(150):
        options = {
            "vector": vector(),
            "mode": chance.choice(["hybrid", "hybrid", "keyword", "vector"]),
            "limit": chance.choice([1, 10, 60]),
            "min_relevance": chance.choice([0, 0.2, 0.9]),
            "max_characters": chance.choice([None, 60, 900]),
            "speaker": chance.choice(SOURCES),
            "neighbours": chance.randrange(2),
        }
        hits = client.search(f"{written(chance, 6)}x", time=NOW, explain=True, **options)
        scores, used = [hit.score for hit in hits], 0
        assert scores == sorted(scores, reverse=True)
        assert len({hit.memory.id for hit in hits}) == len(hits) <= options["limit"]
        for hit in hits:
            content = memories[int(hit.memory.id)].content
            assert options["min_relevance"] <= hit.relevance <= 1
            assert hit.passage.text == content[hit.passage.start : hit.passage.end] != ""
            assert hit.memory.content == ("" if hit.content_omitted else content)
            assert sum((hit.shares or {}).values()) == pytest.approx(hit.score, abs=1e-6)
            used += len(hit.memory.content or hit.passage.text)
            used += sum(len(each.content) for each in (*hit.before, *hit.after))
        assert used <= (options["max_characters"] or used)
        if options["mode"] == "hybrid" and not (
            options["min_relevance"] or options["max_characters"]
        ):
            assert len(hits) >= min(options["limit"], sum(m.vector is not None for m in memories))
