"""DeepID: 27 patch networks, then cosine, Joint Bayesian and the neural verifier on people they never saw.

    python -m experiments.deepid                                    the demo faces
    python -m experiments.deepid --config.data=lfw                  LFW View 1
    python -m experiments.deepid --config.data=photos               a folder with a subfolder for each person
    python -m experiments.deepid --preset celeba --config.data=CELEBA       97.10% on LFW View 2; an hour on one core

The same command resumes an interrupted run. docs/results.md has the other run times and accuracies.
"""

from ml_collections import ConfigDict

from facejax.cli.experiment import main
from facejax.errors import FacejaxError
from facejax.models.joint_bayesian import fit_joint_bayesian
from facejax.models.scorers import Verifier
from facejax.reports.deepid import write_report
from facejax.training.assessment import Bench, summary
from facejax.training.deepid import check_settings, patch_accuracies, train_patch_networks
from facejax.training.devices import leads
from facejax.training.run import CELEBA, Run, configure, data_config, load_split
from facejax.training.scorers import train_scorer

_SUPERVISED = {"model.features": 512, "model.supervise": True, "train.similarity_weight": 0.05}
PRESETS: dict[str, dict[str, object]] = {
    "default": {},
    "lfw": {"data": "lfw"},
    "celeba": {
        **CELEBA,
        "validation_share": 0.08,
        "crop": (100, 80),
        "model.patches": (1, 2, 3, 9, 13, 25),
        "model.patch_size": (47, 39),
        "model.widths": (16, 40, 80, 100),
        "model.grey": True,
        "train.steps": 9000,
        "train.batch_size": 128,
        "train.loss": "npair",
        "train.lookalikes": 750,
        "train.optimiser": "muon",
        "train.weight_decay": 0.07,
        "train.augmentation": 0.6,
        "verifier.steps": 600,
    },
    "deepid2": {"train.similarity_weight": 0.05},
    "deepid2plus": {**_SUPERVISED, "model.widths": (128, 128, 128, 128)},
    "deepid3": {**_SUPERVISED, "model.widths": (64, 96, 192, 256), "model.deep": True},
    "paper": {  # The 2014 network: no normalisation, and a plain softmax.
        "model.patch_size": (39, 31),
        "model.batch_norm": False,
        "train.scale": 0.0,
        "train.learning_rate": 0.001,
        "train.weight_decay": 0.05,
    },
}


def get_config(preset: str = "default") -> ConfigDict:
    defaults = {
        **data_config(),
        "scorer": "auto",  # Or cosine, joint_bayesian, verifier.
        "crop": (80, 64),  # The aligned face that the patches are cut from.
        "model": {
            "patches": tuple(range(27)),
            "patch_size": (31, 31),
            "widths": (20, 40, 60, 80),
            "features": 160,
            "grey": False,  # Grey photographs always make a grey network.
            "skip": True,
            "batch_norm": True,
            "supervise": False,  # A loss on each of the four stages.
            "deep": False,  # Stacked convolutions and inception layers.
        },
        "train": {
            "steps": 0,  # 0: as many as show each photograph 30 times, and at least 100.
            "batch_size": 64,
            "classes": 1024,  # The softmax covers a sample of this many people at each step. 0: all.
            "optimiser": "adamw",  # Or muon.
            "learning_rate": 0.01,
            "weight_decay": 0.5,
            "augmentation": 1.0,
            "loss": "softmax",  # Over all the people. Or npair, a softmax over the faces in the batch.
            "npair_scale": 6.0,
            "lookalikes": 0,  # Above 0, npair's batches hold people who look alike, found anew every this many steps.
            "scale": 24.0,  # 0: a plain softmax.
            "margin": 0.25,
            "similarity_weight": 0.0,
        },
        "joint_bayesian": {"components": 150, "shrinkage": 0.4},
        "verifier": {"steps": 150, "batch_size": 128, "learning_rate": 0.0002, "network_learning_rate": 0.0},
    }
    return configure(defaults, PRESETS[preset])


def recipe(run: Run) -> str:
    config = run.config
    if config.scorer not in ("auto", "cosine", "joint_bayesian", *(["verifier"] if config.verifier.steps else [])):
        raise FacejaxError("scorer is auto, cosine, joint_bayesian or, if it has any steps, verifier")
    check_settings(config.train)
    split = load_split(run)
    faces = split.train.photographed(2)  # A person with one photograph teaches that photograph, not the person.
    steps = config.train.steps or max(100, 30 * len(faces) // config.train.batch_size)
    model = train_patch_networks(faces, config, steps, run.stage("patches"))
    if not leads():
        return ""

    bench = Bench(model, split, config.seed)
    learned = {
        "joint_bayesian": model.with_scorer(
            *fit_joint_bayesian(bench.fit_features, bench.fit.labels(), **config.joint_bayesian)
        )
    }
    if config.verifier.steps:
        verifier = Verifier(len(config.model.patches))
        learned["verifier"] = train_scorer(
            model, verifier, bench.fit, config.verifier, run.stage("verifier"), config.seed, bench.fit_features
        )

    assessment = bench.assess(learned, config.scorer)
    assessment.results.update(patch_accuracies(bench.test_features, split.pairs, config.model.patches))
    write_report(run, split, assessment)
    run.finish(assessment.model, assessment.results)
    return summary(assessment.results)


if __name__ == "__main__":
    main("deepid", __doc__, get_config, PRESETS, recipe, distributed=True)
