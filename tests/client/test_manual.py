import pytest

from memoryd import AsyncClient, Client
from support.markdown import DOCUMENTED_ADDRESS, ROOT, code_blocks


def test_both_clients_have_the_same_methods_and_the_manual_names_them():
    methods = {name for name in dir(AsyncClient) if not name.startswith("_")}
    assert methods == {name for name in dir(Client) if not name.startswith("_")}
    manual = (ROOT / "docs/python.md").read_text("utf-8")
    assert {name for name in methods if f"{name}(" not in manual} == {"close"}


@pytest.mark.parametrize(
    ("page", "printed"),
    [
        ("docs/python.md", "Zoë prefers aisle seats"),
        ("clients/python/README.md", "Zoë prefers aisle seats"),
        ("docs/history.md", "put"),
        ("docs/graph.md", "caused_by"),
        ("docs/upkeep.md", "[]"),
        ("docs/artifacts.md", "north,12"),
    ],
)
def test_the_examples_run(server, page, printed, capsys):
    for language, example in code_blocks(page):
        if language == "python":
            exec(example.replace(DOCUMENTED_ADDRESS, server.address), {})
    assert printed in capsys.readouterr().out
