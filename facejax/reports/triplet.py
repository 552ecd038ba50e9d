"""The triplet experiment's report."""

from typing import Any

import jax
import numpy as np
from matplotlib.figure import Figure

from facejax.data.people import People
from facejax.evaluation.scorers import Assessment, Evaluator
from facejax.losses.triplet import mine_triplets
from facejax.ops.pca import principal_components
from facejax.reports.figures import curves, panels, picture_grid
from facejax.reports.page import write_table
from facejax.reports.verification import verification_page
from facejax.runs.folder import Run
from facejax.training.loop import read_history


def write_report(run: Run, evaluator: Evaluator, assessment: Assessment) -> None:
    """Write a triplet run's `report.html`."""
    page = verification_page("Triplet embedding", evaluator.split, assessment)
    mining = run.config.train.mining
    own_loss = run.config.train.loss
    warm = run.config.train.warm_start
    if history := read_history(run.stage("embedding")):
        page.section(
            f"Training with the loss {own_loss}" if own_loss else f"Training with {mining.replace('_', ' ')} mining",
            "Active is the share of mined triplets with a positive loss. Spread is the mean squared distance "
            "in a batch: 2 for a sphere, 0 after a collapse."
            + (f" The first {warm:.0%} of steps follow a margin softmax." if warm else ""),
            curves(history, ["loss" if own_loss else "triplet_loss", "active", "spread"]),
        )
    page.section(
        "A map of the embeddings",
        "The ten most photographed test people, on their first two principal components.",
        _map(evaluator),
    )
    page.section(
        "Mined triplets",
        "Anchor, positive and negative from a training batch under the final weights, with both squared distances.",
        _triplets(evaluator, mining, run.config.seed),
    )
    page.write(run.folder / "report.html")


def write_comparison(run: Run, rows: dict[str, dict[str, Any]]) -> str:
    """Write the results and the report of `experiments.mining`, and return its table as text."""
    header = ["mining", "accuracy", "AUC", "active at the end", "steps", "seconds"]
    table = [
        [name, row["failed"]]
        if "failed" in row
        else [
            name,
            f"{row['accuracy']:.1%} ± {row['standard_error']:.1%}",
            f"{row['auc']:.3f}",
            f"{row['active']:.0%}",
            str(row["step"]),
            f"{row['seconds']:.0f}",
        ]
        for name, row in rows.items()
    ]
    run.write_results({"strategies": rows})
    return write_table(run.folder, "Mining strategies at equal compute", header, table)


def _map(evaluator: Evaluator) -> Figure:
    people = evaluator.split.test.people
    names, counts = np.unique(people, return_counts=True)
    names = names[np.argsort(-counts, kind="stable")[:10]]
    shown = np.isin(people, names)
    pca = principal_components(evaluator.test_features[shown], count=2)
    points = (evaluator.test_features[shown] - np.asarray(pca.mean)) @ np.asarray(pca.axes).T
    figure, (plot,) = panels(1, 4.5)
    for name in names:
        own = points[people[shown] == name]
        plot.scatter(own[:, 0], own[:, -1], s=18, alpha=0.7)
        plot.annotate(name, (own[:, 0].mean(), own[:, -1].mean()), fontsize=8, ha="center", parse_math=False)
    return figure


def _triplets(evaluator: Evaluator, mining: str, seed: int) -> Figure:
    train = evaluator.split.train
    faces = train[People(train.people).p_by_k(np.random.default_rng(seed), 16, 4)]
    embeddings = evaluator.model.embed_crops(faces.pixels())
    # Some strategies have no single triplet for an anchor, so the most like theirs stands for them.
    mining = {"all": "semihard", "offline": "semihard", "npair": "hard"}.get(mining, mining)
    triplets = mine_triplets(embeddings, faces.labels(), mining, key=jax.random.key(seed))
    rows = np.stack(triplets[:3], 1)[np.asarray(triplets.valid)]
    rows = rows[np.sort(np.unique(faces.people[rows[:, 0]], return_index=True)[1])][:8]
    near, far = (np.sum((embeddings[rows[:, 0]] - embeddings[rows[:, other]]) ** 2, 1) for other in (1, 2))
    captions = [f"positive {a:.2f}, negative {b:.2f}" for a, b in zip(near, far, strict=True)]
    return picture_grid([np.hstack(list(faces.pixels(row))) for row in rows], captions, 4)
