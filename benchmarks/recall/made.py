"""Sets that are not chat. Their text and labels are model-written, bar Python's own library."""

import ast
import random
import sysconfig
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.recall.labelled import Labelled, Message, Question

_PEOPLE = """
    Priya Omar Ingrid Tomasz Keiko Luis Amara Noah Fatima Henrik Chloe Dmitri Yara Kwame Sofia
    Wei Aisha Marco Freya Ravi Elena Jonas Leila Mateo Nadia Oscar Paula Quentin Rosa Stefan
    """.split()  # noqa: SIM905
_QUESTIONS = 400
_FUNCTIONS = 1000
_CODE_CHARACTERS = 400
_DAYS = 200
_OPENINGS = ("What did I do", "What happened", "What did I note down", "Any news from")
# Asked on a Thursday, with the days back that each means.
_SPANS = {"yesterday": [1], "three days ago": [3], "last week": range(4, 11), "on Monday": [3]}


def distinct_sets() -> list[Labelled]:
    return [
        _sampled("Plain facts", *_facts("facts.txt", _PEOPLE, "/")),
        _code(),
        _notes("Scopes of 2 to 20 notes", ""),
    ]


def other_sets() -> list[Labelled]:
    return [
        _sampled("Facts in five other languages", *_facts("languages.txt", _PEOPLE, "/")),
        _notes("Scopes of notes, each in one thread", "notes"),
        _documents(),
        _diary(),
        _changes(),
    ]


def among_chat(chat: Labelled) -> Labelled:
    """Facts about each conversation's speakers, stored beside it. The questions are on those."""
    messages, questions = list(chat.messages), []
    for scope in chat.scopes:
        sources = Counter(each.source for each in chat.within(scope).messages if each.source)
        people = [name for name, _ in sources.most_common(2)] or _PEOPLE[:2]
        known, asked = _facts("facts.txt", people, scope)
        messages += known
        questions += asked
    return Labelled(f"{chat.name}, with facts stored among it", messages, questions)


def _facts(file: str, people: Sequence[str], scope: str) -> tuple[list[Message], list[Question]]:
    """Each of a file's facts about each person, with two questions on it."""
    chance, messages, questions = random.Random(scope), [], []
    table = rows(file)
    for person in people:
        for number, (fact, values, *queries) in enumerate(table):
            id, content = f"{scope} {person} {number}", chance.choice(values.split(","))
            messages.append(Message(id, fact.format(person, content), id, scope))
            questions += [Question(scope, each.format(person), frozenset([id])) for each in queries]
    return messages, questions


def _sampled(name: str, messages: list[Message], questions: list[Question]) -> Labelled:
    return Labelled(name, messages, random.Random(0).sample(questions, _QUESTIONS))


def _notes(name: str, thread: str) -> Labelled:
    """A newcomer's first searches: each scope holds a few notes on unrelated things."""
    chance, notes, messages, questions = random.Random(0), rows("notes.txt"), [], []
    for size in range(2, len(notes) + 1):
        scope = f"/{size}"
        for number, (note, *queries) in enumerate(chance.sample(notes, size)):
            id = f"{scope} {number}"
            messages.append(Message(id, note, id, scope, thread=thread))
            questions += [Question(scope, query, frozenset([id])) for query in queries]
    return Labelled(name, messages, questions)


def _documents() -> Labelled:
    """Half the facts are in pages of other matter, and the short notes must not lose to those."""
    chance, messages, questions = random.Random(0), [], []
    filler = [note for note, *_ in rows("notes.txt")]
    for number, (fact, query, notes) in enumerate(rows("documents.txt") * 6):
        scope, person = f"/{number}", chance.choice(_PEOPLE)
        others = [name for name in _PEOPLE if name != person]
        known = [each.content for each in _facts("facts.txt", others[:12], scope)[0]]
        sentences = chance.sample(known + filler, chance.randint(25, 110))
        short = [note.format(person) for note in notes.split(";")]
        hidden = number // 8 % 2 == 0
        told = sentences if hidden else short
        told.insert(chance.randrange(len(told)), fact.format(person))
        for place, text in enumerate([". ".join(sentences) + ".", *short]):
            id = f"{scope} {place}"
            messages.append(Message(id, text, id, scope))
            if fact.format(person) in text:
                questions.append(Question(scope, query.format(person), frozenset([id])))
    return Labelled("Facts in long texts", messages, questions)


def _diary() -> Labelled:
    """An entry a day, asked for by time alone and by subject."""
    chance, messages, questions = random.Random(0), [], []
    notes, last = rows("notes.txt"), datetime(2025, 9, 18, 12, tzinfo=UTC)
    about = [chance.choice(notes) for _ in range(_DAYS)]
    for days, (note, *_) in enumerate(about):
        time = last - timedelta(days)
        messages.append(Message(str(days), f"{note} (entry {days * 7})", str(days), time=time))
    for today in range(0, 140, 7):
        now = (last - timedelta(today - 0.3)).isoformat()
        for when, days in _SPANS.items():
            evidence = frozenset(str(today + each) for each in days)
            questions.append(Question("/", f"{chance.choice(_OPENINGS)} {when}?", evidence, now))
        day = today + chance.randint(4, 10)
        questions.append(Question("/", f"{about[day][1]} last week", frozenset([str(day)]), now))
    return Labelled("A diary", messages, questions)


def _changes() -> Labelled:
    """Each fact was replaced later. Other notes are older and newer than both."""
    chance, messages, questions = random.Random(0), [], []
    start = datetime(2024, 1, 1, tzinfo=UTC)
    for scope, source in (("/notes", ""), ("/chat", "user")):
        texts = [(note, chance.uniform(0, 500)) for note, *_ in rows("notes.txt")]
        for old, new, now, before in rows("changes.txt"):
            old_id, new_id = (frozenset([f"{scope} {len(texts) + n}"]) for n in (0, 1))
            texts += [(old, chance.uniform(0, 200)), (new, chance.uniform(201, 480))]
            questions += [
                Question(scope, now, new_id, stale=old_id),
                Question(scope, before, old_id),
            ]
        for number, (text, day) in enumerate(texts):
            id, thread = f"{scope} {number}", source and str(number)
            messages.append(Message(id, text, id, scope, source, thread, start + timedelta(day)))
    return Labelled("Facts that changed", messages, questions)


def rows(file: str) -> list[list[str]]:
    lines = Path(__file__).with_name(file).read_text(encoding="utf-8").splitlines()
    return [line.split(" | ") for line in lines[1:]]


def _code() -> Labelled:
    """Functions without their docstrings, each asked for by its docstring's first line."""
    found = {}
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.FunctionDef) and node.body[1:] and ast.get_docstring(node):
                query, *_ = str(ast.get_docstring(node)).splitlines()
                del node.body[0]
                found[query] = node
    pairs = random.Random(0).sample(sorted(found), min(_FUNCTIONS, len(found)))
    messages = [
        Message(str(id), ast.unparse(found[query])[:_CODE_CHARACTERS], str(id))
        for id, query in enumerate(pairs)
    ]
    questions = [Question("/", query, frozenset([str(id)])) for id, query in enumerate(pairs)]
    return _sampled("Python functions", messages, questions)
