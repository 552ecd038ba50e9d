"""The preference report."""

from typing import Any

import numpy as np

from facejax.data.faceset import FaceSet
from facejax.reports.figures import panels, picture_grid
from facejax.reports.page import Page
from facejax.runs.folder import Run

_CURVES = {"curve": "choices", "chosen_pairs": "questions, chosen", "random_pairs": "questions, random"}


def write_report(run: Run, faces: FaceSet, scores: np.ndarray, results: dict[str, Any]) -> None:
    """Write a preference run's `report.html`, given each face's score."""
    page = Page("Personal preference" + (" of a simulated rater" if results["simulated"] else ""))
    over = (
        "raters, each with their own held-out faces"
        if run.config.ratings
        else "draws of held-out faces, which overlap, so the error is a lower bound"
    )
    page.section(
        f"{results['accuracy']:.1%} ± {results['standard_error']:.1%} on faces never seen",
        f"The mean over {results['draws']} {over}.",
    )
    rows = {
        "Faces never seen": (results["accuracy"], results["standard_error"]),
        "4:1 split of the pairs, so the same faces on both sides": results["pair_split"],
        "That split by each face's win rate, without any pixels": results["win_rate_baseline"],
    }
    page.table(["test", "accuracy"], ([name, f"{mean:.1%} ± {error:.1%}"] for name, (mean, error) in rows.items()))

    if shown := [key for key in _CURVES if key in results]:
        figure, (plot,) = panels(1)
        for key in shown:
            plot.errorbar(
                list(results[key]),
                *np.transpose(list(results[key].values())),
                marker="o",
                capsize=3,
                label=_CURVES[key],
            )
        plot.set(xscale="log", xlabel="number of pairs", ylabel="accuracy on faces never seen")
        plot.legend()
        page.section("Learning curve", "A question may end in a tie, which gives no choice.", figure)

    order = np.argsort(-scores)
    order = order[np.sort(np.unique(faces.people[order], return_index=True)[1])]
    count = min(8, len(order) // 2)
    ends = np.r_[order[:count], order[::-1][:count]]
    captions = [f"{faces.names[face][-18:]}\n{scores[face]:+.2f}" for face in ends]
    page.section(
        "The most and the least preferred",
        "By the saved model, which learned from all the faces.",
        picture_grid(list(faces.pixels(ends)), captions, count, 1.25 * count),
    )
    page.write(run.folder / "report.html")
