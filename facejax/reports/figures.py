"""The charts that several reports share. Each is narrow enough for a phone, and holds no name of the user's."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from facejax.recognition.roc import roc

PERCENT = FuncFormatter(lambda share, _: f"{100 * share:.4g}%")
PLAIN = FuncFormatter(lambda number, _: f"{number:g}")


def chart(xlabel: str, ylabel: str, height: float = 3.0) -> tuple[Figure, Axes]:
    """A figure with one plot, whose axes say what they are."""
    figure = Figure(figsize=(4.2, height), layout="constrained")
    plot = figure.subplots()
    plot.spines[["top", "right"]].set_visible(False)
    plot.grid(alpha=0.25)
    plot.set(xlabel=xlabel, ylabel=ylabel, axisbelow=True)
    return figure, plot


def curves(history: Sequence[Mapping[str, float]], names: Sequence[str]) -> dict[str, Figure]:
    """A chart for each of these metrics that was logged."""
    figures = {}
    for name in names:
        if points := [(entry["step"], entry[name]) for entry in history if name in entry]:
            label = name.replace("_", " ")
            figures[label], plot = chart("training step", label, 2.6)
            plot.plot(*np.transpose(points), marker="." if len(points) < 15 else "")
            if name in ("accuracy", "validation_accuracy", "active"):
                plot.yaxis.set_major_formatter(PERCENT)
    return figures


def roc_chart(distances: Mapping[str, np.ndarray], same: np.ndarray) -> Figure:
    """Each scorer's ROC curve, from the least false-accept rate that the pairs can measure."""
    figure, plot = chart("false accept rate (FAR)", "true accept rate (TAR)")
    least = 1 / (~same).sum()
    for name, values in distances.items():
        false, true, _ = roc(values, same)
        measured = false > 0
        plot.step(false[measured], true[measured], where="post", label=name.replace("_", " "))
    plot.set(xscale="log", xlim=(least, 1))
    plot.xaxis.set_major_formatter(PERCENT)
    plot.yaxis.set_major_formatter(PERCENT)
    plot.legend(loc="lower right")
    return figure


def distance_chart(distances: np.ndarray, same: np.ndarray, scorer: str, threshold: float) -> Figure:
    """The distances within and between people, with the threshold."""
    figure, plot = chart(f"distance ({scorer.replace('_', ' ')})", "pairs")
    bins = np.histogram_bin_edges(distances, 40).tolist()
    plot.hist(distances[same], bins, alpha=0.6, label="one person")
    plot.hist(distances[~same], bins, alpha=0.6, label="two people")
    plot.axvline(threshold, color="black", linestyle="--", label="threshold")
    plot.margins(y=0.2)  # Room for the legend.
    plot.legend(loc="upper center", ncols=3, columnspacing=1, handlelength=1.2, framealpha=1)
    return figure
