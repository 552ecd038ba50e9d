"""The Eigenfaces report."""

from typing import Any

import numpy as np

from facejax.ops.pca import Components
from facejax.recognition.embedder import Embedder
from facejax.recognition.reconstruction import reconstruct_crops
from facejax.recognition.search import nearest
from facejax.reports.figures import panels, picture_grid
from facejax.reports.page import Page
from facejax.runs.eigenfaces import Protocol
from facejax.runs.folder import Run


def write_report(
    run: Run,
    model: Embedder,
    pca: Components,
    protocol: Protocol,
    embedded: tuple[np.ndarray, np.ndarray],
    results: dict[str, Any],
) -> None:
    """`embedded` holds the gallery's embeddings and the probes'."""
    page = Page("Eigenfaces")
    shape = (model.crop.height, model.crop.width)
    gallery = protocol.gallery
    probes = protocol.probes
    page.section(
        f"{results['rank_1']:.1%} of probes are nearest to their own person",
        f"{len(probes)} probes against {len(gallery)} stored faces.",
    )
    page.table(
        ["result", "value"],
        ([key.replace("_", " "), f"{value:.4g}"] for key, value in results.items() if isinstance(value, int | float)),
    )

    page.section("The mean face", figure=picture_grid([np.reshape(pca.mean, shape)], ["mean"], 1, width=2))
    axes = np.asarray(pca.axes[:10])
    shares = pca.variances / pca.total_variance
    pictures = [(128 + 127 * axis / np.abs(axis).max()).reshape(shape) for axis in axes]
    page.section(
        "The first eigenfaces",
        "With each one's share of the energy.",
        picture_grid(pictures, [f"{share:.1%}" for share in shares[:10]], 10),
    )

    rows, _ = nearest(model, embedded[1], embedded[0])
    right = gallery.people[rows] == probes.people
    shown = np.r_[_spread(np.flatnonzero(right), 5), _spread(np.flatnonzero(~right), 5)]
    pictures = [np.hstack(pair) for pair in zip(probes.pixels(shown), gallery.pixels(rows[shown]), strict=True)]
    captions = [
        f"{probes.people[i]}\ntaken for {gallery.people[rows[i]]}" + ("" if right[i] else " (wrong)") for i in shown
    ]
    page.section(
        "Probes beside the most similar stored face",
        "Some right answers, then some wrong ones.",
        picture_grid(pictures, captions, 5),
    )

    energy = np.cumsum(shares)
    counts = np.unique(np.minimum(np.searchsorted(energy, [0, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 1]) + 1, len(energy)))
    crops = np.concatenate([gallery.pixels(slice(1)), probes.pixels(slice(-1, None))])
    stages = [reconstruct_crops(model, crops, count) for count in counts]
    pictures = [picture for row in (0, 1) for picture in (*(stage[row] for stage in stages), crops[row])]
    captions = [*(f"{energy[count - 1]:.0%} ({count})" for count in counts), "photograph"] * 2
    page.section(
        "Reconstructions",
        "A stored face and a probe, by energy (and components).",
        picture_grid(pictures, captions, len(counts) + 1),
    )

    figure, (plot,) = panels(1)
    plot.plot(
        list(map(int, results["rank_1_by_components"])), list(results["rank_1_by_components"].values()), marker="o"
    )
    plot.set(xscale="log", xlabel="components", ylabel="rank-1 accuracy")
    page.section("Accuracy against components", figure=figure)
    page.write(run.folder / "report.html")


def _spread(indices: np.ndarray, count: int) -> np.ndarray:
    return indices[:: max(1, len(indices) // count)][:count]
