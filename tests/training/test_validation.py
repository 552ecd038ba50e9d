"""Curves of validation accuracy, and the other parts of the ArcFace experiment."""

import jax.numpy as jnp
import numpy as np
import optax
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import facejax
from facejax.data.pairs import draw_pairs
from facejax.evaluation.protocols import score_pairs
from facejax.ops.augment import mirror_half
from facejax.training.log import read_history


@pytest.mark.compiles
def test_validation_is_logged_and_changes_nothing(demo_faces, tmp_path):
    training, validation = facejax.split_by_person(demo_faces)
    start = facejax.new_model(facejax.create_network("CompactNet", widths=(8, 16), depths=(0, 0)), training.crop)
    options = {"steps": 25, "sampler": facejax.PhotoSampler(16, balanced=False), "loss": "cosface"}
    model = facejax.train(start, training, validation=validation, folder=tmp_path, **options)
    assert model.fingerprint == facejax.train(start, training, **options).fingerprint

    curve = {entry["step"]: entry["validation_accuracy"] for entry in read_history(tmp_path)}
    _, metrics = score_pairs(model, model.embed_crops(validation), draw_pairs(validation.people, 0))
    assert list(curve) == [10, 20, 25] and curve[25] == pytest.approx(metrics["accuracy"])
    facejax.train(start, training, validation=validation, folder=tmp_path, **options)  # It resumes at its end.
    events = EventAccumulator(str(tmp_path)).Reload()
    assert {event.step: event.value for event in events.Scalars("validation_accuracy")} == pytest.approx(curve)
    assert len(events.Scalars("loss")) == 3

    with pytest.raises(facejax.FacejaxError, match="s1 is both trained and validated on"):
        facejax.train(start, demo_faces, validation=demo_faces[:20])


def test_sgd_follows_pytorchs_rule_with_the_network_clipped():
    params = {"network": jnp.array([1.0, 2.0]), "centres": jnp.array([3.0])}
    gradients = {"network": jnp.array([30.0, 40.0]), "centres": jnp.array([100.0])}
    optimizer = facejax.sgd(0.1, steps=4, weight_decay=0.01)
    state = optimizer.init(params)
    weights, velocity = np.array([1.0, 2.0, 3.0]), 0
    for step in range(4):
        changes, state = optimizer.update(gradients, state, params)
        params = optax.apply_updates(params, changes)
        velocity = 0.9 * velocity + np.array([3, 4, 100]) + 0.01 * weights
        weights = weights - 0.1 * (1 - step / 4) ** 2 * velocity
    np.testing.assert_allclose(np.r_[params["network"], params["centres"]], weights, rtol=1e-5)


def test_about_half_the_faces_are_mirrored(rng):
    faces = rng.integers(256, size=(200, 4, 4, 3), dtype=np.uint8)
    changed = mirror_half(rng.integers(2**32, size=(200, 2), dtype=np.uint32), faces)
    kept, mirrored = (np.all(changed == x, (1, 2, 3)) for x in (faces, faces[:, :, ::-1]))
    assert np.all(kept ^ mirrored) and 70 < mirrored.sum() < 130


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["model.options=18"], "model.options are written like depth=18"),
        (["model.options=depth=__import__('os')"], "model.options are written like depth=18"),
        (["model.options=colour=1"], "the network MobileFaceNet"),
        (["model.network=CompactNet", "train.loss=adaface"], "unit_length=False"),
        (["also_test=absent.bin"], "absent.bin: no such folder"),
    ],
)
def test_wrong_settings_are_refused_before_training(experiment, settings, message):
    assert message in experiment("arcface", *settings, status=2)


@pytest.mark.slow
def test_nobody_in_another_set_is_trained_on(experiment, orl, tmp_path):
    pairs = [f"s1 1 {n}\ns1 {n} s2 {n}\n" for n in range(2, 8)]
    (tmp_path / "pairs.txt").write_text("".join(pairs))
    settings = ["model.network=CompactNet", "train.steps=1", f"also_test={orl}=pairs.txt", "split_seed=1"]
    err = experiment("arcface", *settings, "train.optimiser=sgd", "train.augmentation=0", "aligned=true")
    assert "train: 220 photographs of 22 people" in err
