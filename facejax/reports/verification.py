"""The part of a report that every verification experiment has."""

import numpy as np

from facejax.data.splits import Split
from facejax.evaluation.scorers import Assessment
from facejax.reports.figures import picture_grid, roc_and_distances
from facejax.reports.page import Page

_COLUMNS = {"auc": "AUC", "eer": "EER", "tar_at_far_1e-2": "TAR at FAR 1%", "tar_at_far_1e-3": "TAR at FAR 0.1%"}


def verification_page(title: str, split: Split, assessment: Assessment) -> Page:
    """A page with what every verification report shows, to which a method adds its own."""
    distances = assessment.distances
    results = assessment.results
    page = Page(title)
    chosen = results["scorer"]
    page.section(
        f"{results['accuracy']:.1%} on people never trained on",
        f"{results['pairs']} pairs, each fold judged at the other folds' best threshold. The saved model uses the "
        f"{chosen.replace('_', ' ')} scorer, and scores {results['accuracy_at_threshold']:.1%} at its own threshold.",
    )
    page.table(
        ["scorer", "accuracy", *_COLUMNS.values()],
        (
            [
                name.replace("_", " "),
                f"{m['accuracy']:.2%} ± {m['standard_error']:.2%}",
                *(f"{m[key]:.3f}" for key in _COLUMNS),
            ]
            for name, m in results["scorers"].items()
        ),
    )
    page.section("Data", "No person is in two parts.")
    page.table(["part", "people", "photographs"], ([name, *part.values()] for name, part in split.summary().items()))
    page.section(
        "ROC and distances", figure=roc_and_distances(distances, split.pairs.same, chosen, results["threshold"])
    )

    order = np.argsort(distances[chosen])
    same = split.pairs.same[order]
    worst = np.r_[np.resize(order[same][::-1], 6), np.resize(order[~same], 6)]
    images = [np.hstack(list(split.test.pixels(pair))) for pair in split.pairs.indices[worst]]
    names = [
        "\n".join(name.rpartition(".")[0][-21:] or name for name in split.test.names[pair])
        for pair in split.pairs.indices[worst]
    ]
    captions = [f"{name}\n{distance:.3g}" for name, distance in zip(names, distances[chosen][worst], strict=True)]
    page.section(
        "The worst errors",
        "Above, the farthest pairs of one person. Below, the closest pairs of two people.",
        picture_grid(images, captions, 6),
    )
    return page
