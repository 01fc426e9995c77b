"""The command that searches."""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Any, cast

import typer

from memoryd import Filter, Hit, Memory
from memoryd.searches import Mode
from memoryd.times import encode_duration
from memoryd_server.cli.jsonl import to_record
from memoryd_server.cli.options import Target, Vector, WithVectors, json_option, shared_options
from memoryd_server.cli.output import print_table

_COLUMNS = ("relevance", "id", "date", "source", "scope", "tags", "passage", "score", "shares")

app = typer.Typer()


@app.command()
@shared_options
def search(
    target: Target,
    selection: Filter | None,
    text: Annotated[str, typer.Argument()] = "",
    limit: Annotated[int, typer.Option(min=1, help="The most hits to print.")] = 10,
    mode: Annotated[str | None, typer.Option(help="vector, keyword or hybrid.")] = None,
    min_similarity: Annotated[float | None, typer.Option(help="The lowest cosine.")] = None,
    min_relevance: Annotated[
        float, typer.Option(help="From 0 to 1. At 0.2, an unknown subject finds nothing.")
    ] = 0,
    speaker: Annotated[str, typer.Option(help='The source that "I" means.')] = "",
    vector: Vector = None,
    with_vectors: WithVectors = False,
    time: Annotated[
        str | None, typer.Option("--time", metavar="TIME", help="When it is asked. ISO 8601.")
    ] = None,
    time_zone: Annotated[
        str | None,
        typer.Option(metavar="ZONE", help="For dates. That of --time, or else this machine's."),
    ] = None,
    recency_weight: Annotated[float, typer.Option(help="Favour new memories. Try 0.3.")] = 0,
    recency_half_life: Annotated[
        str | None, typer.Option(metavar="AGE", help="Such as 90s, 15m, 12h or 30d.")
    ] = None,
    importance_weight: Annotated[float, typer.Option(help="Favour important ones. Try 0.3.")] = 0,
    diversity: Annotated[float, typer.Option(help="Lower near-duplicates. Try 0.5.")] = 0,
    max_characters: Annotated[int | None, typer.Option(help="The most content in all.")] = None,
    neighbours: Annotated[int, typer.Option(help="Thread mates on each side of a hit.")] = 0,
    explain: Annotated[bool, typer.Option("--explain", help="Show what made each score.")] = False,
    include_hidden: Annotated[
        bool, typer.Option("--include-hidden", help="Also forgotten and superseded memories.")
    ] = False,
) -> None:
    """Find the memories that best match a text or a vector."""
    half_life = encode_duration("--recency-half-life", recency_half_life)
    hits = target.client.search(
        text,
        vector=None if vector is None else json_option("--vector", vector),
        filter=selection,
        limit=limit,
        mode=cast(Mode | None, mode),
        min_similarity=min_similarity,
        with_vectors=with_vectors,
        min_relevance=min_relevance,
        speaker=speaker,
        time=time,
        time_zone=time_zone or (None if time else datetime.now().astimezone().strftime("%z")),
        recency_weight=recency_weight,
        recency_half_life=None if half_life is None else half_life.ToTimedelta(),
        importance_weight=importance_weight,
        diversity=diversity,
        max_characters=max_characters,
        neighbours=neighbours,
        explain=explain,
        include_hidden=include_hidden,
    )
    records = map(_hit_record, hits) if target.as_json else _hit_rows(hits)
    print_table(target, records, _COLUMNS)


def _hit_record(hit: Hit) -> dict[str, Any]:
    optional = {
        "similarity": hit.similarity,
        "content_omitted": hit.content_omitted or None,
        "shares": hit.shares,
        "before": list(map(to_record, hit.before)) or None,
        "after": list(map(to_record, hit.after)) or None,
    }
    given = {name: value for name, value in optional.items() if value is not None}
    always = {"score": hit.score, "relevance": hit.relevance, "passage": hit.passage._asdict()}
    return {"memory": to_record(hit.memory), **always, **given}


def _hit_rows(hits: list[Hit]) -> Iterator[dict[str, Any]]:
    """Neighbours are the rows with no relevance."""
    for hit in hits:
        text, start, end = hit.passage
        is_cut = hit.content_omitted or end < len(hit.memory.content)
        row = _row(hit.memory, "…" * bool(start) + text.strip() + "…" * is_cut)
        row["relevance"] = f"{hit.relevance:.2f}"
        if hit.shares is not None:
            largest = sorted(hit.shares.items(), key=lambda each: (-abs(each[1]), each[0]))
            row["shares"] = [f"{name} {share:+.2f}" for name, share in largest if round(share, 2)]
            row["score"] = hit.score
        yield from (_row(each, each.content) for each in hit.before)
        yield row
        yield from (_row(each, each.content) for each in hit.after)


def _row(memory: Memory, passage: str) -> dict[str, Any]:
    record = to_record(memory)
    return record | {"date": record["create_time"][: len("YYYY-MM-DD")], "passage": passage}
