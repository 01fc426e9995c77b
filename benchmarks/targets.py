"""What memoryd aims for, and whether a run's figures meet it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from benchmarks.corpus import FILTERS, WANTED_RECALL
from benchmarks.figures import Figure, best
from benchmarks.floor import BARE_CALL
from benchmarks.soak.heavy import LOADS
from benchmarks.systems import SYSTEMS, name_of
from benchmarks.work.growth import SHAPES
from benchmarks.work.reads import CALLS
from benchmarks.work.searching import SEARCH


@dataclass(frozen=True)
class Target:
    """Holds memoryd's figure for `work` against a base, or with `most` alone against a number."""

    work: str
    # So many times as fast as the base, or at most so many times its cost.
    faster: float | None = None
    within: float | None = None
    most: float | None = None
    # The base's work and systems, where they are not the figure's own.
    base: str = ""
    rivals: Sequence[str] = ()
    systems: Sequence[str] = ("memoryd",)


@dataclass(frozen=True)
class Verdict:
    work: str
    system: str
    wanted: str
    measured: float
    met: bool
    note: str = ""


_PEERS = [name for name, entry in SYSTEMS.items() if entry.peer]
_SERVED = ("memoryd", "memoryd-calls")
_CHROMA = ("chroma",)
# What counts as no growth, given the noise: for a time at ten times the size, and for RAM.
_FLAT, _LEVEL = 1.5, 1.1

TARGETS = [
    Target("import", faster=7, rivals=_PEERS),
    Target(SEARCH, faster=3, rivals=_CHROMA, systems=_SERVED),
    Target(SEARCH, within=2.2, base=BARE_CALL, rivals=["gRPC"], systems=_SERVED),
    Target(SEARCH, faster=2, rivals=["qdrant-edge"], systems=["memoryd-engine"]),
    *(Target(f"filter keeps {each}", within=1.3, base=SEARCH, systems=_SERVED) for each in FILTERS),
    Target("hybrid search", faster=3, rivals=["lancedb"], systems=_SERVED),
    Target("write, then search", faster=4, rivals=_CHROMA, systems=_SERVED),
    Target("throughput", faster=3, rivals=_CHROMA, systems=_SERVED),
    *(Target(f"snapshot {each}", faster=1, base="import") for each in ("save", "restore")),
    Target("memoryd get", within=3, base="import grpc", rivals=["Python"]),
    Target("import, large", faster=0.7, base="import, small"),
    Target(f"{SEARCH}, large", within=4, base=f"{SEARCH}, small"),
    Target("RAM a memory", most=600),
    Target("restart after a stop", within=0.1, base="import time, large"),
    Target("restart after kill -9", within=0.1, base="import time, large"),
    Target("RAM, all of the tenants", within=_LEVEL, base="RAM, half of the tenants"),
    Target("search, cold tenant", within=10, base="search, warm tenant"),
    *(
        Target(f"{work}, {shape}", faster=2, rivals=_CHROMA)
        for shape in SHAPES
        for work in ("import", SEARCH)
    ),
    Target("replacement 5", faster=0.8, base="replacement 1"),
    *(
        Target(f"{work}, {state}", within=1.2, base=f"{work}, not {state}")
        for state in ("replaced", "drifted")
        for work in (SEARCH, "hybrid search")
    ),
    *(Target(f"{name}, large", within=_FLAT, base=f"{name}, small") for name in CALLS),
    Target("errors", most=0),
    Target("RAM, last fifth", within=_LEVEL, base="RAM, second fifth"),
    *(
        Target(f"p99 {kind} search, {load} import", within=10, base=f"{kind} search, idle")
        for load in ("vector", "text")
        for kind in ("vector", "text")
    ),
    *(
        Target(f"p99 quiet {kind}, {load}", within=10, base=f"quiet {kind}, idle")
        for load in LOADS
        for kind in ("search", "get")
    ),
    *(Target(f"longest quiet write, {load}", most=2) for load in LOADS),
]


def verdicts(figures: Sequence[Figure]) -> list[Verdict]:
    """For the targets whose figures the run has."""
    return list(dict.fromkeys(each for target in TARGETS for each in _judge(target, figures)))


def _judge(target: Target, figures: Sequence[Figure]) -> Iterator[Verdict]:
    for ours in figures:
        if ours.work != target.work or name_of(ours.system) not in target.systems:
            continue
        if target.most is not None:
            wanted = f"at most {target.most:g} {ours.unit}".strip()
            yield Verdict(ours.work, ours.system, wanted, ours.value, ours.value <= target.most)
            continue
        bases = [
            each
            for each in figures
            if each.work == (target.base or target.work)
            and (
                name_of(each.system) in target.rivals
                if target.rivals
                else each.system == ours.system
            )
        ]
        if not bases:
            continue
        base = best(bases)
        name = target.base or f"{base.system} {base.setting}".strip()
        if target.faster:
            ratio, wanted = base.cost / ours.cost, f"at least {target.faster:g}x as fast as {name}"
            met = ratio >= target.faster
        else:
            ratio, wanted = ours.cost / base.cost, f"within {target.within:g}x {name}"
            met = ratio <= target.within
        short = [each.system for each in (ours, base) if not each.accurate]
        note = f"recall under {WANTED_RECALL}: {', '.join(short)}" if short else ""
        yield Verdict(ours.work, ours.system, wanted, ratio, met and ours.accurate, note)
