"""The preference report."""

from typing import Any

import numpy as np

from facejax.data.faceset import FaceSet
from facejax.preference.features import default_features
from facejax.preference.study import Study
from facejax.preference.summary import CHANCE, verdict
from facejax.reports.figures import PERCENT, PLAIN, chart
from facejax.reports.opening import data_text, faces_text, network_text, open_page
from facejax.reports.page import Page
from facejax.runs.folder import Run

_CURVES = {"curve": "choices", "chosen_pairs": "questions, picked", "random_pairs": "questions, random"}
_TERMS = {
    "Accuracy": "The share of random pairs in which the model prefers the face that the rater did. Ties are left out.",
    "95% interval": "Where the accuracy would lie on other such faces. It counts people, since their pairs are alike.",
}
_SHOWN_FACES = 8


def write_report(run: Run, study: Study, faces: FaceSet, scores: np.ndarray, results: dict[str, Any]) -> None:
    """Write a preference run's `report.html`, given the `faces` to show and each one's score."""
    config = run.config
    settings = ["method", "cost", "test_share", *(["pairs", "prior"] if config.ratings else []), "seed"]
    page = open_page(
        run,
        "Personal preference" + (" of a simulated rater" if results["simulated"] else ""),
        ". ".join(verdict(results)),
        data=f"{data_text(run)}: {faces_text(faces)}. {_answers_text(run, results)}",
        split=_split_text(results),
        network=network_text(f"The features called {config.features or default_features(config.data)}", study.features),
        baseline=f"Tossing a coin scores {CHANCE:.0%}.",
        settings=settings,
    )
    if results["accuracy"] is not None:
        _add_results(page, results)
    _add_favourites(page, run, faces, scores, results)
    page.write(run.folder / "report.html")


def _answers_text(run: Run, results: dict[str, Any]) -> str:
    config = run.config
    if results["simulated"]:
        return "The rater is a formula, not a person: it likes a bright lower face under dark hair."
    if config.ratings:
        return f"The choices follow from the scores in {config.ratings}, from rater {config.first_rater} on."
    text = f"{config.choices} has {results['choices']:,} choices, {results['random_choices']:,} between random pairs."
    return text + (f" The model starts from the ratings in {config.prior_ratings}." if config.prior_ratings else "")


def _split_text(results: dict[str, Any]) -> str:
    text = "The saved model learned from all the faces."
    if results["accuracy"] is None:
        return text
    return (
        f"People were held out, with every choice and rating about them, and a model trained on the rest was tested "
        f"on random pairs of them. Such splits: {results['draws']:,}. {text}"
    )


def _add_results(page: Page, results: dict[str, Any]) -> None:
    page.section("Results")
    tests = {
        "Faces never seen": (results["accuracy"], results["standard_error"]),
        "New pairs of the training faces": results["pair_split"],
        "Those pairs, by how often each face had won": results["win_rate_baseline"],
    }
    page.table(["test", "accuracy"], ([name, f"{figures[0]:.1%}"] for name, figures in tests.items() if figures))
    if results["pair_split"]:
        page.paragraph(
            "Only the first row says how new faces will fare. The second is the usual 4:1 split of the pairs, and the "
            "third shows what that split gives without looking at any picture."
        )
    page.definitions(_TERMS)

    if shown := [key for key in _CURVES if key in results]:
        figure, plot = chart("pairs learned from", "accuracy on faces never seen")
        for key in shown:
            means, errors = np.transpose(list(results[key].values()))
            plot.errorbar(list(results[key]), means, errors, marker="o", capsize=3, label=_CURVES[key])
        plot.axhline(CHANCE, color="black", linestyle="--", label="chance")
        plot.set(xscale="log")
        sizes = sorted({size for key in shown for size in results[key]})
        plot.set_xticks(sizes)
        plot.minorticks_off()
        plot.xaxis.set_major_formatter(PLAIN)
        plot.yaxis.set_major_formatter(PERCENT)
        plot.legend()
        ties = " A question may end in a tie, which gives no choice." if "chosen_pairs" in shown else ""
        page.section("Learning curve", f"Bars are one standard error, about half of a 95% interval.{ties}")
        page.charts({"Learning curve": figure})


def _add_favourites(page: Page, run: Run, faces: FaceSet, scores: np.ndarray, results: dict[str, Any]) -> None:
    order = np.argsort(-scores)
    order = order[np.sort(np.unique(faces.people[order], return_index=True)[1])]
    count = min(_SHOWN_FACES, len(order) // 2)
    whose = f", which is rater {run.config.first_rater}'s" if run.config.ratings else ""
    text = f"By the saved model{whose}. A score is the log-odds of being chosen over the others: 0 is even."
    if not results["above_chance"]:
        text += " These faces were in training, and nothing shows that the model would order new ones rightly."
    page.section("The most and the least preferred", text)
    for label, rows in {"The most preferred": order[:count], "The least preferred": order[::-1][:count]}.items():
        page.paragraph(f"{label}:")
        page.pictures(faces.pixels(rows), ([faces.names[row], f"score {scores[row]:+.2f}"] for row in rows), 110)
