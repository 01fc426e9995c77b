from datetime import UTC, datetime, timedelta

import pytest

from memoryd import InvalidArgumentError, Memory

NOW = datetime(2024, 5, 10, tzinfo=UTC)


def test_ranking_options_reach_the_server_and_hits_carry_shares_and_neighbours(client):
    client.upsert(
        Memory(text, id=str(n), thread="t", importance=1, create_time=NOW - timedelta(3 - n))
        for n, text in enumerate(["green tea", "hello", "green tea", "bye"])
    )
    new, old = client.search(
        "tea",
        time=NOW,
        recency_weight=1,
        recency_half_life=timedelta(days=1),
        importance_weight=1,
        diversity=1,
        neighbours=1,
        explain=True,
    )
    assert new.shares["recency"] == pytest.approx(new.shares["words"] / 2)
    assert set(old.shares) == {"words", "recency", "importance", "diversity"}
    assert [each.content for each in (*new.before, *new.after)] == ["hello", "bye"]
    (only,) = client.search("tea", max_characters=10)
    assert (only.shares, only.before, only.after) == (None, (), ())


@pytest.mark.parametrize(
    ("option", "value"),
    [("time", "soon"), ("recency_half_life", 30), ("max_characters", 0), ("diversity", "high")],
)
def test_a_bad_option_is_named(client, option, value):
    with pytest.raises(InvalidArgumentError, match=option):
        client.search("tea", **{option: value})
