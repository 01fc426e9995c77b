"""The command that searches."""

from collections.abc import Iterator
from typing import Annotated, Any, cast

import typer

from memoryd import Filter, Hit
from memoryd.searches import Mode
from memoryd.times import encode_duration
from memoryd_server.cli.jsonl import to_record
from memoryd_server.cli.options import Target, Vector, WithVectors, json_option, shared_options
from memoryd_server.cli.output import print_table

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
    vector: Vector = None,
    with_vectors: WithVectors = False,
    time: Annotated[
        str | None, typer.Option("--time", metavar="TIME", help="When it is asked. ISO 8601.")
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
        time=time,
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
    print_table(target, records, ["score", "id", "scope", "tags", "content", "shares"])


def _hit_record(hit: Hit) -> dict[str, Any]:
    optional = {
        "similarity": hit.similarity,
        "shares": hit.shares,
        "before": list(map(to_record, hit.before)) or None,
        "after": list(map(to_record, hit.after)) or None,
    }
    given = {name: value for name, value in optional.items() if value is not None}
    return {"memory": to_record(hit.memory), "score": hit.score, **given}


def _hit_rows(hits: list[Hit]) -> Iterator[dict[str, Any]]:
    """Neighbours are the rows with no score."""
    for hit in hits:
        row = {"score": hit.score, **to_record(hit.memory)}
        if hit.shares:
            largest = sorted(hit.shares.items(), key=lambda each: (-abs(each[1]), each[0]))
            row["shares"] = [f"{name} {share:+.2f}" for name, share in largest if round(share, 2)]
        yield from (*map(to_record, hit.before), row, *map(to_record, hit.after))
