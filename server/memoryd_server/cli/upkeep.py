"""The commands that record use, and keep a space tidy."""

from dataclasses import replace
from typing import Annotated, Any

import typer

from memoryd import InvalidArgumentError, Policy
from memoryd_server.cli.jsonl import to_plain
from memoryd_server.cli.options import Id, Ids, Target, json_option, shared_options
from memoryd_server.cli.output import (
    counted,
    note,
    print_json,
    print_line,
    print_records,
    print_result,
    print_table,
)

Schema = Annotated[str | None, typer.Option(metavar="JSON", help="A JSON Schema for metadata.")]
HalfLife = Annotated[
    str | None, typer.Option(metavar="DURATION", help="Unused, importance halves in this time.")
]
PruneBelow = Annotated[float | None, typer.Option(help="Erase memories of lower importance.")]
PruneAge = Annotated[
    str | None, typer.Option(metavar="DURATION", help="Prune only older ones. 30d unless set.")
]
MergeSimilarity = Annotated[float | None, typer.Option(help="Merge those so alike: 0.9 to 1.")]

app = typer.Typer()


@app.command()
@shared_options
def touch(target: Target, ids: Ids) -> None:
    """Note that memories were used, which slides their expiry and undoes their decay."""
    touched = target.client.touch(ids)
    print_result(target, {"touched_count": touched}, f"Touched {counted(touched)}.")


@app.command()
@shared_options
def feedback(
    target: Target,
    id: Id,
    success: Annotated[
        bool | None, typer.Option("--success/--failure", help="Whether the memory helped.")
    ] = None,
    score: Annotated[float | None, typer.Option(help="How much, from 0 to 1.")] = None,
    rater: Annotated[str, typer.Option(help="Who judged it. --user unless given.")] = "",
    why: Annotated[str, typer.Option("--note", help="Why.")] = "",
) -> None:
    """Note whether a memory helped, or list the feedback that it has."""
    if success is not None:
        credited = target.client.feedback(id, success, score=score, rater=rater, note=why)
        usage = credited.usage
        outcomes = counted(usage.success_count + usage.failure_count, "outcome", "outcomes")
        sentence = f"Quality {usage.quality:.2f}, from {outcomes}."
        if credited.credited_ids:
            sentence += f" Also credited {', '.join(credited.credited_ids)}."
        print_result(target, to_plain(credited), sentence)
    elif score is not None or rater or why:
        raise InvalidArgumentError("say whether it helped: --success or --failure")
    else:
        records = map(to_plain, target.client.list_feedback(id))
        print_table(target, records, ["time", "success", "score", "rater", "note"])


@app.command()
@shared_options
def policy(
    target: Target,
    metadata_schema: Schema = None,
    decay_half_life: HalfLife = None,
    prune_below: PruneBelow = None,
    prune_age: PruneAge = None,
    merge_similarity: MergeSimilarity = None,
    clear: Annotated[bool, typer.Option("--clear", help="Drop the rules not given here.")] = False,
) -> None:
    """Print the space's policy, after changing the rules that are given."""
    rules = _rules(metadata_schema, decay_half_life, prune_below, prune_age, merge_similarity)
    if rules or clear:
        target.client.set_policy(replace(Policy() if clear else target.client.policy(), **rules))
    if (record := to_plain(target.client.policy())) or target.as_json:
        print_records(target, [record])
    else:
        note("The space has no policy.")


@app.command()
@shared_options
def upkeep(
    target: Target,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Change nothing. It may try other rules or a --time.")
    ] = False,
    time: Annotated[str | None, typer.Option(help="Pretend that it is this time.")] = None,
    decay_half_life: HalfLife = None,
    prune_below: PruneBelow = None,
    prune_age: PruneAge = None,
    merge_similarity: MergeSimilarity = None,
) -> None:
    """Decay, prune and merge now, as far as the space's policy asks."""
    rules = _rules(None, decay_half_life, prune_below, prune_age, merge_similarity)
    if (rules or time is not None) and not dry_run:
        raise InvalidArgumentError("rules and --time need --dry-run; `memoryd policy` sets rules")
    trial = replace(target.client.policy(), **rules) if rules else None
    done = target.client.upkeep(dry_run=dry_run, policy=trial, time=time)
    if target.as_json:
        print_json(to_plain(done))
        return
    for id in done.pruned_ids:
        print_line(f"prune  {id}")
    for merge in done.merges:
        print_line(f"merge  {merge.merged_id} into {merge.kept_id}  ({merge.similarity:.3f})")
    sentence = (
        "Would decay {:,}, prune {:,} and merge {:,}"
        if dry_run
        else "Decayed {:,}, pruned {:,} and merged {:,}"
    )
    counts = sentence.format(done.decayed_count, len(done.pruned_ids), len(done.merges))
    print_line(f"{counts} of {counted(done.checked_count)}.")


def _rules(
    schema: str | None,
    decay_half_life: str | None,
    prune_below: float | None,
    prune_age: str | None,
    merge_similarity: float | None,
) -> dict[str, Any]:
    """The fields of a policy that were given."""
    rules = {
        "decay_half_life": decay_half_life,
        "prune_below": prune_below,
        "prune_age": prune_age,
        "merge_similarity": merge_similarity,
    }
    given: dict[str, Any] = {name: value for name, value in rules.items() if value is not None}
    if schema is not None:
        given["metadata_schema"] = json_option("--metadata-schema", schema)
    return given
