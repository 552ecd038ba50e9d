"""A 128-d embedding trained with the triplet loss, and a Siamese pair head on top.

    python -m experiments.triplet                                   the demo faces
    python -m experiments.triplet --config.data=lfw                 LFW View 1
    python -m experiments.triplet --config.train.mining=hard        or all, semihard, hardest_positives, offline, random
    python -m experiments.triplet --preset finetune --config.data=photos     go on from dlib, or from --config.init=RUN
    python -m experiments.triplet --preset celeba --config.data=CELEBA     96.98% on LFW View 2; 110 minutes on one core

The same command resumes an interrupted run. docs/results.md has the other run times and accuracies.
"""

from ml_collections import ConfigDict

from facejax.cli.experiment import main
from facejax.errors import FacejaxError
from facejax.models.scorers import Cosine, PairHead
from facejax.recognition.store import load_model
from facejax.reports.triplet import write_report
from facejax.training.assessment import Bench, summary
from facejax.training.devices import leads
from facejax.training.run import CELEBA, Run, configure, data_config, load_split
from facejax.training.scorers import train_scorer
from facejax.training.triplet import check_settings, new_model, train_embedding

PRESETS: dict[str, dict[str, object]] = {
    "default": {},
    "lfw": {"data": "lfw"},
    "celeba": {
        **CELEBA,
        "validation_share": 0.03,
        "crop": (55, 47),
        "zoom": 1.25,
        "model.size": (55, 47),
        "model.widths": (24, 64, 192),
        "model.depths": (0, 0, 1),
        "model.grey": True,
        "train.steps": 28000,
        "train.people": 32,
        "train.mining": "npair",
        "train.lookalikes": 750,
        "train.warm_start": 0.0,
        "train.identity_weight": 0.2,
        "train.classes": 2048,
        "train.optimiser": "muon",
        "train.learning_rate": 0.008,
        "train.weight_decay": 0.06,
        "train.augmentation": 0.8,
    },
    "finetune": {
        "init": "dlib",
        "train.people": 8,
        "train.learning_rate": 1e-5,
        "train.weight_decay": 0.0,
        "train.warm_start": 0.0,
        "train.steps": 200,
    },
    "large": {  # For a GPU and a large set.
        "crop": (120, 96),
        "model.size": (111, 95),
        "model.widths": (64, 128, 256, 384),
        "model.depths": (1, 2, 4, 2),
        "train.people": 128,
        "train.learning_rate": 0.003,
        "train.weight_decay": 0.1,
    },
}


def get_config(preset: str = "default") -> ConfigDict:
    defaults = {
        **data_config(),
        "init": "",  # A model to go on from, in place of `crop` and `model`: dlib, or a run's folder.
        "scorer": "auto",  # Or cosine, pair_head.
        "crop": (60, 48),
        # Empty sizes go by the number of people. Grey photographs always make a grey network.
        "model": {"size": (), "widths": (), "depths": (), "features": 128, "grey": False},
        "train": {
            "steps": 0,  # 0: as many as show each photograph 60 times, and at least 300.
            "people": 16,
            "photographs": 4,
            "mining": "semihard",
            "margin": 0.2,
            "squared": True,
            "soft": False,
            "k": 10,
            "scale": 6.0,  # For npair.
            "lookalikes": 0,  # Above 0, batches hold people who look alike, found anew every this many steps.
            "offline_every": 50,
            "offline_people": 150,
            "warm_start": 0.5,  # The share of the steps that use a margin softmax instead.
            "identity_weight": 0.0,  # After that, the softmax is added to the triplet loss with this weight.
            "classes": 1024,  # The softmax covers a sample of this many people at each step. 0: all.
            "optimiser": "adamw",  # Or muon.
            "learning_rate": 0.01,
            "weight_decay": 0.7,
            "augmentation": 1.4,
        },
        "pair_head": {"steps": 300, "batch_size": 128, "learning_rate": 0.01},
    }
    return configure(defaults, PRESETS[preset])


def recipe(run: Run) -> str:
    config = run.config
    check_settings(config.train)
    if config.scorer not in ("auto", "cosine", *(["pair_head"] if config.pair_head.steps else [])):
        raise FacejaxError("scorer is auto, cosine or, if it has any steps, pair_head")
    start = load_model(config.init).with_scorer(Cosine()) if config.init else None
    split = load_split(run, start.crop if start else None, init=start and start.fingerprint)
    faces = split.train.photographed(2)
    model = start or new_model(config.model, faces, config.seed)
    steps = config.train.steps or max(300, 60 * len(faces) // (config.train.people * config.train.photographs))
    if config.train.learning_rate:  # At 0, only the pair head trains.
        model = train_embedding(model, faces, config, steps, run.stage("embedding"))
    if not leads():
        return ""

    bench, learned = Bench(model, split, config.seed), {}
    if config.pair_head.steps:
        learned["pair_head"] = train_scorer(
            model, PairHead(), bench.fit, config.pair_head, run.stage("pair_head"), config.seed, bench.fit_features
        )
    assessment = bench.assess(learned, config.scorer)
    write_report(run, bench, assessment)
    run.finish(assessment.model, assessment.results)
    return summary(assessment.results)


if __name__ == "__main__":
    main("triplet", __doc__, get_config, PRESETS, recipe, distributed=True)
