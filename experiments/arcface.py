"""Any registered network, trained by a margin softmax over the people: ArcFace, CosFace or AdaFace.

    python -m experiments.arcface                                   the demo faces, with a MobileFaceNet at 48 × 40
    python -m experiments.arcface --config.data=photos --config.crop=112,112
    python -m experiments.arcface --config.train.loss=adaface       or cosface
    python -m experiments.arcface --config.model.network=IResNet --config.model.options=depth=18
    python -m experiments.arcface --preset arcface_torch --config.data=train.rec --config.eval_data=lfw.bin

The same command resumes an interrupted run. docs/results.md has the run times and accuracies.
"""

from ml_collections import ConfigDict

from facejax.cli.experiment import main
from facejax.evaluation.scorers import Evaluator, summary
from facejax.reports.arcface import write_report
from facejax.runs.arcface import arcface_task, check_settings, crop_for
from facejax.runs.config import ALSO_TEST, CELEBA, DATA_KEYS, OPTIONS, Key, configure, crop_key, optimiser_keys, without
from facejax.runs.data import load_split, open_sources
from facejax.runs.folder import Run
from facejax.runs.other_sets import evaluate_other_sets
from facejax.training.processes import is_first_process

PRESETS: dict[str, dict[str, object]] = {
    "default": {},
    "celeba": {  # For a CPU, on which a compact network sees more faces than MobileFaceNet would.
        **CELEBA,
        "validation_share": 0.03,
        "crop": (63, 55),
        "model.network": "CompactNet",
        "model.options": "size=(63,55),grey=True,widths=(32,80,224),depths=(0,1,1),features=256,unit_length=False",
        "train.epochs": 40.0,
        "train.batch_size": 128,
        "train.classes": 2048,
        "train.optimiser": "muon",
        "train.learning_rate": 0.008,
        "train.weight_decay": 0.06,
        "train.augmentation": 0.8,
    },
    "arcface_torch": {  # InsightFace's ms1mv3_r50_onegpu.
        "validation_share": 0.002,
        "crop": (112, 112),
        "model.network": "IResNet",
        "train.epochs": 20.0,
        "train.batch_size": 128,
        "train.balanced": False,
        "train.scale": 64.0,
        "train.ramp": 0.0,
        "train.classes": 0,
        "train.optimiser": "sgd",
        "train.learning_rate": 0.02,
        "train.weight_decay": 5e-4,
        "train.augmentation": 0.0,
        "checkpoint_seconds": 600.0,
    },
}
KEYS = {
    **without(DATA_KEYS, "zoom"),
    "also_test": ALSO_TEST,
    "crop": crop_key(48, 40),
    "model.network": Key("MobileFaceNet", "MobileFaceNet, IResNet, CompactNet or a plugin's network"),
    "model.options": OPTIONS,
    "train.epochs": Key(60.0, "how often each photograph is shown on average, in at least 100 steps"),
    "train.steps": Key(0, "above 0, in place of epochs"),
    "train.batch_size": Key(32, "faces in a step", least=2),
    "train.balanced": Key(True, "draw people by the square root of their number of photographs, not by that number"),
    "train.loss": Key("arcface", "arcface, cosface, adaface or a plugin's loss"),
    "train.scale": Key(32.0, "what cosines are multiplied by; the papers take 64 for their 85,000 people", least=1),
    "train.margin": Key(0.0, "0 means the paper's: 0.5 for arcface, 0.35 for cosface and 0.4 for adaface", most=1.5),
    "train.ramp": Key(0.25, "the share of the steps over which the margin grows from 0", most=1),
    **without(optimiser_keys(learning_rate=0.005, weight_decay=0.5, augmentation=1.4), "train.lookalikes"),
    "train.augmentation": Key(1.4, "the strength of random changes of pose and light; 0 only mirrors", most=10),
}


def get_config(preset: str = "default") -> ConfigDict:
    """The settings of a preset."""
    return configure(KEYS, PRESETS[preset])


def recipe(run: Run) -> str:
    """Train the network, set its thresholds on other people, and test on yet others."""
    config = run.config
    check_settings(config)
    sources = open_sources(config)
    split = load_split(run, crop_for(run, sources[0]), sources)
    model = arcface_task(split, config).run(run.stage("embedding"), config.seed, config.checkpoint_seconds)
    if not is_first_process():
        return ""

    assessment = Evaluator(model, split, config.seed).assess({})
    assessment.results.update(evaluate_other_sets(config, assessment.model))
    write_report(run, split, assessment)
    run.finish(assessment.model, assessment.results)
    return summary(assessment.results)


if __name__ == "__main__":
    main("arcface", __doc__, KEYS, PRESETS, recipe, distributed=True)
