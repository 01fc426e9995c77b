"""Searches of a chat with an assistant: whose words count, and which of two statements leads."""

from datetime import UTC, datetime

import pytest

from memoryd_conformance.api import at, ids, refused, text
from memoryd_conformance.prose import minutes

_TODAY = datetime(2026, 7, 15, tzinfo=UTC).timestamp()


def _ago(days):
    return at(_TODAY - days * 86_400)


def _ranked(api, query, **fields):
    return ids(api.search(query, time=_ago(0), **fields))


@pytest.mark.parametrize("user", ["user", "Human"])
def test_i_is_the_user_and_you_is_the_assistant(api, user):
    api.upsert(
        text("theirs", "The blue paint is the best choice", source="assistant"),
        text("mine", "The green paint is the best choice", source=user),
    )
    assert _ranked(api, "Which paint did I choose?") == ["mine", "theirs"]
    assert _ranked(api, "Which paint did you choose?") == ["theirs", "mine"]
    assert _ranked(api, "Can you tell me my choice of paint?") == ["mine", "theirs"]


def test_the_speaker_says_who_i_is(api):
    api.upsert(*(text(name, "I took up rowing", source=name) for name in ("Ana", "Ben")))
    assert _ranked(api, "which sport did I take up?", speaker="ben") == ["Ben", "Ana"]
    assert _ranked(api, "which sport did Ana take up?", speaker="Ben") == ["Ana", "Ben"]
    with refused("LIMIT_EXCEEDED", "speaker"):
        api.search("sport", speaker="x" * 2000)


def test_many_replies_on_a_subject_do_not_crowd_out_what_the_user_said(api):
    reply = "A marathon training plan needs long runs. Plan your marathon training by step {}."
    api.upsert(*(text(str(n), reply.format(n), source="assistant") for n in range(120)))
    api.upsert(text("mine", "I train on Tuesdays for the marathon", source="user"))
    assert "mine" in _ranked(api, "What is my marathon training plan?")


def _standups(api):
    api.upsert(
        text("old", "The standup is at 9:00", create_time=_ago(400)),
        text("new", "The standup is at 10:30", create_time=_ago(2)),
        text("other", "The printer is out of paper", create_time=_ago(1)),
    )


@pytest.mark.parametrize("query", ["What time is the standup now?", "What time is the standup?"])
def test_the_current_of_two_statements_leads_and_the_other_stays(api, query):
    _standups(api)
    assert _ranked(api, query) == ["new", "old", "other"]
    assert _ranked(api, query, limit=1) == ["new"]
    hits = api.search(query, explain=True)
    assert [sum(hit.shares.values()) for hit in hits] == pytest.approx([h.score for h in hits])


@pytest.mark.parametrize(
    "query", ["When was the standup last year?", "What time did the standup use to be?"]
)
def test_a_question_about_the_past_finds_the_earlier_statement(api, query):
    _standups(api)
    assert _ranked(api, query)[0] == "old"


def test_the_latest_of_many_statements_leads_whatever_order_they_came_in(api):
    rents = {"900": 700, "1,200": 3, "950": 400, "1,100": 90}
    api.upsert(*(text(n, f"My rent is {n}", create_time=_ago(age)) for n, age in rents.items()))
    assert _ranked(api, "How much is my rent?") == ["1,200", "1,100", "950", "900"]


def test_a_change_in_other_words_leads(api):
    api.upsert(
        text("old", "I live in Glasgow", create_time=_ago(300)),
        text("new", "I moved to Leeds", create_time=_ago(20)),
        text("later", "I started a new novel", create_time=_ago(2)),
    )
    assert _ranked(api, "Where do I live?") == ["new", "old", "later"]
    assert _ranked(api, "Where do I live?", min_relevance=0.5) == ["new", "old"]


def test_a_later_statement_about_someone_else_is_no_rival(api):
    api.upsert(
        text("priya", "Priya is allergic to peanuts", create_time=_ago(300)),
        text("omar", "Omar is now allergic to peanuts", create_time=_ago(2)),
        text("minutes", minutes(40), create_time=_ago(1)),
    )
    assert _ranked(api, "What is Priya allergic to?")[0] == "priya"


def test_what_keeps_failing_falls_behind(api):
    api.upsert(text("npm", "We use npm"), text("pnpm", "Switched from npm to pnpm"))
    assert _ranked(api, "what do we use?") == ["npm", "pnpm"]
    for _ in range(10):
        api.rate("npm", success=False)
    assert _ranked(api, "what do we use?") == ["pnpm", "npm"]
