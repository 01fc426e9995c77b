import json

import pytest

TURNS = [("system", "Be brief"), ("user", "ok"), ("assistant", "Yes?"), ("user", "ok")]
MESSAGES = [{"role": role, "content": content} for role, content in TURNS]


@pytest.mark.parametrize(
    "data",
    [
        MESSAGES,
        [MESSAGES],
        [{"messages": MESSAGES}],
        json.dumps({"messages": MESSAGES}, indent=2),
        "Role,Content\n" + "\n".join(map(",".join, TURNS)),
    ],
)
def test_a_transcript_is_one_thread_whose_ids_are_in_its_order(read, data):
    result = read(data)
    assert list(zip(result.column("source"), result.column("content"), strict=True)) == TURNS
    assert result.column("thread") == [result.memories[0]["thread"]] * 4
    assert result.column("id") == sorted(set(result.column("id")))


def test_a_transcript_that_has_grown_keeps_its_earlier_memories(read):
    assert read(MESSAGES * 5).memories[:4] == read(MESSAGES).memories


def test_conversations_stay_apart_even_where_they_start_alike(read):
    rows = [{"messages": MESSAGES}] * 2 + [{"id": "c", "user_id": "u", "messages": MESSAGES}]
    result = read(rows)
    assert (len(set(result.column("thread"))), len(set(result.column("id")))) == (3, 12)
    assert (result.memories[-1]["thread"], result.memories[-1]["scope"]) == ("c", "/users/u")


def test_a_message_without_a_time_keeps_its_place(read):
    times = [None, "2025-01-01T00:00:00Z", "2025-01-02T00:00:00Z", None]
    result = read([each | {"timestamp": time} for each, time in zip(MESSAGES, times, strict=True)])
    assert result.column("create_time") == [times[1], times[1], times[2], times[2]]


def test_parts_and_tool_calls_are_kept(read):
    image = {"type": "image_url", "image_url": {"url": "a.png"}}
    result = read(
        [
            {"role": "user", "content": [{"type": "text", "text": "See"}, image]},
            {"role": "assistant", "content": None, "tool_calls": [1], "usage": {"tokens": 2}},
        ]
    )
    assert result.column("content") == ["See", None]
    assert result.column("metadata") == [
        {"parts": [image]},
        {"tool_calls": [1], "usage": {"tokens": 2}},
    ]


def test_a_bad_message_is_reported_and_the_conversation_goes_on(read):
    result = read([{"messages": [MESSAGES[0], [{}], *MESSAGES[1:]]}])
    assert (len(result.memories), result.problems) == (4, {1: "the message is not an object"})


def test_a_column_of_job_roles_makes_no_thread_unless_it_is_called_a_chat(read):
    rows = [{"role": "engineer", "content": "x"}]
    assert read(rows).column("thread") == [None]
    assert read(rows, shape="chat").column("thread") != [None]
