"""Sets that are not chat. Their text and labels are model-written, bar Python's own library."""

import ast
import random
import sysconfig
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from benchmarks.recall.labelled import Labelled, Message, Question

_PEOPLE = """
    Priya Omar Ingrid Tomasz Keiko Luis Amara Noah Fatima Henrik Chloe Dmitri Yara Kwame Sofia
    Wei Aisha Marco Freya Ravi Elena Jonas Leila Mateo Nadia Oscar Paula Quentin Rosa Stefan
    """.split()  # noqa: SIM905
_QUESTIONS = 400
_FUNCTIONS = 1000
_CODE_CHARACTERS = 400


def made_sets() -> list[Labelled]:
    return [
        _sampled("Plain facts", *_facts("facts.txt", _PEOPLE, "/")),
        _sampled("Facts in five other languages", *_facts("languages.txt", _PEOPLE, "/")),
        _code(),
        _notes("Scopes of 2 to 20 notes", ""),
        _notes("The same, each in one thread", "notes"),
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
    return Labelled("Facts stored among the chat", messages, questions)


def _facts(file: str, people: Sequence[str], scope: str) -> tuple[list[Message], list[Question]]:
    """Each of a file's facts about each person, with two questions on it."""
    chance, messages, questions = random.Random(scope), [], []
    rows = _rows(file)
    for person in people:
        for number, (fact, values, *queries) in enumerate(rows):
            id, content = f"{scope} {person} {number}", chance.choice(values.split(","))
            messages.append(Message(id, fact.format(person, content), id, scope))
            questions += [Question(scope, each.format(person), frozenset([id])) for each in queries]
    return messages, questions


def _sampled(name: str, messages: list[Message], questions: list[Question]) -> Labelled:
    return Labelled(name, messages, random.Random(0).sample(questions, _QUESTIONS))


def _notes(name: str, thread: str) -> Labelled:
    """A newcomer's first searches: each scope holds a few notes on unrelated things."""
    chance, rows, messages, questions = random.Random(0), _rows("notes.txt"), [], []
    for size in range(2, len(rows) + 1):
        scope = f"/{size}"
        for number, (note, *queries) in enumerate(chance.sample(rows, size)):
            id = f"{scope} {number}"
            messages.append(Message(id, note, id, scope, thread=thread))
            questions += [Question(scope, query, frozenset([id])) for query in queries]
    return Labelled(name, messages, questions)


def _rows(file: str) -> list[list[str]]:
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
