"""Draws the pictures of the manual from the library's results. The screenshot needs `chromium`."""

import io
import os
import re
import subprocess
import tempfile
import warnings
from contextlib import chdir, redirect_stdout
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter, ScalarFormatter
from PIL import Image

import meanfold as mf
from meanfold.data.display import BLUE, GREY, ORANGE, STYLE

DOCS = Path(__file__).resolve().parent
PALE = "#e5e8ec"


def names_in(page):
    """Run the examples of a page, so that a picture shows the same data."""
    names = {}
    text = (DOCS / page).read_text(encoding="utf-8")
    with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        for code in re.findall(r"^```python\n(.*?)^```$", text, re.MULTILINE | re.DOTALL):
            exec(code, names)
    return names


def rows_seen(rows, cv):
    """For each row, the rows whose label reaches its encoding: found by setting one label to 1."""
    encoder = mf.TargetEncoder("key", cv=cv, smooth=0, unseen=0, target_type="continuous")
    return np.transpose([encoder.fit_transform(rows, y)["key"] > 0 for y in np.eye(len(rows))])


def strips(encoded, seen, names, ticks, unit):
    """One strip of squares for each line of `encoded` and `seen`, which are masks of rows."""
    figure = Figure(figsize=(7, 0.9 + 0.3 * len(names)), layout="constrained")
    axes = figure.subplots()
    for mask, colour, label in (
        (encoded, ORANGE, "being encoded"),
        (seen, BLUE, "its label is used"),
        (~encoded & ~seen, PALE, "not used"),
    ):
        if mask.any():
            lines, places = np.nonzero(mask)
            axes.scatter(places + 1, lines, s=230, marker="s", color=colour, label=label)
    axes.set(xticks=ticks, xlabel=unit, ylim=(len(names) - 0.5, -0.5))
    axes.set_yticks(range(len(names)), names)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    figure.legend(loc="outside upper center", ncols=3, markerscale=0.6)
    return figure


def idea():
    """A small table lying on its side, in which one flat is encoded from others."""
    flats = pd.DataFrame(
        {
            "city": ["Rome", "Lima", "Rome", "Lima", "Rome", "Rome", "Lima", "Rome"],
            "rent": [1400, 500, 1000, 700, 1200, 900, 600, 1100],
            "fold": [1, 1, 2, 2, 3, 3, 4, 4],
        }
    )
    cv = mf.Folds(column="fold")
    seen = rows_seen(flats.assign(key=flats["city"]), cv)[0]
    encoder = mf.TargetEncoder("city", cv=cv, smooth=0, target_type="continuous")
    encoded = encoder.fit_transform(flats, "rent")["city"]

    figure = Figure(figsize=(7, 1.35), layout="constrained")
    axes = figure.subplots()
    axes.set(xlim=(-1.5, 7.5), ylim=(3.5, -0.5))
    axes.set_axis_off()
    for line, name in enumerate(["fold", "city", "rent", "encoded"]):
        axes.text(-0.65, line, name, ha="right", va="center")
    for place, flat in enumerate(flats.itertuples()):
        fill = BLUE if seen[place] else PALE
        cells = [(flat.fold, "white"), (flat.city, fill), (flat.rent, fill)]
        cells.append((f"{encoded[place]:.0f}", ORANGE if place == 0 else PALE))
        for line, (text, colour) in enumerate(cells):
            axes.barh(line, 0.92, height=0.9, left=place - 0.46, color=colour)
            ink = "white" if colour in (BLUE, ORANGE) else "black"
            axes.text(place, line, text, ha="center", va="center", color=ink)
    rents = ", ".join(str(rent) for rent in flats["rent"][seen])
    figure.supxlabel(
        f"The first flat gets {encoded[0]:.0f}, the mean of Rome in the other folds: {rents}.",
        fontsize="medium",
    )
    return figure


def folds():
    rows = pd.DataFrame({"key": ["a"] * 20})
    seen = np.unique(rows_seen(rows, cv=5), axis=0)
    names = [f"fold {number}" for number in range(1, 6)]
    return strips(~seen, seen, names, range(1, 21), "training row")


def past():
    rows, today = pd.DataFrame({"key": "a", "day": range(1, 17)}), 12
    options = [{}, {"delay": 2}, {"delay": 2, "window": 5}]
    seen = np.array([rows_seen(rows, mf.Past("day", **given))[today] for given in options])
    encoded = np.tile(rows.index == today, (len(options), 1))
    names = ["".join(['Past("day"', *(f", {k}={v}" for k, v in o.items()), ")"]) for o in options]
    return strips(encoded, seen, names, rows["day"], "day")


def shrinkage():
    tutorial = names_in("tutorial.md")
    encoder = mf.TargetEncoder().fit(tutorial["X_train"], tutorial["y_train"])
    levels = encoder.table("flight", detail=True)
    figure = Figure(figsize=(7, 2.8), layout="constrained")
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    for axes, column, colour, title in zip(
        panels, ("rate", "flight_mean"), (ORANGE, BLUE), ("plain mean", "smoothed"), strict=True
    ):
        points = levels[["count", column]].drop_duplicates()
        axes.scatter(points["count"], points[column], s=9, color=colour, alpha=0.6, linewidths=0)
        axes.axhline(encoder.target_mean_, color=GREY, linestyle="--", linewidth=1, zorder=0)
        axes.set(title=title, xscale="log", xlabel="training rows of the flight number")
        axes.set_xticks([1, 2, 5, 10, 20, 50])
        axes.xaxis.set_major_formatter(ScalarFormatter())
    panels[0].set_ylabel("share that is late")
    panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def bins():
    return names_in("guides/scorecard.md")["encoder"].plot("debt_bin")


def audit_page():
    names_in("reference/audit.md")  # writes audit.html
    flags = "--headless --disable-gpu --no-first-run --disable-background-networking"
    flags += " --disable-component-update --hide-scrollbars --user-data-dir=profile"
    flags += " --window-size=1000,1130 --screenshot=audit.png"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += " --no-sandbox"  # Chromium does not start as root otherwise
    page = Path("audit.html").resolve().as_uri()
    subprocess.run(["chromium", *flags.split(), page], check=True, capture_output=True)
    return "audit.png"


def save_small(png, name):
    Image.open(png).convert("RGB").quantize(128).save(DOCS / "pictures" / name, optimize=True)


def main():
    mpl.rcParams.update(STYLE)
    for draw in (idea, folds, past, bins):
        path = DOCS / "pictures" / f"{draw.__name__}.svg"
        draw().savefig(path, metadata={"Date": None, "Creator": None})
    shrinkage().savefig("shrinkage.png", dpi=130)
    save_small("shrinkage.png", "shrinkage.png")
    save_small(audit_page(), "audit.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        main()
