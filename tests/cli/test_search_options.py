import json
import re

from memoryd import Memory
from memoryd_conformance.prose import minutes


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


def test_search_shows_each_hits_relevance_date_source_and_passage(memoryd, client):
    content = f"{minutes(30)}The needle is here. {minutes(30)}"
    client.add(content, id="long", source="Ana", create_time="2024-05-01T12:00:00Z")
    header, row = memoryd("search", "needle").stdout.splitlines()
    assert header.split() == ["relevance", "id", "date", "source", "scope", "passage"]
    assert re.fullmatch(r"0\.9\d +long +2024-05-01 +Ana +/ +….{,700}needle.{,700}…", row)
    hit = json.loads(memoryd("search", "needle", "--json", "--max-characters=100").stdout)
    assert hit["passage"]["text"] == content[hit["passage"]["start"] : hit["passage"]["end"]]
    assert hit["content_omitted"]
    assert not memoryd("search", "needle and thread", "--min-relevance=0.9").stdout
    assert "time_zone" in memoryd("search", "x", "--time-zone=Nowhere", status=1).stderr


def test_a_date_in_a_filter_is_its_whole_day(memoryd, client):
    client.add("tea", create_time="2026-04-30T14:00:00Z")
    counts = [memoryd("count", f"--where=create_time{test}2026-04-30") for test in ("<=", "=", ">")]
    assert [each.stdout.strip() for each in counts] == ["1", "1", "0"]


def test_a_half_life_needs_a_unit(memoryd):
    assert "--recency-half-life" in memoryd("search", "x", "--recency-half-life=3", status=1).stderr
