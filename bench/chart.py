"""Draws the speedups that other benchmarks have written with --json."""

import argparse
import json
import statistics
from collections import defaultdict
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

TITLES = {"stateful": "Streaming models", "other": "Other small models", "large": "Large models"}
INK, BAR = "#24292f", "#2f6fb0"


def draw(speedups: dict[str, dict[str, float]], caption: str) -> Figure:
    figure = Figure(figsize=(3.8 * len(speedups), 3.4), layout="constrained")
    for number, (kind, by_model) in enumerate(speedups.items(), 1):
        axes = figure.add_subplot(1, len(speedups), number, frame_on=False, xticks=[])
        names = sorted(by_model, key=by_model.__getitem__)
        axes.bar_label(axes.barh(names, [by_model[name] for name in names], 0.7, color=BAR), fmt="%.2fx", padding=3)
        axes.axvline(1, color=INK, linewidth=0.8, linestyle=":")
        axes.margins(x=0.2)
        axes.tick_params(left=False)
        mean = statistics.geometric_mean(by_model.values())
        axes.set_title(f"{TITLES.get(kind, kind)}: {mean:.2f}x", loc="left", weight="bold")
    figure.supxlabel(caption, size="medium")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.chart", description=__doc__)
    parser.add_argument("results", nargs="+", type=Path, metavar="FILE.json", help="of one machine")
    parser.add_argument("-o", "--output", type=Path, default=Path("docs/speed.svg"), help="default: %(default)s")
    arguments = parser.parse_args()
    reports = [json.loads(path.read_text()) for path in arguments.results]
    speedups: dict[str, dict[str, float]] = defaultdict(dict)
    for model in (model for report in reports for model in report["models"] if model["speedup"]):
        speedups[model["kind"]][model["model"]] = model["speedup"]
    caption = f"Legato's speed over the fastest peer's, which is the dotted line. Threads: {reports[0]['threads']}."
    with rc_context({"font.size": 9, "text.color": INK, "svg.fonttype": "none", "svg.hashsalt": "legato"}):
        draw(speedups, caption).savefig(arguments.output, metadata={"Date": None})


if __name__ == "__main__":
    main()
