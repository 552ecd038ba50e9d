"""What facejax says about stored files. A release records these answers, and every later version must repeat them.

Paths are relative to the unpacked archive, which is the working folder.
"""

import json
import runpy
import sys
from dataclasses import asdict
from pathlib import Path
from unittest.mock import patch

import numpy as np

import facejax
from facejax.preference.choices import read_choices
from facejax.preference.features import load_features

PROBES = ["people/p0/3.pgm", "people/p1/3.pgm", "people/p11/0.pgm"]
MODELS = ["triplet", "pair_head", "deepid", "deepid3", "joint_bayesian", "verifier", "eigenfaces", "eigenfaces_cosine"]
RANKERS = ["logistic", "rbf", "siamese"]
GALLERIES = {"dlib.db": None, "triplet.db": "models/triplet", "runs/eigenfaces/gallery.db": "runs/eigenfaces"}

# Without augmentation, whose random draws are no part of a stored format.
_TRAINING = "data=people crop=40,32 train.steps=20 train.augmentation=0 train.learning_rate=0.001 train.classes=4 "
_TRIPLET = _TRAINING + "model.widths=4,4 model.size=23,19 model.features=8 train.people=2 train.photographs=2 "
_DEEPID = _TRAINING + "model.widths=4,4,4,4 model.features=8 model.patches=1,13 train.batch_size=8 verifier.steps=0 "
_LAYERS = "content_layers=relu2_1 style_layers=relu1_1,relu2_1"
RUNS = {  # The experiment, the stage that is cut short, and the settings.
    "triplet": ("triplet", "embedding", _TRIPLET + "aligned=true pair_head.steps=0 train.warm_start=0.75"),
    "offline": ("triplet", "embedding", _TRIPLET + "aligned=true pair_head.steps=0 train.mining=offline"),
    "pair_head": ("triplet", "pair_head", _TRIPLET + "aligned=true pair_head.steps=20 train.warm_start=0"),
    "thumbnails": ("triplet", "embedding", _TRIPLET + "pair_head.steps=0"),
    "copies": ("triplet", "embedding", _TRIPLET + "aligned=true pair_head.steps=0 data=copies"),
    "deepid": ("deepid", "patches", _DEEPID + "aligned=true train.similarity_weight=0.05"),
    "muon": ("deepid", "patches", _DEEPID + "aligned=true train.loss=npair train.lookalikes=50 train.optimiser=muon"),
    "style": ("style", "pixels", f"content={PROBES[0]} styles={PROBES[1]} weights=vgg.safetensors size=24 {_LAYERS}"),
}


def experiment(name, settings, *flags):
    script = Path(facejax.__file__).parent.parent / "experiments" / f"{name}.py"
    arguments = [name, *flags, *(f"--config.{setting}" for setting in settings.split())]
    with patch.object(sys, "argv", arguments):
        try:
            runpy.run_path(str(script), run_name="__main__")
        except SystemExit as end:
            return end.code


def of_model(name):
    model = facejax.load_model(name if name == "dlib" else f"models/{name}")
    verdict = facejax.verify(*PROBES[:2], model, aligned=True)
    return {
        "fingerprint": model.fingerprint,
        "embeddings": facejax.embed(PROBES, model, aligned=True).tolist(),
        "verdict": [verdict.same, verdict.distance, verdict.threshold],
        "gallery_threshold": model.thresholds.gallery_threshold(1000),
    }


def of_ranker(name):
    ranker = facejax.load_ranker(f"rankers/{name}")
    return [*ranker.scores(PROBES, aligned=True).tolist(), ranker.compare(*PROBES[:2], aligned=True)]


def of_features(name):
    """A preference model records its feature network's fingerprint."""
    return load_features(name).fingerprint


def of_gallery(path):
    gallery = facejax.Gallery(path, GALLERIES[path])
    matches = [asdict(gallery.identify(photo, aligned=True)[0]) for photo in [*PROBES, "people/p0/0.pgm"]]
    again = gallery.enroll("people/p2/0.pgm", "p2", aligned=True) if path.endswith("dlib.db") else None
    return {
        "people": gallery.people(),
        "matches": [[match["name"], match["distance"]] for match in matches],
        "already": again and again.already,
    }


def of_choices(path):
    names = sorted(photo.name for photo in Path("faces").iterdir())
    return read_choices(Path(path), names).tolist()


def of_run(name):
    """Repeat the command, which names no folder, and describe how the run ends."""
    kind, stage, settings = RUNS[name]
    assert experiment(kind, f"{settings} checkpoint_seconds=0") == 0
    folder = Path(json.loads(Path("folders.json").read_text())[name])
    results = json.loads((folder / "results.json").read_text())
    if kind == "style":
        return {"steps": results["steps"], "loss": results["loss"]}
    history = (folder / "checkpoints" / stage / "metrics.jsonl").read_text().splitlines()
    return {
        "losses": [json.loads(line)["loss"] for line in history],
        "embeddings": np.asarray(facejax.embed(PROBES, folder, aligned=True)).tolist(),
        "split": results["split"],
    }


def of_demo(_):
    """What ties a run to the demo faces. The run itself is not stored, since those are not ours to hand on."""
    assert experiment("eigenfaces", "", "--workdir=demo") == 0
    inputs = json.loads(Path("demo/inputs.json").read_text())
    return {key: inputs[key] for key in ("data", "eval_data")}


QUESTIONS = {
    f"{answer.__name__.removeprefix('of_')} {name}": (answer, name)
    for answer, names in {
        of_model: [*MODELS, "dlib"],
        of_ranker: RANKERS,
        of_features: ["pixels", "dlib-layers"],
        of_gallery: GALLERIES,
        of_choices: ["me.csv"],
        of_run: RUNS,
        of_demo: ["inputs"],
    }.items()
    for name in names
}
