"""Compare the mining strategies at equal compute: one network, one start, and the same number of faces through it.

    python -m experiments.mining --config.data=lfw

It takes every setting of `experiments.triplet`. docs/results.md has the table.
"""

import time

from ml_collections import ConfigDict

from experiments import triplet
from facejax.cli.experiment import main
from facejax.errors import TrainingError
from facejax.evaluation.protocols import score_pairs
from facejax.models.scorers import Euclidean
from facejax.reports.comparisons import write_mining_report
from facejax.runs.config import without
from facejax.runs.data import load_split
from facejax.runs.folder import Run
from facejax.runs.triplet import model_from, train_embedding
from facejax.training.log import read_history

KEYS = without(
    triplet.KEYS,
    "also_test",
    "init",
    "scorer",
    "pair_head",
    "train.loss",
    "train.mining",
    "train.soft",
    "train.normalise",
)
PRESETS = {
    name: {**triplet.PRESETS[name], "train.steps": 800, "train.warm_start": 0.0} for name in ("default", "lfw", "large")
}
_HERMANS = {"squared": False, "normalise": False}  # As Hermans et al. 2017 run batch-hard.
STRATEGIES: dict[str, dict[str, object]] = {
    "random": {"mining": "random"},
    "batch-all": {"mining": "all"},
    "batch-hard": {"mining": "hard"},
    "batch-hard, soft margin": {"mining": "hard", "soft": True},
    "semi-hard": {"mining": "semihard"},
    "hardest positives": {"mining": "hardest_positives"},
    "offline": {"mining": "offline"},
    "N-pair": {"mining": "npair"},
    "batch-hard, plain and unnormalised": {"mining": "hard", **_HERMANS},
    "batch-hard, plain and unnormalised, soft margin": {"mining": "hard", "soft": True, **_HERMANS},
}


def recipe(run: Run) -> str:
    """Train from the same start with each strategy, and tabulate the accuracies."""
    split = load_split(run)
    rows = {}
    faces = split.train.photographed(2)
    start = model_from(run.config, faces)
    for number, (name, choice) in enumerate(STRATEGIES.items()):
        config = ConfigDict(
            {
                **run.config.to_dict(),
                "init": "",
                "train": {**run.config.train, "loss": "", "soft": False, "normalise": True, **choice},
            }
        )
        settings = config.train
        folder = run.stage(f"{number}-{choice['mining']}")
        started = time.monotonic()
        steps = settings.steps
        if settings.mining == "offline":  # It pays for its mining, at a third of a training pass for each face.
            mined = min(settings.offline_people, faces.count_people()) / settings.people / settings.offline_every
            steps = round(steps / (1 + mined / 3))
        try:
            model = train_embedding(start, faces, config, steps, folder)
            model = model if settings.normalise else model.with_scorer(Euclidean())
            rows[name] = {"seconds": time.monotonic() - started, **read_history(folder)[-1]}
            rows[name] |= score_pairs(model, model.embed_crops(split.test), split.pairs)[1]
        except TrainingError as error:
            rows[name] = {"failed": str(error)}
    run.write_results({"strategies": rows})
    return write_mining_report(run, split, start, rows)


if __name__ == "__main__":
    main("mining", __doc__, KEYS, PRESETS, recipe)
