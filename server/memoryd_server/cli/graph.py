"""The commands that link memories, and draw their edges."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Annotated, cast

import typer

from memoryd import Filter, Node, NotFoundError, Walk
from memoryd.edges import RELATED
from memoryd.graph import Direction
from memoryd_server.cli.jsonl import to_plain
from memoryd_server.cli.options import Id, Target, shared_options
from memoryd_server.cli.output import note, print_line, print_records, print_result, summary

Relation = Annotated[str, typer.Option(help="Such as part_of, caused_by or contradicts.")]

app = typer.Typer()


@app.command()
@shared_options
def link(
    target: Target,
    from_id: str,
    to_id: str,
    relation: Relation = RELATED,
    weight: Annotated[float, typer.Option(help="From 0 to 1.")] = 1.0,
) -> None:
    """Add an edge from one memory to another, or give it a new weight."""
    revision = target.client.link(from_id, to_id, relation, weight)
    print_result(target, {"revision": revision}, f"Linked {from_id} {relation} {to_id}.")


@app.command()
@shared_options
def unlink(target: Target, from_id: str, to_id: str, relation: Relation = RELATED) -> None:
    """Remove an edge, if it exists."""
    revision = target.client.unlink(from_id, to_id, relation)
    print_result(
        target, {"revision": revision}, f"There is no edge {from_id} {relation} {to_id} now."
    )


@app.command()
@shared_options
def graph(
    target: Target,
    selection: Filter | None,
    id: Id,
    depth: Annotated[int, typer.Option(min=1, help="How many edges to go along.")] = 2,
    relations: Annotated[
        list[str] | None, typer.Option("--relation", help="Only such edges. Repeatable.")
    ] = None,
    direction: Annotated[str, typer.Option(help="out, in or both.")] = "both",
    limit: Annotated[int, typer.Option(min=1, help="The most memories to print.")] = 100,
) -> None:
    """Draw the memories that a memory is linked to, as a tree."""
    walk = target.client.traverse(
        id,
        depth=depth,
        relations=relations or (),
        direction=cast(Direction, direction),
        filter=selection,
        limit=limit,
    )
    if not walk:
        raise NotFoundError(f"no {'memory' if selection is None else 'match'} has the id {id!r}")
    if target.as_json:
        print_records(target, map(to_plain, walk))
    else:
        for line in _tree(walk):
            print_line(line)
    if walk.truncated:
        note(f"These are the nearest {len(walk):,}. For more, use --limit.")


def _tree(walk: Walk) -> Iterator[str]:
    """Each memory once, under the one that led to it. An arrow points as its edge does."""
    children: defaultdict[str, list[tuple[Node, str]]] = defaultdict(list)
    for node in walk:
        if edge := node.via:
            label = edge.relation if edge.weight == 1 else f"{edge.relation} {edge.weight:.2g}"
            if edge.to_id == node.memory.id:
                children[edge.from_id].append((node, f"─{label}→ "))
            else:
                children[edge.to_id].append((node, f"←{label}─ "))
    pending = [(walk[0], "", "")]
    while pending:
        node, start, indent = pending.pop()
        yield start + summary(node.memory)
        for place, (child, arrow) in enumerate(reversed(children[node.memory.id])):
            branch, below = ("├─", "│   ") if place else ("└─", "    ")
            pending.append((child, indent + branch + arrow, indent + below))
