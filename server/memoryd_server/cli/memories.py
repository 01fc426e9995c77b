"""The commands that write, read, count and erase memories."""

from collections.abc import Iterator
from typing import Annotated, Any, cast

import typer

from memoryd import Filter, InvalidArgumentError, NotFoundError, Patch
from memoryd.client import Order
from memoryd.times import format_time
from memoryd_server.cli.jsonl import to_record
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
    print_records,
    print_result,
    print_table,
    reporting_damage,
)

_TABLE_ROWS = 50

Parent = Annotated[str, typer.Option("--scope", help="The scope to look under.")]

app = typer.Typer()


@app.command()
@shared_options
def add(
    target: Target,
    text: Text,
    fields: dict[str, Any],
    id: Annotated[str, typer.Option(help="Replaces the scope's memory with this id.")] = "",
    dedupe: Annotated[
        bool, typer.Option("--dedupe", help="If its scope has this text, print that memory's id.")
    ] = False,
    dedupe_similarity: Annotated[
        float | None, typer.Option(help="As --dedupe, also for the same words at this cosine.")
    ] = None,
    link_similarity: Annotated[
        float | None, typer.Option(help="Link it to memories of its scope with this cosine.")
    ] = None,
) -> None:
    """Store a memory, and print its id."""
    id = target.client.add(
        content_of(text),
        id=id,
        dedupe=dedupe if dedupe_similarity is None else dedupe_similarity,
        link_similarity=link_similarity,
        **fields,
    )
    print_result(target, {"id": id}, id)


@app.command()
@shared_options
def update(
    target: Target,
    id: Id,
    fields: dict[str, Any],
    text: Annotated[
        str | None, typer.Argument(help="New content, or - for standard input.")
    ] = None,
    clear: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD", help="Empty a field, such as tags, pinned or expire_time."),
    ] = None,
    expected_revision: Annotated[
        int | None, typer.Option(help="Fail unless the memory is at this revision.")
    ] = None,
) -> None:
    """Change the given fields of a memory. --scope moves it, and --metadata is merged."""
    if text is not None:
        fields["content"] = content_of(text)
    if both := fields.keys() & set(clear or ()):
        raise InvalidArgumentError(f"{min(both)} is both given and cleared")
    if fields.get("scope") == "":
        raise InvalidArgumentError("--scope is empty. The root is /")
    if not (fields := fields | dict.fromkeys(clear or ())):
        raise InvalidArgumentError("say what to change: TEXT, or an option such as --tag")
    [revision] = target.client.commit([Patch(id, fields, expected_revision)]).revisions
    print_result(target, {"revision": revision}, f"Updated {id}, at revision {revision}.")


@app.command()
@shared_options
def get(
    target: Target,
    ids: Ids,
    as_of: Annotated[
        str | None, typer.Option(metavar="WHEN", help="As they were at a revision or a time.")
    ] = None,
    with_vectors: WithVectors = False,
) -> None:
    """Print memories by id."""
    when = int(as_of) if as_of and as_of.isdecimal() else as_of
    found = target.client.get_many(ids, as_of=when, with_vectors=with_vectors)
    print_records(target, map(to_record, found))
    if missing := set(ids) - {memory.id for memory in found}:
        names = ", ".join(map(repr, sorted(missing)))
        raise NotFoundError(f"no memory has the id {names}" + (f" as of {as_of}" if as_of else ""))


@app.command("list")
@shared_options
def list_memories(
    target: Target,
    selection: Filter | None,
    limit: Annotated[
        int | None,
        typer.Option(min=1, help=f"The most to print: {_TABLE_ROWS} in a table, all with --json."),
    ] = None,
    order: Annotated[
        str, typer.Option(help="create_time, importance or access_time, highest first.")
    ] = "create_time",
    with_vectors: WithVectors = False,
) -> None:
    """Print memories, newest first or in another order."""
    is_cut = limit is None and not target.as_json
    with reporting_damage() as on_damaged:
        memories = target.client.list(
            selection,
            limit=_TABLE_ROWS if is_cut else limit,
            order=cast(Order, order),
            with_vectors=with_vectors,
            on_damaged=on_damaged,
        )
        records: Iterator[dict[str, Any]] = map(to_record, memories)
        if order == "access_time" and not target.as_json:
            records = (record | record.get("usage", {}) for record in records)
        print_table(target, records, ["id", order, "scope", "tags", "content"])
    if is_cut and (total := target.client.count(selection)) > _TABLE_ROWS:
        note(f"These are the first {_TABLE_ROWS} of {total:,}. For more, use --limit or --json.")


@app.command()
@shared_options
def delete(target: Target, ids: Ids) -> None:
    """Erase memories by id."""
    deleted = target.client.delete(ids)
    print_result(target, {"deleted_count": deleted}, f"Deleted {counted(deleted)}.")


@app.command()
@shared_options
def purge(
    target: Target,
    selection: Filter | None,
    everything: Annotated[
        bool, typer.Option("--everything", help="Confirm erasing the whole space.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count, and erase nothing.")] = False,
) -> None:
    """Erase all memories that match."""
    if selection is None and not everything:
        raise InvalidArgumentError("say what to purge: --scope, --tag, --where or --everything")
    deleted = target.client.purge(selection, everything=everything, dry_run=dry_run)
    verb = "Would delete" if dry_run else "Deleted"
    print_result(target, {"deleted_count": deleted}, f"{verb} {counted(deleted)}.")


@app.command()
@shared_options
def count(target: Target, selection: Filter | None) -> None:
    """Count the memories that match."""
    summary = target.client.describe(selection)
    times = {"oldest_time": summary.oldest_time, "newest_time": summary.newest_time}
    record = {name: format_time(time) for name, time in times.items() if time}
    print_result(target, {"count": summary.count, **record}, str(summary.count))


@app.command()
@shared_options
def scopes(target: Target, parent: Parent = "/") -> None:
    """List a scope's children, with the number of memories under each."""
    records = ({"scope": scope, "count": count} for scope, count in target.client.scopes(parent))
    print_table(target, records, ["scope", "count"])


@app.command()
@shared_options
def tags(target: Target, parent: Parent = "/") -> None:
    """List the tags in use, with the number of memories that carry each."""
    records = ({"tag": tag, "count": count} for tag, count in target.client.tags(parent))
    print_table(target, records, ["tag", "count"])
