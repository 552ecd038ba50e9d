"""The Eigenfaces report."""

from typing import Any

import numpy as np

from facejax.evaluation.baselines import pixel_rank_1
from facejax.evaluation.intervals import accuracy_text, interval_text
from facejax.ops.pca import Components
from facejax.recognition.embedder import Embedder
from facejax.recognition.reconstruction import reconstruct_crops
from facejax.reports.figures import PERCENT, PLAIN, chart
from facejax.reports.opening import data_text, faces_text, open_page
from facejax.reports.page import Page
from facejax.reports.verification import TERMS, add_metrics, baseline_text, split_text
from facejax.runs.eigenfaces import Protocol
from facejax.runs.folder import Run

_MAIN_SETTINGS = ("energy", "components", "gallery_share", "equalise", "mirror", "distance")
_TERMS = {
    "Probe": "A photograph to be identified among the stored ones.",
    "Rank-k": "The share of probes whose own person is among the k nearest people.",
    "95% interval": TERMS["95% interval"].replace("pairs", "photographs"),
    "Energy": "The share of the faces' variance that the components hold.",
}


def write_report(
    run: Run, model: Embedder, pca: Components, protocol: Protocol, nearest: np.ndarray, results: dict[str, Any]
) -> None:
    """`nearest` holds each probe's most similar face in the gallery."""
    page = _opening(run, model, protocol, results)
    page.section("Identification")
    rows = [["Rank-1", f"{results['rank_1']:.1%}"], ["Its 95% interval", interval_text(results["identification"])]]
    # Among k people or fewer, everybody is among the k nearest.
    rows += [[f"Rank-{k}", f"{results[f'rank_{k}']:.1%}"] for k in (5, 10) if k < protocol.gallery.count_people()]
    page.table(["measure", "probes"], rows)
    page.definitions(_TERMS)
    if protocol.split:
        page.section("Verification", f"On {results['pairs']:,} pairs of {results['people']:,} test people.")
        add_metrics(page, {run.config.distance: results})

    shape = (model.crop.height, model.crop.width)
    shares = pca.variances / pca.total_variance
    eigenfaces = [(128 + 127 * axis / np.abs(axis).max()).reshape(shape) for axis in np.asarray(pca.axes[:8])]
    page.section("The mean face and the first eigenfaces")
    captions = [["mean face"], *([f"{share:.1%} of the energy"] for share in shares[:8])]
    page.pictures([np.reshape(pca.mean, shape), *eigenfaces], captions, 100)
    _add_probes(page, protocol, nearest)
    _add_reconstructions(page, model, protocol, np.cumsum(shares))

    figure, plot = chart("components", "rank-1 accuracy")
    plot.plot(list(results["rank_1_by_components"]), list(results["rank_1_by_components"].values()), marker="o")
    plot.set(xscale="log")
    plot.xaxis.set_major_formatter(PLAIN)
    plot.yaxis.set_major_formatter(PERCENT)
    page.section("Accuracy against components")
    page.charts({"Accuracy against components": figure})
    page.write(run.folder / "report.html")


def _opening(run: Run, model: Embedder, protocol: Protocol, results: dict[str, Any]) -> Page:
    gallery = protocol.gallery
    probes = protocol.probes[np.isin(protocol.probes.people, gallery.people)]
    lead = f"Accuracy {accuracy_text(results['identification'])} in naming {faces_text(probes)}."
    split = f"Stored: {faces_text(gallery)}. Probes: {len(probes):,} other photographs of them."
    baseline = (
        f"Naming each probe by raw pixels scores {pixel_rank_1(gallery, probes):.1%}, and guessing "
        f"{1 / gallery.count_people():.1%}."
    )
    if protocol.split:
        lead = f"Accuracy {accuracy_text(results)} in telling whether two photographs show one person. {lead}"
        split = f"{split_text(protocol.split)} The test people are also identified. {split}"
        baseline = f"{baseline_text(protocol.split)} {baseline}"
    else:
        split += " The components come from the stored photographs alone."
    network = (
        f"None: {model.size:,} principal components of faces of {model.crop.height} × {model.crop.width} pixels, which "
        f"hold {results['energy']:.1%} of their variance."
    )
    facts = {"data": data_text(run), "split": split, "network": network, "baseline": baseline}
    return open_page(run, "Eigenfaces", lead, **facts, settings=_MAIN_SETTINGS)


def _add_probes(page: Page, protocol: Protocol, nearest: np.ndarray) -> None:
    probes = protocol.probes
    answers = protocol.gallery[nearest]
    right = answers.people == probes.people
    for heading, rows in {"Probes named rightly": right, "Probes named wrongly": ~right}.items():
        shown = np.flatnonzero(rows)[:: max(1, rows.sum() // 6)][:6]
        if len(shown):
            page.section(heading, "Each probe is on the left of the most similar stored face.")
            pictures = [np.hstack(pair) for pair in zip(probes.pixels(shown), answers.pixels(shown), strict=True)]
            page.pictures(pictures, ([probes.people[i], f"taken for {answers.people[i]}"] for i in shown), 155)


def _add_reconstructions(page: Page, model: Embedder, protocol: Protocol, energy: np.ndarray) -> None:
    counts = np.unique(np.minimum(np.searchsorted(energy, [0, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 1]) + 1, len(energy)))
    crops = np.concatenate([protocol.gallery.pixels(slice(1)), protocol.probes.pixels(slice(-1, None))])
    stages = [*(reconstruct_crops(model, crops, count) for count in counts.tolist()), crops]
    captions = [[f"components: {count}", f"energy: {energy[count - 1]:.0%}"] for count in counts]
    page.section("Reconstructions", "A stored face and then a probe, rebuilt from more and more components.")
    for row in range(len(crops)):
        page.pictures([stage[row] for stage in stages], [*captions, ["photograph"]], 100)
