"""Draw the times that ``speed.py --json`` wrote, as an SVG file."""

import argparse
import json
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

from workload import seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("times", type=Path)
    parser.add_argument("chart", type=Path)
    args = parser.parse_args()
    mpl.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "meanfold"})
    figure = Figure(figsize=(9, 2.6), layout="constrained")
    found = json.loads(args.times.read_text())
    panels = figure.subplots(1, len(found), sharey=True)
    for axes, (kind, times) in zip(panels, found.items(), strict=True):
        names = list(times)[-2::-1]  # without the floor, and ours on top
        colours = ["#1f6feb" if name.startswith("meanfold") else "#aab2bd" for name in names]
        bars = axes.barh(names, [times[name] for name in names], color=colours)
        axes.bar_label(bars, [seconds(times[name]) for name in names], padding=3)
        axes.set(title=f"{kind} keys", xticks=[], xlim=(0, 1.2 * max(times.values())))
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(args.chart, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
