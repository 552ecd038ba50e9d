"""Store one of everything with a release, from generated pictures: python -m tests.release.store ARCHIVE.tar.xz

Run it once for each released format, in a checkout of that release into which this folder has been copied. It uses the
inner names of the release that it last recorded, 0.1.0.
"""

import json
import os
import shutil
import sys
import tarfile
import tempfile
from contextlib import chdir
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import jax
import numpy as np
from PIL import Image
from safetensors.numpy import save_file

import facejax
from facejax.data.faceset import prepare
from facejax.data.sources import open_source
from facejax.io import checkpoints
from facejax.models.joint_bayesian import fit_joint_bayesian
from facejax.models.scorers import Cosine, PairHead, Verifier
from facejax.preference.fitting import Problem
from facejax.preference.session import Session
from facejax.training import scorers
from tests.release import answers


def draw_inputs(rng):
    Path("faces").mkdir()
    for person in range(12):
        Path(f"people/p{person}").mkdir(parents=True)
        pattern = rng.uniform(50, 200, (6, 5))
        for number in range(4):
            cells = np.clip(pattern + rng.normal(0, 20, pattern.shape), 0, 255).astype(np.uint8)
            Image.fromarray(cells).resize((20, 24), Image.Resampling.BICUBIC).save(f"people/p{person}/{number}.pgm")
        shutil.copy(f"people/p{person}/0.pgm", f"faces/{'=é, ' * (person == 3)}{person:02}.pgm")
    shutil.copytree("people", "copies")
    for person in range(12):
        shutil.copy(f"copies/p{person}/0.pgm", f"copies/p{person}/0 (copy).pgm")
    tensors = {}
    for number in (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28):
        tensors[f"features.{number}.weight"] = rng.normal(0, 0.3, (3, 3, 3, 3)).astype(np.float32)
        tensors[f"features.{number}.bias"] = np.full(3, 0.1, np.float32)
    save_file(tensors, "vgg.safetensors")


def store_runs():
    """Each is stopped by Ctrl-C just after its stage's first checkpoint from step 10 on."""
    save_step, folders = checkpoints.save_step, {}
    for name, (kind, stage, settings) in answers.RUNS.items():

        def save_and_stop(folder, step, *rest, name=name, stage=stage):
            save_step(folder, step, *rest)
            if folder.name == stage and step >= 10:
                folders[name] = str(folder.parent.parent)
                raise KeyboardInterrupt

        at_once = partial(scorers.train, checkpoint_seconds=0)
        with patch.object(checkpoints, "save_step", save_and_stop), patch.object(scorers, "train", at_once):
            assert answers.experiment(kind, f"{settings} checkpoint_seconds=0") == 130
    Path("folders.json").write_text(json.dumps(folders))


def store_models():
    def trained(kind, settings, folder):
        assert answers.experiment(kind, settings, f"--workdir={folder}") == 0
        return facejax.load_model(folder)

    def scored(model, scorer, variables=None):
        row = np.zeros(model.size, np.float32)
        return model.with_scorer(scorer, variables or scorer.init(jax.random.key(0), row, row))

    def faces_for(model):
        return prepare(open_source("people").photos, model.crop, aligned=True)

    triplet = trained("triplet", answers.RUNS["triplet"][2] + " model.depths=0,1", "scratch/triplet")
    deepid = trained("deepid", answers.RUNS["deepid"][2], "scratch/deepid")
    eigenfaces = trained("eigenfaces", "data=people aligned=true crop=20,16 components=6", "runs/eigenfaces")
    faces = faces_for(deepid)
    models = {
        "triplet": triplet,
        "pair_head": scored(triplet, PairHead()),
        "deepid": deepid,
        "deepid3": trained("deepid", answers.RUNS["deepid"][2] + " model.deep=1 model.supervise=1", "scratch/deepid3"),
        "joint_bayesian": scored(deepid, *fit_joint_bayesian(deepid.embed_crops(faces), faces.labels(), 6)),
        "verifier": scored(deepid, Verifier(2, local=4, hidden=8)),
        "eigenfaces": eigenfaces,
        "eigenfaces_cosine": replace(
            eigenfaces.with_scorer(Cosine()), network=eigenfaces.network.clone(equalised=True)
        ),
    }
    for name, model in models.items():
        facejax.save_model(model.calibrated(faces_for(model)), f"models/{name}")
    for path in ("dlib.db", "triplet.db"):
        gallery = facejax.Gallery(path, answers.GALLERIES[path])
        gallery.enroll(["people/p0/0.pgm", "people/p0/1.pgm"], "Zoë O'Neil", aligned=True)
        gallery.enroll("people/p2/0.pgm", "p2", aligned=True)
        gallery.add_embeddings(["p1"], facejax.embed(["people/p1/0.pgm"], gallery.model, aligned=True))


def store_preferences(rng):
    names = sorted(path.name for path in Path("faces").iterdir())
    problem = Problem(rng.normal(size=(12, 3)), np.repeat(np.arange(12)[:, None], 2, 1), np.full(12, np.nan))
    session = Session(problem, names, Path("me.csv"), goal=66, seed=0)
    while pair := session.state()["pair"]:
        session.act(session.state()["turn"], "first" if pair[0] < pair[1] else "second")
    for method in answers.RANKERS:
        settings = f"data=faces choices=me.csv aligned=true features=pixels draws=1 curve=false cost=1 method={method}"
        assert answers.experiment("preference", f"{settings} siamese.hidden=4", f"--workdir=scratch/{method}") == 0
        shutil.copytree(f"scratch/{method}/model", f"rankers/{method}/model")


def main(archive):
    stored = Path(tempfile.gettempdir()) / "stored"
    stored.mkdir()
    with chdir(stored):
        rng = np.random.default_rng(0)
        draw_inputs(rng)
        store_runs()
        store_models()
        store_preferences(rng)
        shutil.rmtree("scratch")
        Path("runs/eigenfaces/report.html").write_text("Left out, for its size.")
    with tempfile.TemporaryDirectory() as copy, chdir(shutil.copytree(stored, copy, dirs_exist_ok=True)):
        recorded = {question: answer(name) for question, (answer, name) in answers.QUESTIONS.items()}
    (stored / "answers.json").write_text(json.dumps(recorded))
    with tarfile.open(archive, "w:xz") as packed:
        packed.add(stored, os.curdir)
    shutil.rmtree(stored)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
