"""Fitting 5,000 pairs of 4,096-d features, beside scikit-learn: among 185 faces, as in the study, and 1,000.

We first project the faces onto the space that they span, and solve there. scikit-learn runs with that step and without.
"""

from functools import partial

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from benchmarks.timing import compare
from facejax.ops.pca import principal_components
from facejax.preference.choices import wins_from_scores
from facejax.preference.faces import some_pairs
from facejax.preference.solvers import linear_svm, logistic

COST = 1.0


def span_of(features):
    """By the Gram matrix, as we find it. scikit-learn's own PCA takes longer."""
    centred = features - features.mean(0)
    values, vectors = np.linalg.eigh(centred @ centred.T)
    return (vectors[:, 1:] / np.sqrt(values[1:])).T @ centred


def fit(count):
    rng = np.random.default_rng(0)
    features = (rng.normal(size=(count, 64)) * np.geomspace(1, 0.1, 64)) @ rng.normal(size=(64, 4096)) + 2 * rng.normal(
        size=(count, 4096)
    )
    features = (features / np.sqrt(features.var(0).sum())).astype(np.float32)
    wins = wins_from_scores(features @ rng.normal(size=4096), some_pairs(rng, np.arange(count), 5000))
    wins = np.where(rng.random((5000, 1)) < 0.15, wins[:, ::-1], wins)
    signs = rng.choice(np.float32([-1, 1]), 5000)
    x = (features[wins[:, 0]] - features[wins[:, 1]]) * signs[:, None]

    def ours(solver):
        axes = np.asarray(principal_components(features).axes)
        coordinates = features @ axes.T
        return (
            np.asarray(solver(coordinates[wins[:, 0]] - coordinates[wins[:, 1]], np.full(5000, COST), np.zeros(5000)))
            @ axes
        )

    def theirs(estimator):
        axes = span_of(features)
        coordinates = features @ axes.T
        return estimator.fit((coordinates[wins[:, 0]] - coordinates[wins[:, 1]]) * signs[:, None], signs).coef_ @ axes

    peers = {
        "logistic": (logistic, LogisticRegression(alpha=1 / COST, fit_intercept=False)),
        "SVM": (linear_svm, LinearSVC(C=COST, loss="hinge", fit_intercept=False, max_iter=10**5)),
    }
    for name, (solver, peer) in peers.items():
        ways = {"scikit-learn": partial(peer.fit, x, signs), "scikit-learn, projected": partial(theirs, peer)}
        compare(f"Preference, {name}, {count:,} faces", partial(ours, solver), ways, rounds=3)
        # scikit-learn is timed at its default tolerance, which stops early; agreement is with its converged answer.
        converged = clone(peer).set_params(tol=1e-6, max_iter=10**5).fit(x.astype(float), signs).coef_[0]
        assert np.linalg.norm(ours(solver) - converged) < 0.02 * np.linalg.norm(converged)


if __name__ == "__main__":
    for count in (185, 1000):
        fit(count)
