"""One suite for every kind of model."""

import json

import jax
import numpy as np
import onnxruntime
import pytest

import facejax
from facejax.data.pairs import draw_pairs
from facejax.evaluation.protocols import score_pairs
from facejax.models.joint_bayesian import fit_joint_bayesian
from facejax.models.scorers import Cosine, Euclidean, PairHead, Verifier
from facejax.training.scorers import train_scorer


@pytest.fixture(
    scope="module",
    params=["eigenfaces", "deepid", "triplet", "dlib", "sface", "joint_bayesian", "verifier", "pair_head"],
)
def model(request, finished_run, demo_faces, tmp_path_factory):
    if request.param == "sface":
        request.getfixturevalue("real")
    if request.param in ("dlib", "sface"):
        return facejax.load_model(request.param)
    if request.param in ("eigenfaces", "deepid", "triplet"):
        return facejax.load_model(finished_run(request.param))
    base, faces = facejax.load_model(finished_run("deepid")), demo_faces[200:]
    if request.param == "joint_bayesian":
        scored = base.with_scorer(*fit_joint_bayesian(base.embed_crops(faces), faces.labels(), 30))
    else:
        scorer = Verifier(2, hidden=64) if request.param == "verifier" else PairHead()
        scored = train_scorer(base, scorer, faces, steps=60, batch_size=64, learning_rate=0.003)
    return facejax.save_model(scored.calibrated(demo_faces[:200]), tmp_path_factory.mktemp("model"))


def test_saving_and_loading_change_nothing(model, orl, tmp_path):
    facejax.save_model(model, tmp_path / "copy")
    copy = facejax.load_model(tmp_path / "copy")
    assert (copy.fingerprint, copy.calibration) == (model.fingerprint, model.calibration)
    assert np.array_equal(*(facejax.embed(orl / "s1", one, aligned=True) for one in (model, copy)))
    assert json.loads((tmp_path / "copy" / "facejax.json").read_text())["format"] == 1
    with pytest.raises(facejax.FacejaxError, match="already exists"):
        facejax.save_model(model, tmp_path / "copy")


def test_a_face_embeds_alike_in_any_batch_and_any_form(model, orl):
    path, together = orl / "s1" / "3.pgm", facejax.embed(orl / "s1", model, aligned=True)[2]
    for image in (path, str(path), path.read_bytes(), facejax.read_image(path) / 255):
        np.testing.assert_allclose(
            facejax.embed(image, model, aligned=True), together, atol=1e-4 * np.abs(together).max()
        )


def test_crops_from_0_to_1_embed_as_those_to_255(model, rng):
    crops = rng.integers(256, size=(2, model.crop.height, model.crop.width, 3), dtype=np.uint8)
    expected = model.embed_crops(crops)
    for embeddings in (model.embed_crops(crops / 255), model.apply(model.variables, crops / 255)):
        np.testing.assert_allclose(embeddings, expected, atol=1e-4 * np.abs(expected).max())
    with pytest.raises(facejax.FacejaxError, match="expected 0 to 1 or 0 to 255"):
        model.embed_crops(crops / 127.5 - 1)


def test_apply_is_pure(model, rng):
    faces = rng.uniform(0, 255, (2, model.crop.height, model.crop.width, 3)).astype(np.float32)
    gradient = jax.jit(jax.grad(lambda faces: model.apply(model.variables, faces)[0, 0]))(faces)
    assert np.isfinite(gradient).all() and np.any(gradient[0]) and not np.any(gradient[1])


def framing(model):
    """SFace is particular about its crop, so it finds these faces itself."""
    return model.name != "sface"


def test_verifying(model, orl):
    assert facejax.verify(orl / "s5" / "1.pgm", orl / "s5" / "5.pgm", model, aligned=framing(model))
    assert not facejax.verify(orl / "s5" / "1.pgm", orl / "s14" / "1.pgm", model, aligned=framing(model))
    embeddings = facejax.embed([orl / f"s{person}" for person in range(1, 7)], model, aligned=True)
    assert score_pairs(model, embeddings, draw_pairs(np.arange(60) // 10, 0))[1]["auc"] > 0.85


def test_enrolling(model, orl, tmp_path):
    for person in ("s5", "s6"):
        facejax.Gallery(tmp_path / "g.db", model).enroll(orl / person / "1.pgm", person, aligned=framing(model))
    gallery = facejax.Gallery(tmp_path / "g.db")  # It knows its model.
    rate = 0.01 if model.name in ("dlib", "sface") else 0.2  # The small ones are too weak to name anybody at 1%.
    matches = [
        gallery.identify(orl / photo, aligned=framing(model), false_accept_rate=rate)[0]
        for photo in ("s5/5.pgm", "s6/1.pgm", "s14/1.pgm")
    ]
    assert [match.name for match in matches] == ["s5", "s6", None]


def test_its_export_gives_the_same_embeddings_in_onnxruntime_and_here(model, orl, tmp_path, capsys):
    facejax.export_model(model, tmp_path / "m.onnx")
    learned = type(model.scorer) not in (Cosine, Euclidean)
    assert (type(model.scorer).__name__ in capsys.readouterr().err) == learned
    crops = np.array(
        [photo.crops[0] for photo in facejax.align_photos(orl.glob("s1/[123].pgm"), model.crop, aligned=True)]
    )
    expected = (model.with_scorer(Cosine()) if learned else model).embed_crops(crops)
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    back = facejax.load_model(tmp_path / "m.onnx")
    for found in (session.run(None, {"faces": np.float32(crops.transpose(0, 3, 1, 2))})[0], back.embed_crops(crops)):
        np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())
    assert back.crop == model.crop
    assert (back.scorer, back.calibration) == ((Cosine(), None) if learned else (model.scorer, model.calibration))
