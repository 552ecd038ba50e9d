"""The part of a report that every verification experiment has."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from facejax.data.splits import Split
from facejax.evaluation.baselines import pixel_verification
from facejax.evaluation.intervals import accuracy_text, interval_text
from facejax.evaluation.scorers import Assessment
from facejax.reports.figures import distance_chart, roc_chart
from facejax.reports.opening import data_text, faces_text, open_page
from facejax.reports.page import Page
from facejax.runs.folder import Run

TERMS = {
    "Accuracy": "The share of pairs judged rightly. Each fold of the pairs uses the threshold that suits the others.",
    "95% interval": "Where the accuracy would lie on other such people. It counts people, since their pairs are alike.",
    "AUC": "Area under the ROC curve: how often a pair of one person is closer than a pair of two. Chance is 50%.",
    "EER": "Equal error rate: the share of errors at the threshold where both kinds are as common. Lower is better.",
    "TAR at FAR": "The true accept rate, of pairs of one person, when that share of pairs of two is falsely accepted.",
}
_RATES = {"auc": "AUC", "eer": "EER", "tar_at_far_1e-2": "TAR at FAR 1%", "tar_at_far_1e-3": "TAR at FAR 0.1%"}
_SCORERS = {
    "cosine": "The angle between two embeddings. It learns nothing.",
    "joint_bayesian": "A Gaussian model of how embeddings vary within and between people.",
    "verifier": "A neural network that compares two faces patch by patch.",
    "pair_head": "A learned weighting of the differences between two embeddings.",
}
VALIDATION_CURVE = "Validation accuracy is that on pairs of the validation people, by cosine."
_SHOWN_PAIRS = 6


def split_page(run: Run, title: str, lead: str, split: Split, network: str, settings: Sequence[str]) -> Page:
    """A page that says what was run, for an experiment that tests on pairs of held-out people."""
    return open_page(
        run,
        title,
        lead,
        data=data_text(run),
        split=split_text(split),
        network=network,
        baseline=baseline_text(split),
        settings=settings,
    )


def split_text(split: Split) -> str:
    """The parts of a split, with what each is for."""
    return (
        f"Training: {faces_text(split.train)}. Validation, for scorers and thresholds: "
        f"{faces_text(split.validation)}. Test: {faces_text(split.test)}, in {split.pairs.same.sum():,} pairs of one "
        f"person and {(~split.pairs.same).sum():,} of two. No person is in two parts."
    )


def baseline_text(split: Split) -> str:
    """What the test pairs give without any learning."""
    commoner = max(split.pairs.same.mean(), 1 - split.pairs.same.mean())
    pixels = pixel_verification(split.test, split.pairs)
    return (
        f"On the test pairs, comparing raw pixels scores {accuracy_text(pixels)}, and always giving the same answer "
        f"{commoner:.1%}."
    )


def add_metrics(page: Page, scorers: Mapping[str, Mapping[str, Any]]) -> None:
    """Add a table with a column for each scorer, and explain its terms."""
    columns = list(scorers.values())
    measured = {key: label for key, label in _RATES.items() if columns[0][key] is not None}
    rows = [
        ["Accuracy", *(f"{column['accuracy']:.1%}" for column in columns)],
        ["95% interval", *map(interval_text, columns)],
        *([label, *(f"{column[key]:.1%}" for column in columns)] for key, label in measured.items()),
    ]
    page.table(["", *(name.replace("_", " ") for name in scorers)], rows)
    if left_out := [label for key, label in _RATES.items() if key not in measured]:
        page.paragraph(f"There are too few pairs of two people to measure {' or '.join(left_out)}.")
    explained = {name.replace("_", " ").capitalize(): _SCORERS[name] for name in scorers if name in _SCORERS}
    page.definitions(TERMS | explained)


def verification_page(
    run: Run, title: str, split: Split, assessment: Assessment, network: str, settings: Sequence[str]
) -> Page:
    """A page with what every verification report shows, to which a method adds its own."""
    results = assessment.results
    chosen = results["scorer"]
    distances = assessment.distances[chosen]
    same = split.pairs.same
    lead = (
        f"Accuracy {accuracy_text(results)} in telling whether two photographs show one person, on "
        f"{results['pairs']:,} pairs of {results['people']:,} people never trained on."
    )
    page = split_page(run, title, lead, split, network, settings)
    page.section(
        "Results on the test pairs",
        f"The saved model uses the {chosen.replace('_', ' ')} scorer. It accepts a pair up to a distance of "
        f"{results['threshold']:.3g}, a threshold set on the validation people, and at that threshold its accuracy is "
        f"{results['accuracy_at_threshold']:.1%}.",
    )
    add_metrics(page, results["scorers"])
    if other_sets := results.get("other_sets"):
        page.section("Results on other sets", "The saved model, by the same protocol.")
        rows = ([name, f"{figures['pairs']:,}", accuracy_text(figures)] for name, figures in other_sets.items())
        page.table(["set", "pairs", "accuracy"], rows)
    page.section("ROC curve and distances", "The ROC curve gives the two rates at every threshold. Higher is better.")
    page.charts(
        {
            "ROC curve": roc_chart(assessment.distances, same),
            "Distances": distance_chart(distances, same, chosen, results["threshold"]),
        }
    )

    order = np.argsort(distances)
    hardest = {
        "The farthest pairs of one person": order[same[order]][::-1][:_SHOWN_PAIRS],
        "The closest pairs of two people": order[~same[order]][:_SHOWN_PAIRS],
    }
    for heading, shown in hardest.items():
        page.section(heading)
        images = [np.hstack(list(split.test.pixels(pair))) for pair in split.pairs.indices[shown]]
        captions = []
        for row in shown:
            is_right = (distances[row] <= results["threshold"]) == same[row]
            verdict = f"distance {distances[row]:.3g}: judged {'rightly' if is_right else 'wrongly'}"
            captions.append([*split.test.names[split.pairs.indices[row]], verdict])
        page.pictures(images, captions, 155)
    return page
