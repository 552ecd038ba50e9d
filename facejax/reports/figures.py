"""The pictures that several reports share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from facejax.recognition.roc import roc


def panels(count: int = 1, height: float = 3.2) -> tuple[Figure, Any]:
    """A figure with a row of `count` plots."""
    figure = Figure(figsize=(min(10, 5.5 * count), height), layout="constrained")
    axes = figure.subplots(1, count, squeeze=False)[0]
    for plot in axes:
        plot.spines[["top", "right"]].set_visible(False)
        plot.grid(alpha=0.25)
    return figure, axes


def picture_grid(images: Sequence[np.ndarray], captions: Sequence[str], columns: int, width: float = 10) -> Figure:
    """Images from 0 to 255, grey or RGB and all of one shape, each under its caption."""
    rows = -(-len(images) // columns)
    cell = width / columns
    caption = 0.08 + 0.15 * (1 + max(text.count("\n") for text in captions))
    tall = 0.94 * cell * images[0].shape[0] / images[0].shape[1]
    figure = Figure(figsize=(width, rows * (tall + caption)))
    for place, (image, text) in enumerate(zip(images, captions, strict=True)):
        row, column = divmod(place, columns)
        plot = figure.add_axes(
            ((column + 0.03) / columns, 1 - (row + 1) / rows, 0.94 / columns, tall / (tall + caption) / rows)
        )
        plot.imshow(np.clip(image, 0, 255).astype(np.uint8), cmap="gray", vmin=0, vmax=255)
        plot.set_title(text, fontsize=8, pad=3, parse_math=False)
        plot.set_axis_off()
    return figure


def curves(history: Sequence[Mapping[str, float]], names: Sequence[str]) -> Figure:
    """One plot for each of these metrics that was logged."""
    names = [name for name in names if name in history[0]]
    figure, axes = panels(len(names), 2.8)
    for plot, name in zip(axes, names, strict=True):
        plot.plot(
            [entry["step"] for entry in history],
            [entry[name] for entry in history],
            marker="." if len(history) < 5 else "",
        )
        plot.set(xlabel="step", title=name.replace("_", " "))
    return figure


def roc_and_distances(distances: Mapping[str, np.ndarray], same: np.ndarray, chosen: str, threshold: float) -> Figure:
    """Each scorer's ROC curve, and the chosen one's distances with its threshold."""
    figure, (left, right) = panels(2, 3.6)
    for name, values in distances.items():
        false, true, _ = roc(values, same)
        left.step(np.maximum(false, 0.5 / (~same).sum()), true, where="post", label=name.replace("_", " "))
    left.set(xscale="log", xlabel="false accept rate", ylabel="true accept rate")
    bins = np.histogram_bin_edges(distances[chosen], 40)
    right.hist(distances[chosen][same], bins, alpha=0.6, label="one person")
    right.hist(distances[chosen][~same], bins, alpha=0.6, label="two people")
    right.axvline(threshold, color="black", linestyle="--", label="threshold")
    right.set(xlabel=f"distance ({chosen.replace('_', ' ')})", ylabel="pairs")
    left.legend(loc="lower right")
    right.legend()
    return figure
