"""What training on thousands of people adds: the sampled softmax, look-alike batches and Muon."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st

import facejax
from experiments.deepid import get_config
from facejax.data.people import People, sample_classes
from facejax.runs.config import optimiser_from
from facejax.training import samplers
from facejax.training.loop import train
from facejax.training.optimisers import muon
from facejax.training.update import Task

pytestmark = pytest.mark.compiles


@given(st.lists(st.integers(0, 99), min_size=1, max_size=16), st.integers(0, 120))
def test_sampled_classes_hold_the_batchs_own_and_none_twice(labels, limit):
    batch = sample_classes(np.random.default_rng(0), np.array(labels), 100, limit)
    rows = batch.get("rows", np.arange(100)).ravel()
    assert rows[batch["labels"]].tolist() == labels
    assert len(set(rows)) == len(rows)
    assert not limit or len(rows) <= max(limit, 2 * len(labels))


def test_only_the_named_rows_train_and_as_they_would_alone(tmp_path):
    def objective(params, extras, batch, step, axis_name):
        return jnp.sum((params["centres"] - jnp.array([[1.0], [-2.0]])) ** 2), (extras, {})

    start = np.arange(20, dtype=np.float32).reshape(2, 5, 2)
    task = Task(objective, optax.adamw(0.1, weight_decay=0.5), lambda rng, plan: {"x": np.zeros(1)}, steps=5)
    alone = train(task, {"centres": start[:, [3, 1]]}, {}, tmp_path / "a", 0).params["centres"]
    task = replace(task, batch=lambda rng, plan: {"rows": np.array([[3, 1]])}, sparse=("centres",))
    whole = np.asarray(train(task, {"centres": start}, {}, tmp_path / "b", 0).params["centres"])
    np.testing.assert_allclose(whole[:, [3, 1]], alone, rtol=1e-6)
    np.testing.assert_array_equal(whole[:, [0, 2, 4]], start[:, [0, 2, 4]])


def test_muon_steps_each_kernel_along_its_own_singular_vectors(rng):
    gradients = {"conv": jnp.array(rng.normal(size=(2, 6, 3, 3, 4)) * [1, 2, 4, 8]), "bias": jnp.array([3.0, -0.1])}
    optimiser, tree = muon(1.0, steps=1), {"network": gradients}
    changes = optimiser.update(tree, optimiser.init(tree), tree)[0]["network"]
    np.testing.assert_allclose(changes["bias"], [-1, 1], rtol=1e-4)
    for change, gradient in zip(changes["conv"], gradients["conv"], strict=True):
        u, _, v = np.linalg.svd(gradient.reshape(6, -1), full_matrices=False)
        # Five Newton–Schulz steps leave singular values within about 0.3 of 1.
        np.testing.assert_allclose(u.T @ change.reshape(6, -1) @ v.T / (0.2 * 6), -np.eye(6), rtol=0.35, atol=1e-3)


@pytest.mark.parametrize("shape", [(3, 3, 4, 6), (36, 6)])
def test_muon_takes_flax_kernels_with_their_outputs_last(rng, shape):
    gradients = {"Conv_0": {"kernel": jnp.array(rng.normal(size=shape) * np.geomspace(1, 8, 6))}}
    optimiser = muon(1.0, steps=1)
    change = optimiser.update(gradients, optimiser.init(gradients), gradients)[0]["Conv_0"]["kernel"]
    u, _, v = np.linalg.svd(gradients["Conv_0"]["kernel"].reshape(-1, 6), full_matrices=False)
    np.testing.assert_allclose(u.T @ change.reshape(-1, 6) @ v.T / (0.2 * 6), -np.eye(6), rtol=0.35, atol=1e-3)


def test_the_centre_rate_moves_the_centres_alone():
    settings = get_config().train
    settings.update(learning_rate=0.01, weight_decay=0.5, centre_rate=4.0)
    params = {"network": {"kernel": jnp.ones((2, 2))}, "centres": jnp.ones((3, 2))}
    optimiser = optimiser_from(settings, steps=1)
    changes = optimiser.update(params, optimiser.init(params), params)[0]
    # Adam's first step is the rate times the gradient's sign, and the decay adds the rate times the decay.
    np.testing.assert_allclose(changes["network"]["kernel"], -0.01 * (1 + 0.5), rtol=1e-4)
    np.testing.assert_allclose(changes["centres"], -0.04 * (1 + 2), rtol=1e-4)


def test_lookalikes_are_the_nearest_others(finished_run, demo_faces, rng, monkeypatch):
    model, faces = facejax.load_model(finished_run("deepid")), demo_faces[np.arange(80) // 2 * 10]
    monkeypatch.setattr(samplers, "_NEAREST", 3)
    x = replace(model, mirror=False).embed_crops(faces)[np.unique(faces.labels(), return_index=True)[1]]
    expected = np.argsort(np.linalg.norm(x[:, None] - x, axis=2))[:, 1:4]
    assert np.sort(samplers.PeopleSampler().plan(rng, model, faces)).tolist() == np.sort(expected).tolist()


def test_everyone_drawn_brings_three_lookalikes(rng):
    people, families = np.arange(400) // 4, np.arange(100).reshape(25, 4)
    table = np.array([np.setdiff1d(families[person // 4], person) for person in range(100)])
    batch = People(people).p_by_k(rng, 8, 4, table)
    assert len(set(batch)) == 32
    assert np.unique(people[batch] // 4, return_counts=True)[1].tolist() == [16, 16]
