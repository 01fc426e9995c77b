"""The comparison for dedupe and linking holds up no writer, and misses none."""

import numpy as np
import pytest

from memoryd_conformance.api import at, delete, edge, forget, memory, patch, put, towards
from memoryd_server.engine.comparison import Comparison
from support.operating import serving

ASKED = {"dedupe": {"equal_text": True, "min_similarity": 0.99}, "link_similarity": 0.9}


@pytest.fixture
def site(tmp_path, store):
    with serving(tmp_path, store=store) as (server, tenant):
        yield server, tenant()


def just_before_the_transaction(monkeypatch, server, rival):
    ledger = server.engine.ledger

    def once(*arguments):
        monkeypatch.undo()
        rival()
        return ledger.once(*arguments)

    monkeypatch.setattr(ledger, "once", once)


def test_other_writes_commit_during_each_long_comparison(site, monkeypatch):
    server, api = site
    vectors = np.random.default_rng(1).normal(size=(5000, 8)).tolist()
    api.upsert(memory("old", vector=vectors[0]))
    # Written so late that the transaction meets them, and too many for it to compare.
    late = [memory(f"late{n}", f"fact {n}", vector) for n, vector in enumerate(vectors)]
    compared = []

    def spy(real):
        def compare(comparison, *arguments):
            api.upsert(memory(), space="aside")
            compared.append(real.__name__)
            return real(comparison, *arguments)

        return compare

    with pytest.MonkeyPatch.context() as spies:
        for name in ("among_themselves", "with_stored"):
            spies.setattr(Comparison, name, spy(getattr(Comparison, name)))
        just_before_the_transaction(monkeypatch, server, lambda: api.upsert(*late))
        new = (memory("", f"Fact {n}.", vectors[n]) for n in (0, 4999))
        assert api.upsert(*new, **ASKED).ids == ["late0", "late4999"]
    assert set(compared) == {"among_themselves", "with_stored"}


def test_a_write_that_lands_after_the_comparison_counts(site, monkeypatch):
    server, api = site
    changes = {
        "erased": delete("erased"),
        "forgotten": forget("forgotten"),
        "moved": patch("moved", scope="/away"),
        "expired": patch("expired", expire_time=at(1)),
        "edited": patch("edited", content="other", vector=[0, 1]),
        "tagged": patch("tagged", tags=["t"]),
        "added": put(memory("added", scope="/added")),
        "near": put(memory("near", "other", towards(20), scope="/near")),
    }
    api.upsert(*(memory(id, scope=f"/{id}") for id in list(changes)[:-2]))
    just_before_the_transaction(monkeypatch, server, lambda: api.commit(*changes.values()))
    response = api.upsert(*(memory(f"new {id}", "Text", scope=f"/{id}") for id in changes), **ASKED)
    assert response.ids == [id if id in ("tagged", "added") else f"new {id}" for id in changes]
    assert api.edges() == [edge("new near", "near", weight=round(towards(20)[0], 6))]
    assert api.get("tagged")[0].tags == ["t"]
