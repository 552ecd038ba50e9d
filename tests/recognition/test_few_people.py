"""Few people make thresholds stricter, and fine-tuning hands back nothing worse than its start."""

from dataclasses import replace

import jax
import numpy as np
import pytest

import facejax
from facejax.data.splits import split_people
from facejax.evaluation.fine_tuning import judge_fine_tuning, summary
from facejax.models.scorers import Cosine
from facejax.recognition.calibration import calibration_from


def people_of(rng, count, each=4):
    """Embeddings of a model that tells people apart in 32 dimensions."""
    x = rng.normal(size=(count, 1, 32)) + 0.5 * rng.normal(size=(count, each, 32))
    return (x / np.linalg.norm(x, axis=2, keepdims=True)).reshape(-1, 32), np.arange(count).repeat(each)


@pytest.mark.parametrize("people", [4, 10, 30])
def test_the_rate_holds_for_other_people(rng, people):
    stored, strangers = (people_of(rng, count, each=1)[0] for count in (50, 4000))
    nearest = 1 - (strangers @ stored.T).max(1)
    named = []
    for _ in range(20):
        x, labels = people_of(rng, people)
        pairs = np.tri(len(x), k=-1, dtype=bool)
        calibration = calibration_from((1 - x @ x.T)[pairs], (labels[:, None] == labels)[pairs], people, floor=0)
        named.append(np.mean(nearest <= calibration.gallery_threshold(50)))
    assert np.mean(named) <= 0.01 and max(named) <= 0.03


def test_three_people_are_refused_with_the_number_needed(orl, run, tmp_path):
    (tmp_path / "people").mkdir()
    for name in ("s1", "s2", "s3"):
        (tmp_path / "people" / name).symlink_to(orl / name)
    _, err = run("calibrate", "people", "--model=dlib", "--template=orl", "-o", "model", status=2)
    assert "from 3 people: it takes at least 4" in err and not (tmp_path / "model").exists()


def test_few_people_never_loosen_a_models_thresholds(orl):
    model = facejax.load_model("dlib")
    files = [orl / f"s{person}" / f"{number}.pgm" for person in (1, 8, 14, 22, 34) for number in (1, 2, 3)]
    faces = facejax.face_set(files, [file.parent.name for file in files], crop=model.crop, aligned="orl")
    own = facejax.calibrate(faces, model).thresholds
    assert own.threshold <= model.threshold and own.flaws == model.thresholds.flaws
    assert all(own.gallery_threshold(n) <= model.thresholds.gallery_threshold(n) + 1e-9 for n in (1, 50, 10**5))


def test_fine_tuning_keeps_the_better_model(finished_run, orl, rng):
    good = facejax.load_model(finished_run("eigenfaces")).with_scorer(Cosine())
    faces = facejax.face_set(orl, crop=good.crop, aligned=True)
    split = split_people(faces, test_share=0.25, validation_share=0.3, seed=0)
    good = good.calibrated(split.train)

    def noisy(scale):
        return replace(
            good, variables=jax.tree.map(lambda x: x + scale * x.std() * rng.normal(size=x.shape), good.variables)
        )

    spoilt = judge_fine_tuning(good, noisy(30), split, seed=0)
    assert spoilt.model is good and "starting network is kept" in summary(spoilt.results)
    assert spoilt.results["after"]["accuracy"] < spoilt.results["before"]["accuracy"]

    unchanged = judge_fine_tuning(good, replace(good, calibration=None), split, seed=0)
    assert unchanged.results["kept"] == "after"
    assert unchanged.model.threshold == pytest.approx(good.threshold)
    assert judge_fine_tuning(noisy(30), replace(good, calibration=None), split, seed=0).model.calibration is None
