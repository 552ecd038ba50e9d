"""The public calls that make a training set and a model, and train it."""

import argparse
import dataclasses
import importlib
import pstats

import flax.linen as nn
import jax
import numpy as np
import optax
import pytest

import facejax
from facejax.cli.experiment import build_parser

pytestmark = pytest.mark.compiles


class Small(nn.Module):
    activation: object = nn.relu

    @nn.compact
    def __call__(self, faces, deterministic=True):
        x = nn.Dense(32)(faces[..., 0].reshape(len(faces), -1) / 128 - 1)
        x = self.activation(nn.BatchNorm(use_running_average=deterministic, momentum=0.8)(x))
        return nn.Dense(16)(nn.Dropout(0.1, deterministic=deterministic)(x))


facejax.register_network("small")(Small)


@pytest.fixture(scope="module")
def faces(demo_faces):
    crop = facejax.crop_template("orl", (28, 23))
    return facejax.face_set(demo_faces.pixels(slice(200)), np.arange(200) // 10, crop=crop, aligned=True)


def test_arrays_in_memory_train_a_model_that_is_saved_whole(faces, tmp_path):
    training, held_out = facejax.split_by_person(faces, 0.3)
    assert not set(training.people) & set(held_out.people) and len(training) + len(held_out) == 200
    start = facejax.new_model(Small(), faces.crop)
    model = facejax.train(start, training, steps=150, sampler=facejax.PeopleSampler(8, 4))
    assert np.any(model.variables["network"]["batch_stats"]["BatchNorm_0"]["mean"])

    def closest_is_the_same_person(model):
        embeddings = model.embed_crops(training)
        distances = model.pairwise(embeddings, embeddings) + 9 * np.eye(len(training))
        return np.mean(training.people[distances.argmin(1)] == training.people)

    assert closest_is_the_same_person(start) < closest_is_the_same_person(model) > 0.95
    saved = facejax.save_model(facejax.calibrate(held_out, model), tmp_path / "model")
    loaded = facejax.load_model(tmp_path / "model")
    assert (loaded.fingerprint, loaded.threshold) == (model.fingerprint, saved.threshold)
    assert np.array_equal(loaded.embed_crops(held_out), model.embed_crops(held_out))


def test_a_step_is_the_gradient_of_the_given_loss(faces):
    class Linear(nn.Module):
        @nn.compact
        def __call__(self, faces):
            return nn.Dense(4)(faces[:, ::7, ::7, 0].reshape(len(faces), -1) / 255)

    class FirstEight(facejax.Sampler):
        def draw(self, rng, people, plan):
            return np.arange(8)

    def loss(embeddings, labels):
        return (embeddings**2).mean()

    model = facejax.new_model(Linear(), faces.crop)
    parts = {"sampler": FirstEight(), "optimizer": optax.sgd(0.1), "augmentation": facejax.Augmentation(0)}
    trained = facejax.train(model, faces, steps=1, loss=loss, **parts)
    before = model.variables["network"]
    gradient = jax.grad(lambda variables: loss(Linear().apply(variables, faces.pixels(slice(8))), None))(before)
    expected = jax.tree.map(lambda x, slope: x - 0.1 * slope, before, gradient)
    for ours, right in zip(*map(jax.tree.leaves, (trained.variables["network"], expected)), strict=True):
        np.testing.assert_allclose(ours, right, atol=1e-6)


def test_mistakes_are_named(faces):
    model = facejax.new_model(Small(), faces.crop)
    with pytest.raises(facejax.FacejaxError, match="one number"):
        facejax.train(model, faces, steps=1, loss=lambda embeddings, labels: embeddings.sum(1))
    with pytest.raises(facejax.FacejaxError, match=r"crop=model\.crop"):
        facejax.train(facejax.new_model(Small(), "head"), faces)
    with pytest.raises(facejax.FacejaxError, match="batch × features"):
        facejax.new_model(nn.Dense(3), "head")
    with pytest.raises(facejax.FacejaxError, match="200 images"):
        facejax.face_set(faces.pixels(), ["Ada"], aligned=True)
    with pytest.raises(facejax.FacejaxError, match="activation cannot be stored"):
        facejax.save_model(facejax.new_model(Small(nn.gelu), faces.crop), "unused")


def test_printing_a_model_prints_no_weights():
    assert len(repr(facejax.load_model("dlib"))) < 120


def test_a_new_field_or_another_class_name_keeps_the_fingerprint():
    @dataclasses.dataclass(frozen=True)
    class Wider(facejax.Crop):
        later: int = 0

    @facejax.register_network("renamed")
    class Before(Small):
        pass

    model = facejax.new_model(Before(), "head")

    @facejax.register_network("renamed")
    class Before(Small):
        later: int = 0

    def fingerprint(network, crop):
        return dataclasses.replace(model, network=network, crop=Wider(**vars(model.crop), later=crop)).fingerprint

    assert fingerprint(Before(), 0) == model.fingerprint
    assert model.fingerprint not in (fingerprint(Before(later=1), 0), fingerprint(Before(), 1))


def test_importing_and_using_it_changes_no_other_librarys_settings(python, orl):
    script = f"""if True:
        import gc, logging, os, signal, warnings
        import cv2, flax, jax, matplotlib, numpy, optax, orbax.checkpoint
        from PIL import Image, ImageFile

        def settings():
            return (
                dict(os.environ), dict(jax.config.values), dict(matplotlib.rcParams.find_all("^(?!backend$)")),
                Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES, cv2.getNumThreads(), numpy.geterr(),
                getattr(cv2.utils, "logging", cv2).getLogLevel(), warnings.showwarning, logging.root.level,
                gc.isenabled(), signal.getsignal(signal.SIGTERM), ".heic" in Image.registered_extensions(),
            )

        jax.devices()
        before = settings()
        import facejax
        for name in facejax.__all__:
            getattr(facejax, name)
        facejax.embed("{orl}/s1/1.pgm", "dlib", aligned=True)
        print([(old, new) for old, new in zip(before, settings()) if old != new])
    """
    assert python("-c", script).stdout == "[]\n"


def test_a_command_can_be_profiled(python, orl, tmp_path):
    photo, output = orl / "s1" / "1.pgm", tmp_path / "profile"
    python("-m", "cProfile", "-o", output, "-m", "facejax", "verify", photo, photo, "--aligned", "--model", "dlib")
    assert "embed_and_judge" in pstats.Stats(str(output)).get_stats_profile().func_profiles


@pytest.mark.parametrize("name", ["ablation", "deepid", "eigenfaces", "mining", "preference", "style", "triplet"])
def test_help_explains_every_key(name, monkeypatch):
    monkeypatch.setenv("COLUMNS", "1000")
    module = importlib.import_module(f"experiments.{name}")
    parser: argparse.ArgumentParser = build_parser(name, module.__doc__, module.KEYS, module.PRESETS, False)
    text = " ".join(parser.format_help().split())
    for dotted, key in module.KEYS.items():
        assert key.help and any(f"--config.{dotted} {value} {key.help}" in text for value in ("X", "[X]"))
