"""The commands that follow, undo and hide changes to memories."""

import sys
from dataclasses import replace
from itertools import islice
from typing import Annotated, Any

import typer

from memoryd import Change, Event, Filter
from memoryd.times import format_time
from memoryd_server.cli.jsonl import to_plain, to_record
from memoryd_server.cli.options import (
    Id,
    Ids,
    Target,
    Text,
    WithVectors,
    content_of,
    shared_options,
)
from memoryd_server.cli.output import (
    counted,
    note,
    print_json,
    print_line,
    print_result,
    print_table,
    summary,
)

app = typer.Typer()


@app.command()
@shared_options
def history(
    target: Target,
    id: Id,
    limit: Annotated[int | None, typer.Option(min=1, help="The most versions to print.")] = None,
    with_vectors: WithVectors = False,
) -> None:
    """Print a memory's versions, newest first."""
    versions = islice(target.client.history(id, with_vectors=with_vectors), limit)
    columns = ["version", "revision", "update_time", "updated_by", "forgotten", "superseded_by"]
    print_table(target, map(to_record, versions), [*columns, "scope", "tags", "content"])


@app.command()
@shared_options
def revert(target: Target, id: Id, version: int) -> None:
    """Make an earlier version of a memory its next one."""
    revision = target.client.revert(id, version)
    print_result(target, {"revision": revision}, f"Reverted {id} to version {version}.")


@app.command()
@shared_options
def supersede(
    target: Target,
    old_id: str,
    text: Text,
    fields: dict[str, Any],
    id: Annotated[str, typer.Option(help="The new memory's id.")] = "",
) -> None:
    """Store a memory that replaces an old one in search, and print its id."""
    id = target.client.supersede(old_id, content_of(text), id=id, **fields)
    print_result(target, {"id": id}, id)


@app.command()
@shared_options
def forget(target: Target, ids: Ids) -> None:
    """Hide memories from search. They stay readable by id."""
    revision = target.client.forget(ids)
    print_result(target, {"revision": revision}, f"Forgot {counted(len(set(ids)))}.")


@app.command()
@shared_options
def recover(target: Target, ids: Ids) -> None:
    """Bring forgotten or superseded memories back into search."""
    revision = target.client.recover(ids)
    print_result(target, {"revision": revision}, f"Recovered {counted(len(set(ids)))}.")


@app.command()
@shared_options
def watch(
    target: Target,
    selection: Filter | None,
    token: Annotated[str, typer.Option(help="Go on from a watch's or a snapshot's token.")] = "",
    limit: Annotated[int | None, typer.Option(min=1, help="Stop after so many revisions.")] = None,
    with_vectors: WithVectors = False,
) -> None:
    """Print changes as they happen."""
    client = target.patient_client()
    with client.watch(selection, token=token, with_vectors=with_vectors) as changes:
        printed_to = changes.token
        try:
            note(f"Watching {target.space}.")
            for change in islice(changes, limit):
                _print_change(target, change)
                printed_to = change.token
        finally:
            note(f"To go on from here, use --token={printed_to}")


def _print_change(target: Target, change: Change) -> None:
    if target.as_json:
        events = [_event_record(event) for event in change.events]
        print_json({**to_plain(replace(change, events=[])), "events": events})
    else:
        start = f"{change.revision}  {format_time(change.time)}"
        for event in change.events:
            print_line(f"{start}  {event.kind:8}  {_subject(event)}")
    sys.stdout.flush()


def _event_record(event: Event) -> dict[str, Any]:
    if whole := event.memory or event.edge:
        return {event.kind: to_plain(whole)}
    return {f"{event.kind}_id": event.id}


def _subject(event: Event) -> str:
    if edge := event.edge:
        return f"{edge.from_id} {edge.relation} {edge.to_id}"
    return summary(event.memory) if event.memory else event.id
