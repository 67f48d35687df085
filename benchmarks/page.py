"""Writes docs/benchmarks.md and its plot from the cached results."""

from pathlib import Path

import jinja2
import numpy as np
from matplotlib.figure import Figure

from benchmarks.common import RESULTS, SETS, load

DOCS = Path(__file__).parents[1] / "docs"


def _plot(points):
    figure = Figure((6.5, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, (ms, auroc) in points.items():
        axes.plot(ms, auroc, "o", color="C0" if name.startswith("edged") else "C7", markersize=9)
        axes.annotate(name, (ms, auroc), xytext=(0, -17), textcoords="offset points", ha="center")
    axes.set(xscale="log", xlim=(4, 700), ylim=(0.8, 1), xlabel="ms a frame on one core", ylabel="mean image AUROC")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.3)
    figure.savefig(DOCS / "accuracy-against-time.png", dpi=110)


def write_page():
    results = {path.stem: load(path.stem) for path in RESULTS.glob("*.json")}
    environment = jinja2.Environment(undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    environment.filters |= {
        "mean": lambda values: float(np.mean(list(values))),
        "a": "{:.3f}".format,
        "ms": lambda value: f"{value:.{0 if value >= 100 else 1 if value >= 2 else 2}f}",
        "x": "{:.1f}×".format,
        "pc": "{:.1%}".format,
        "n": "{:,.0f}".format,
    }
    try:
        page = environment.from_string(Path(__file__).with_name("page.md.jinja").read_text()).render(
            SETS=SETS, **results
        )
    except jinja2.UndefinedError as error:
        print(f"docs/benchmarks.md is left as it is: {error}")
        return
    (DOCS / "benchmarks.md").write_text(page)
    speed, ours = (
        results["speed"]["native"],
        [seed["auroc"] for seeds in results["colour"]["seeds"].values() for seed in seeds],
    )
    peers = {
        name: (min(speed["peers"][name].values()), np.mean(list(aurocs.values())))
        for name, aurocs in results["peer_accuracy"].items()
    }
    _plot({"edged fusion": (speed["fusion"], np.mean(ours)), **peers})
