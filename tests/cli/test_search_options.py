import json
import re

from memoryd import Memory


def test_search_shows_shares_and_neighbours(memoryd, client):
    client.upsert(
        Memory(text, id=text, thread="t", create_time=f"2024-05-0{day}")
        for day, text in enumerate(["hello", "tea", "bye"], 1)
    )
    search = ("search", "tea", "--explain", "--neighbours=1", "--time=2024-05-03")
    search += ("--recency-weight=1", "--recency-half-life=24h")
    header, before, row, after = memoryd(*search).stdout.splitlines()
    assert header.split()[-1] == "shares"
    assert (before.split()[0], after.split()[0]) == ("hello", "bye")
    assert re.search(r"words \+0\.\d\d, recency \+0\.\d\d$", row)
    hit = json.loads(memoryd(*search, "--json").stdout)
    assert hit["shares"]["recency"] == hit["shares"]["words"] / 2
    assert [each["id"] for each in hit["before"] + hit["after"]] == ["hello", "bye"]


def test_a_half_life_needs_a_unit(memoryd):
    assert "--recency-half-life" in memoryd("search", "x", "--recency-half-life=3", status=1).stderr
