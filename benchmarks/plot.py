"""Draws a run's JSON as bars, one panel for each kind of work. It runs on the peers' Python."""

import argparse
import json
from pathlib import Path

from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from benchmarks.figures import RATE, Figure, best
from benchmarks.systems import SYSTEMS, name_of

_PANELS = {
    "import": "Import",
    "vector search": "Vector search",
    "filter keeps 10%": "Filter keeps 10%",
    "hybrid search": "Hybrid search",
    "write, then search": "Write, then search",
    "throughput": "Throughput",
}
_NAMES = {
    "memoryd": "memoryd, client",
    "memoryd-calls": "memoryd, raw stubs",
    "memoryd-engine": "memoryd, engine",
    "chroma": "Chroma",
    "qdrant-edge": "Qdrant Edge",
    "lancedb": "LanceDB",
}
_OURS, _PEER = "#1f6fb4", "#8c8c8c"


def main() -> None:
    parser = argparse.ArgumentParser("benchmarks.plot", description=__doc__)
    parser.add_argument("json", type=Path, help="as `make bench` wrote it")
    parser.add_argument("picture", type=Path, help="the SVG or PNG file to write")
    options = parser.parse_args()
    report = json.loads(options.json.read_text())
    figures = [Figure(**each) for each in report["figures"]]
    works = [work for work in _PANELS if any(each.work == work for each in figures)]
    if not works:
        parser.error(f"{options.json} has none of the speed table's figures")

    # Text stays text, and the file changes only with the figures.
    pyplot.rcParams.update({"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "memoryd"})
    rows = (len(works) + 1) // 2
    picture = pyplot.figure(figsize=(9, 0.6 + 1.7 * rows), layout="constrained")
    for place, work in enumerate(works, 1):
        _panel(picture.add_subplot(rows, 2, place), [each for each in figures if each.work == work])
    keys = [Patch(**_style(_PEER, served)) for served in (True, False)]
    names = ["A server, with a hop over loopback", "In the caller's process, with no hop"]
    picture.legend(keys, names, loc="outside lower center", ncols=2, frameon=False)
    picture.savefig(options.picture, dpi=110, metadata={"Date": None})


def _panel(axes: Axes, figures: list[Figure]) -> None:
    """Each system at its fastest setting that has the wanted recall."""
    labels = dict.fromkeys(each.system for each in figures)
    shown = [best([each for each in figures if each.system == label]) for label in labels]
    shown.sort(key=lambda each: each.cost, reverse=True)
    is_rate = shown[0].unit == RATE
    for each in shown:
        name = name_of(each.system)
        style = _style(_PEER if SYSTEMS[name].peer else _OURS, bool(SYSTEMS[name].searcher))
        bar = axes.barh(each.system.replace(name, _NAMES[name], 1), each.value, 0.7, **style)
        text = f"{each.value:,.0f}" if is_rate else f"{each.value:.2f}"
        axes.bar_label(
            bar, [text if each.accurate else f"{text} (recall {each.recall:.3f})"], padding=3
        )
    scale = "a second (more is better)" if is_rate else "ms (less is better)"
    axes.set_title(f"{_PANELS[shown[0].work]}, {scale}", loc="left", fontsize=9, fontweight="bold")
    axes.margins(x=0.2)
    axes.xaxis.set_visible(False)
    axes.tick_params(left=False)
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def _style(colour: str, served: bool) -> dict[str, object]:
    return {"edgecolor": colour, "facecolor": colour if served else (colour, 0.2)}


if __name__ == "__main__":
    main()
