"""DeepID: 27 patch networks, then cosine, Joint Bayesian and the neural verifier on people they never saw.

    python -m experiments.deepid                                    the demo faces
    python -m experiments.deepid --config.data=lfw                  LFW View 1
    python -m experiments.deepid --config.data=photos               a folder with a subfolder for each person
    python -m experiments.deepid --preset celeba_best --config.data=CELEBA     97.67% on LFW, in two hours

The same command resumes an interrupted run. docs/results.md has the other run times and accuracies.
"""

from ml_collections import ConfigDict

from facejax.cli.experiment import main
from facejax.errors import FacejaxError
from facejax.evaluation.metrics import patch_accuracies
from facejax.evaluation.scorers import Evaluator, summary
from facejax.models.joint_bayesian import fit_joint_bayesian
from facejax.models.scorers import Verifier
from facejax.ops.patches import PATCH_NAMES
from facejax.reports.deepid import write_report
from facejax.runs.config import ALSO_TEST, CELEBA, DATA_KEYS, Key, configure, crop_key, optimiser_keys
from facejax.runs.data import load_split
from facejax.runs.deepid import check_settings, train_patch_networks
from facejax.runs.folder import Run
from facejax.runs.other_sets import evaluate_other_sets
from facejax.training.processes import is_first_process
from facejax.training.scorers import train_scorer

_SUPERVISED = {"model.features": 512, "model.supervise": True, "train.similarity_weight": 0.05}
_CELEBA: dict[str, object] = {
    **CELEBA,
    "validation_share": 0.08,
    "crop": (100, 80),
    "model.patches": (1, 2, 3, 9, 13, 25),
    "model.patch_size": (47, 39),
    "model.widths": (16, 40, 80, 100),
    "model.grey": True,
    "train.optimiser": "muon",
    "train.weight_decay": 0.07,
    "train.augmentation": 0.6,
    "verifier.steps": 600,
}
PRESETS: dict[str, dict[str, object]] = {
    "default": {},
    "lfw": {"data": "lfw"},
    "celeba": {**_CELEBA, "train.steps": 9000, "train.batch_size": 128, "train.loss": "npair", "train.lookalikes": 750},
    "celeba_softmax": {  # A softmax over the people, as in the paper, and without a margin.
        **_CELEBA,
        "train.steps": 4600,
        "train.batch_size": 256,
        "train.scale": 12.0,
        "train.margin": 0.0,
        "train.classes": 2048,
        "train.learning_rate": 0.014,
        "train.centre_rate": 5.0,
    },
    "celeba_best": {  # Nine networks, each trained by both of the losses above.
        **_CELEBA,
        "model.patches": (0, 1, 2, 3, 5, 9, 13, 19, 25),
        "model.patch_size": (47, 31),
        "model.leak": 0.3,
        "train.steps": 6500,
        "train.batch_size": 256,
        "train.loss": "npair",
        "train.lookalikes": 500,
        "train.identity_weight": 0.75,
        "train.scale": 16.0,
        "train.margin": 0.1,
        "train.learning_rate": 0.014,
        "train.weight_decay": 0.08,
        "train.centre_rate": 4.0,
        "joint_bayesian.components": 200,
        "joint_bayesian.shrinkage": 0.15,
        "verifier.steps": 0,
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
KEYS = {
    **DATA_KEYS,
    "also_test": ALSO_TEST,
    "scorer": Key("auto", "the scorer to save", choices=("auto", "cosine", "joint_bayesian", "verifier")),
    "crop": crop_key(80, 64),
    "model.patches": Key(tuple(range(27)), "which of the 27 patches get a network", most=26),
    "model.patch_size": Key((31, 31), "a patch's height and width", least=31, most=1024),
    "model.widths": Key((20, 40, 60, 80), "the channels of the four stages", least=1),
    "model.features": Key(160, "the length of each patch's DeepID", least=1),
    "model.grey": Key(False, "ignore colour; grey photographs always make a grey network"),
    "model.skip": Key(True, "the dense layer also sees the third stage"),
    "model.batch_norm": Key(True, "normalise each layer; the paper does not"),
    "model.supervise": Key(False, "a loss on each of the four stages, as in DeepID2+"),
    "model.deep": Key(False, "stacked convolutions and inception layers, as in DeepID3"),
    "model.leak": Key(0.0, "the slope of the ReLUs below zero", most=1, added=True),
    "train.steps": Key(0, "0 means as many as show each photograph 30 times, and at least 100"),
    "train.batch_size": Key(64, "faces in a step", least=2),
    **optimiser_keys(learning_rate=0.01, weight_decay=0.5, augmentation=1.0),
    "train.loss": Key("softmax", "softmax, over the people; npair, over the batch's faces; or a plugin's loss"),
    "train.npair_scale": Key(6.0, "for npair: what squared distances are multiplied by"),
    "train.identity_weight": Key(0.0, "for any loss but softmax: the weight of a softmax beside it", added=True),
    "train.scale": Key(24.0, "what the softmax multiplies cosines by; 0 gives the paper's plain softmax"),
    "train.margin": Key(0.25, "what the softmax takes off the true person's cosine"),
    "train.similarity_weight": Key(0.0, "the weight of DeepID2's similarity loss"),
    "joint_bayesian.components": Key(150, "how many principal components it works on", least=1),
    "joint_bayesian.shrinkage": Key(0.4, "how far its covariances are drawn towards a sphere", most=1),
    "verifier.steps": Key(150, "steps of training for the neural verifier; 0 leaves it out"),
    "verifier.batch_size": Key(128, "pairs in a step", least=2),
    "verifier.learning_rate": Key(0.0002, "its peak learning rate"),
    "verifier.network_learning_rate": Key(0.0, "above 0, the patch networks are fine-tuned under it at this rate"),
}


def get_config(preset: str = "default") -> ConfigDict:
    """The settings of a preset."""
    return configure(KEYS, PRESETS[preset])


def recipe(run: Run) -> str:
    """Train the patch networks, fit the scorers on other people, and test on yet others."""
    config = run.config
    if config.scorer == "verifier" and not config.verifier.steps:
        raise FacejaxError("the verifier can be the scorer only if it has any steps")
    check_settings(config)
    split = load_split(run)
    faces = split.train.photographed(2)  # A person with one photograph teaches that photograph, not the person.
    steps = config.train.steps or max(100, 30 * len(faces) // config.train.batch_size)
    model = train_patch_networks(faces, config, steps, run.stage("patches"), split.validation)
    if not is_first_process():
        return ""

    evaluator = Evaluator(model, split, config.seed)
    learned = {
        "joint_bayesian": model.with_scorer(
            *fit_joint_bayesian(evaluator.fit_features, evaluator.fit.labels(), **config.joint_bayesian)
        )
    }
    if config.verifier.steps:
        verifier = Verifier(len(config.model.patches))
        learned["verifier"] = train_scorer(
            model,
            verifier,
            evaluator.fit,
            **config.verifier,
            embeddings=evaluator.fit_features,
            folder=run.stage("verifier"),
            seed=config.seed,
            checkpoint_seconds=config.checkpoint_seconds,
        )

    assessment = evaluator.assess(learned, config.scorer)
    assessment.results.update(
        patch_accuracies(evaluator.test_features, split.pairs, [PATCH_NAMES[n] for n in config.model.patches])
    )
    assessment.results.update(evaluate_other_sets(config, assessment.model))
    write_report(run, split, assessment)
    run.finish(assessment.model, assessment.results)
    return summary(assessment.results)


if __name__ == "__main__":
    main("deepid", __doc__, KEYS, PRESETS, recipe, distributed=True)
