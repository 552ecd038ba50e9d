"""A 128-d embedding trained with the triplet loss, and a Siamese pair head on top.

    python -m experiments.triplet                                   the demo faces
    python -m experiments.triplet --config.data=lfw                 LFW View 1
    python -m experiments.triplet --config.train.mining=hard        or all, semihard, hardest_positives, offline, random
    python -m experiments.triplet --preset finetune --config.data=photos     go on from SFace, or from --config.init=RUN
    python -m experiments.triplet --preset celeba --config.data=CELEBA     N-pair and CosFace: 96.98% on LFW, in 2 hours

The same command resumes an interrupted run. docs/results.md has the other run times and accuracies.
"""

from ml_collections import ConfigDict

from facejax.cli.experiment import main
from facejax.errors import FacejaxError
from facejax.evaluation import fine_tuning
from facejax.evaluation.scorers import Evaluator, summary
from facejax.models.scorers import PairHead
from facejax.reports.triplet import write_report
from facejax.runs.config import ALSO_TEST, CELEBA, DATA_KEYS, OPTIONS, Key, configure, crop_key, optimiser_keys
from facejax.runs.data import load_split
from facejax.runs.folder import Run
from facejax.runs.other_sets import evaluate_other_sets
from facejax.runs.triplet import STRATEGIES, check_settings, model_from, starting_model, train_embedding
from facejax.training.processes import is_first_process
from facejax.training.scorers import train_scorer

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
        "init": "sface",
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
KEYS = {
    **DATA_KEYS,
    "also_test": ALSO_TEST,
    "init": Key("", "a model to go on from, in place of crop and model: sface, dlib, an .onnx file, or a run's folder"),
    "scorer": Key("auto", "the scorer to save", choices=("auto", "cosine", "pair_head")),
    "crop": crop_key(60, 48),
    "model.network": Key(
        "", "MobileFaceNet, IResNet or a plugin's network, in place of the other model keys", added=True
    ),
    "model.options": OPTIONS,
    "model.size": Key((), "the height and width that the network sees; empty goes by the number of people", 1, 1024),
    "model.widths": Key((), "the channels of each stage; empty goes by the number of people", least=1),
    "model.depths": Key((), "residual blocks after each stage; empty means none", most=100),
    "model.features": Key(128, "the length of an embedding", least=1),
    "model.grey": Key(False, "ignore colour; grey photographs always make a grey network"),
    "train.steps": Key(0, "0 means as many as show each photograph 60 times, and at least 300"),
    "train.people": Key(16, "P, the people in a batch", least=2),
    "train.photographs": Key(4, "K, the photographs of each", least=2),
    "train.loss": Key("", "a registered loss, such as a plugin's, in place of the triplet loss", added=True),
    "train.mining": Key("semihard", "which triplets count", choices=STRATEGIES),
    "train.margin": Key(0.2, "by how much a negative should be farther than the positive"),
    "train.squared": Key(True, "use squared distances, as FaceNet does; Hermans et al. use plain ones"),
    "train.normalise": Key(True, "scale embeddings to length 1, as FaceNet does; Hermans et al. do not", added=True),
    "train.soft": Key(False, "use the soft margin, log(1 + exp(positive − negative))"),
    "train.k": Key(10, "for hardest_positives: how many pairs", least=1),
    "train.scale": Key(6.0, "for npair: what squared distances are multiplied by"),
    "train.offline_every": Key(50, "for offline: the steps between minings", least=1),
    "train.offline_people": Key(150, "for offline: the people to mine among", least=2),
    "train.warm_start": Key(0.5, "the share of the steps that use a margin softmax instead", most=0.999),
    "train.identity_weight": Key(0.0, "after that, the softmax is added to the triplet loss with this weight"),
    **optimiser_keys(learning_rate=0.01, weight_decay=0.7, augmentation=1.4),
    "pair_head.steps": Key(300, "steps of training for the Siamese head; 0 leaves it out"),
    "pair_head.batch_size": Key(128, "pairs in a step", least=2),
    "pair_head.learning_rate": Key(0.01, "its peak learning rate"),
}


def get_config(preset: str = "default") -> ConfigDict:
    """The settings of a preset."""
    return configure(KEYS, PRESETS[preset])


def recipe(run: Run) -> str:
    """Train the embedding, fit the pair head on other people, and test on yet others."""
    config = run.config
    check_settings(config)
    if config.scorer == "pair_head" and not config.pair_head.steps:
        raise FacejaxError("the pair head can be the scorer only if it has any steps")
    start = starting_model(config.init) if config.init else None
    split = load_split(run, start.crop if start else None, init=start and start.fingerprint)
    faces = split.train.photographed(2)
    model = start or model_from(config, faces)
    steps = config.train.steps or max(300, 60 * len(faces) // (config.train.people * config.train.photographs))
    if config.train.learning_rate:  # At 0, only the pair head trains.
        model = train_embedding(model, faces, config, steps, run.stage("embedding"), split.validation)
    if not is_first_process():
        return ""

    tuning = None
    if start and model is not start:
        tuning = fine_tuning.judge_fine_tuning(start, model, split, config.seed)
        model = tuning.model
    evaluator = Evaluator(model, split, config.seed)
    learned = {}
    if config.pair_head.steps:
        learned["pair_head"] = train_scorer(
            model,
            PairHead(),
            evaluator.fit,
            **config.pair_head,
            embeddings=evaluator.fit_features,
            folder=run.stage("pair_head"),
            seed=config.seed,
            checkpoint_seconds=config.checkpoint_seconds,
        )
    assessment = evaluator.assess(learned, config.scorer)
    assessment.results.update(evaluate_other_sets(config, assessment.model))
    if tuning:
        assessment.results["fine_tuning"] = tuning.results
    write_report(run, evaluator, assessment)
    run.finish(assessment.model, assessment.results)
    return summary(assessment.results) + (f"\n{fine_tuning.summary(tuning.results)}" if tuning else "")


if __name__ == "__main__":
    main("triplet", __doc__, KEYS, PRESETS, recipe, distributed=True)
