"""What DeepID's parts are worth: short runs of one patch network, each with one thing changed.

    python -m experiments.ablation --preset celeba --config.data=CELEBA --config.eval_data=LFW

It takes every setting of `experiments.deepid`. docs/results.md has the table.
"""

from copy import deepcopy

from experiments import deepid
from facejax.cli.experiment import main
from facejax.data.pairs import draw_pairs
from facejax.data.splits import held_out
from facejax.evaluation.protocols import score_pairs
from facejax.models.scorers import Verifier
from facejax.recognition.embedder import Embedder
from facejax.reports.comparisons import write_ablation_report
from facejax.runs.config import without
from facejax.runs.data import load_split
from facejax.runs.deepid import check_settings, train_patch_networks
from facejax.runs.folder import Run
from facejax.training.scorers import train_scorer

KEYS = without(deepid.KEYS, "also_test", "scorer", "joint_bayesian")
_SHORT = {"model.patches": (1,), "train.steps": 200, "verifier.steps": 150, "verifier.network_learning_rate": 1e-4}
PRESETS: dict[str, dict[str, object]] = {
    "default": _SHORT,
    "celeba": {
        **deepid.PRESETS["celeba"],
        **_SHORT,
        "pairs": "view1",
        "model.patch_size": (39, 31),
        "train.steps": 750,
        "train.lookalikes": 250,
    },
}
_SOFTMAX = {"train.loss": "softmax", "train.lookalikes": 0, "train.identity_weight": 0.0}
CHANGES: dict[str, dict[str, object]] = {
    "unchanged": {},
    "no skip connection": {"model.skip": False},
    "with the similarity loss": {"train.similarity_weight": 0.05},
    "softmax over the people": _SOFTMAX,
    "softmax with the similarity loss": {**_SOFTMAX, "train.similarity_weight": 0.05},
}


def recipe(run: Run) -> str:
    """Train the network once for each change, and tabulate the accuracies."""
    check_settings(run.config)
    split = load_split(run)
    kept = held_out(split.validation, 1 / 3, run.config.seed)
    fit = split.validation[~kept]
    check = split.validation[kept]
    tests = {"test": (split.test, split.pairs), "validation": (check, draw_pairs(check.people, run.config.seed))}
    models: dict[str, Embedder] = {}
    for number, (name, change) in enumerate(CHANGES.items()):
        config = deepcopy(run.config)
        config.update_from_flattened_dict(change)
        models[name] = train_patch_networks(
            split.train.photographed(2), config, config.train.steps, run.stage(str(number))
        )
    for name, rate in (("frozen", 0.0), ("fine-tuned", run.config.verifier.network_learning_rate)):
        settings = {**run.config.verifier, "network_learning_rate": rate}
        verifier = Verifier(len(run.config.model.patches))
        folder = run.stage(name)
        models[f"verifier, {name}"] = train_scorer(
            models["unchanged"], verifier, fit, **settings, folder=folder, seed=run.config.seed
        )

    rows = {
        name: {part: score_pairs(model, model.embed_crops(faces), pairs)[1] for part, (faces, pairs) in tests.items()}
        for name, model in models.items()
    }
    run.write_results({"ablations": rows})
    return write_ablation_report(run, split, models["unchanged"], rows)


if __name__ == "__main__":
    main("ablation", __doc__, KEYS, PRESETS, recipe)
