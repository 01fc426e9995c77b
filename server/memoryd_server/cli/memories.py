"""The commands that write, read, count and erase memories."""

from typing import Annotated, Any, cast

import typer

from memoryd import Filter, Hit, InvalidArgumentError, NotFoundError
from memoryd.searches import Mode
from memoryd.times import format_time
from memoryd_server.cli.jsonl import to_record
from memoryd_server.cli.options import Target, WithVectors, json_option, shared_options
from memoryd_server.cli.output import counted, note, print_records, print_result, print_table

_TABLE_ROWS = 50

Ids = Annotated[list[str], typer.Argument(metavar="ID...")]
Vector = Annotated[str | None, typer.Option(metavar="JSON", help="Such as [0.1, 0.7].")]
Parent = Annotated[str, typer.Option("--scope", help="The scope to look under.")]

app = typer.Typer()


@app.command()
@shared_options
def add(
    target: Target,
    text: str,
    id: Annotated[str, typer.Option(help="Replaces the memory with this id.")] = "",
    scope: Annotated[str, typer.Option(help="A path such as /acme/support.")] = "/",
    tags: Annotated[list[str] | None, typer.Option("--tag", help="Repeatable.")] = None,
    kind: Annotated[str, typer.Option(help="Such as fact or preference.")] = "",
    importance: Annotated[float | None, typer.Option(help="From 0 to 1.")] = None,
    metadata: Annotated[str, typer.Option(metavar="JSON", help="A JSON object.")] = "{}",
    source: Annotated[str, typer.Option(help="Who said or wrote it.")] = "",
    thread: Annotated[str, typer.Option(help="The conversation that it is part of.")] = "",
    create_time: Annotated[str | None, typer.Option(metavar="TIME", help="ISO 8601.")] = None,
    expire_time: Annotated[str | None, typer.Option(metavar="TIME", help="ISO 8601.")] = None,
    vector: Vector = None,
) -> None:
    """Store a memory, and print its id."""
    id = target.client.add(
        text,
        id=id,
        scope=scope,
        tags=tags or [],
        kind=kind,
        importance=importance,
        metadata=json_option("--metadata", metadata),
        source=source,
        thread=thread,
        create_time=create_time,
        expire_time=expire_time,
        vector=None if vector is None else json_option("--vector", vector),
    )
    print_result(target, {"id": id}, id)


@app.command()
@shared_options
def search(
    target: Target,
    selection: Filter | None,
    text: Annotated[str, typer.Argument()] = "",
    limit: Annotated[int, typer.Option(min=1, help="The most hits to print.")] = 10,
    mode: Annotated[str | None, typer.Option(help="vector, keyword or hybrid.")] = None,
    min_similarity: Annotated[float | None, typer.Option(help="The lowest cosine.")] = None,
    vector: Vector = None,
    with_vectors: WithVectors = False,
) -> None:
    """Find the memories that best match a text or a vector."""
    hits = target.client.search(
        text,
        vector=None if vector is None else json_option("--vector", vector),
        filter=selection,
        limit=limit,
        mode=cast(Mode | None, mode),
        min_similarity=min_similarity,
        with_vectors=with_vectors,
    )
    records = [
        _hit_record(hit) if target.as_json else {"score": hit.score, **to_record(hit.memory)}
        for hit in hits
    ]
    print_table(target, records, ["score", "id", "scope", "tags", "content"])


@app.command()
@shared_options
def get(target: Target, ids: Ids, with_vectors: WithVectors = False) -> None:
    """Print memories by id."""
    found = target.client.get_many(ids, with_vectors=with_vectors)
    print_records(target, map(to_record, found))
    if missing := set(ids) - {memory.id for memory in found}:
        raise NotFoundError(f"no memory has the id {', '.join(map(repr, sorted(missing)))}")


@app.command("list")
@shared_options
def list_memories(
    target: Target,
    selection: Filter | None,
    limit: Annotated[
        int | None,
        typer.Option(min=1, help=f"The most to print: {_TABLE_ROWS} in a table, all with --json."),
    ] = None,
    with_vectors: WithVectors = False,
) -> None:
    """Print memories, newest first."""
    is_cut = limit is None and not target.as_json
    memories = target.client.list(
        selection, limit=_TABLE_ROWS if is_cut else limit, with_vectors=with_vectors
    )
    print_table(target, map(to_record, memories), ["id", "create_time", "scope", "tags", "content"])
    if is_cut and (total := target.client.count(selection)) > _TABLE_ROWS:
        note(f"These are the newest {_TABLE_ROWS} of {total:,}. For more, use --limit or --json.")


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


def _hit_record(hit: Hit) -> dict[str, Any]:
    similarity = {} if hit.similarity is None else {"similarity": hit.similarity}
    return {"memory": to_record(hit.memory), "score": hit.score, **similarity}
