"""The triplet experiment's report."""

import jax
import numpy as np
from matplotlib.colors import TABLEAU_COLORS

from facejax.data.people import People
from facejax.evaluation import fine_tuning
from facejax.evaluation.scorers import Assessment, Evaluator
from facejax.losses.triplet import mine_triplets
from facejax.ops.pca import principal_components
from facejax.recognition.embedder import Embedder
from facejax.reports.figures import chart, curves
from facejax.reports.opening import network_text
from facejax.reports.page import Page
from facejax.reports.verification import VALIDATION_CURVE, verification_page
from facejax.runs.folder import Run
from facejax.training.log import read_history

MAIN_SETTINGS = (
    "train.mining",
    "train.margin",
    "train.steps",
    "train.people",
    "train.photographs",
    "train.learning_rate",
    "seed",
)


def network_of(run: Run, model: Embedder) -> str:
    """The network in a line."""
    start = run.config.get("init")
    return network_text(f"The model {start}" if start else f"A new {type(model.network).__name__}", model)


def write_report(run: Run, evaluator: Evaluator, assessment: Assessment) -> None:
    """Write a triplet run's `report.html`."""
    mining = run.config.train.mining
    own_loss = run.config.train.loss
    warm = run.config.train.warm_start
    settings = ["train.loss", *MAIN_SETTINGS[2:]] if own_loss else MAIN_SETTINGS
    network = network_of(run, evaluator.model)
    page = verification_page(run, "Triplet embedding", evaluator.split, assessment, network, settings)
    if "fine_tuning" in assessment.results:
        page.section("Before and after", f"{fine_tuning.summary(assessment.results['fine_tuning'])}.")
    if history := read_history(run.stage("embedding")):
        page.section(
            f"Training with the loss {own_loss}" if own_loss else f"Training with {mining.replace('_', ' ')} mining",
            f"{history[-1]['step']:,} steps. Active is the share of mined triplets with a positive loss. Spread is the "
            "mean squared distance in a batch: 2 for a sphere, 0 after a collapse. "
            + VALIDATION_CURVE
            + (f" The first {warm:.0%} of steps follow a margin softmax." if warm else ""),
        )
        page.charts(
            curves(history, ["loss" if own_loss else "triplet_loss", "active", "spread", "validation_accuracy"])
        )
    _add_map(page, evaluator)
    _add_triplets(page, evaluator, mining, run.config.seed)
    page.write(run.folder / "report.html")


def _add_map(page: Page, evaluator: Evaluator) -> None:
    people = evaluator.split.test.people
    names, counts = np.unique(people, return_counts=True)
    colours = dict(zip(names[np.argsort(-counts, kind="stable")], map(str, TABLEAU_COLORS.values()), strict=False))
    shown = np.isin(people, list(colours))
    pca = principal_components(evaluator.test_features[shown], count=2)
    points = (evaluator.test_features[shown] - np.asarray(pca.mean)) @ np.asarray(pca.axes).T
    figure, plot = chart("first principal component", "second principal component", 3.8)
    for name, colour in colours.items():
        own = points[people[shown] == name]
        plot.scatter(own[:, 0], own[:, -1], s=18, color=colour)
    page.section(
        "A map of the embeddings",
        f"A dot for each photograph of the {len(colours)} most photographed test people, along the two directions in "
        "which their embeddings vary most.",
    )
    page.charts({"A map of the embeddings": figure})
    page.legend(colours)


def _add_triplets(page: Page, evaluator: Evaluator, mining: str, seed: int) -> None:
    train = evaluator.split.train
    faces = train[People(train.people).p_by_k(np.random.default_rng(seed), 16, 4)]
    embeddings = evaluator.model.embed_crops(faces.pixels())
    # Some strategies have no single triplet for an anchor, so the most like theirs stands for them.
    mining = {"all": "semihard", "offline": "semihard", "npair": "hard"}.get(mining, mining)
    triplets = mine_triplets(embeddings, faces.labels(), mining, key=jax.random.key(seed))
    rows = np.stack(triplets[:3], 1)[np.asarray(triplets.valid)]
    rows = rows[np.sort(np.unique(faces.people[rows[:, 0]], return_index=True)[1])][:8]
    near, far = (np.sum((embeddings[rows[:, 0]] - embeddings[rows[:, other]]) ** 2, 1) for other in (1, 2))
    page.section(
        "Mined triplets",
        "From a training batch, under the final weights: an anchor, a positive of the same person and a negative of "
        "another, with their squared distances from the anchor.",
    )
    captions = [[f"positive {a:.2f}, negative {b:.2f}"] for a, b in zip(near, far, strict=True)]
    page.pictures([np.hstack(list(faces.pixels(row))) for row in rows], captions, 220)
