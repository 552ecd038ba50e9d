"""Four CPU devices against one. A process's device count is fixed, so this file also runs as a script."""

import sys
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import optax
import pytest


def trained_arrays(folder):
    from experiments import deepid, triplet
    from facejax.data.demo import demo_source
    from facejax.data.faceset import prepare
    from facejax.detection.align import head_crop
    from facejax.runs.deepid import patch_task
    from facejax.runs.triplet import model_from, triplet_task
    from facejax.training.loop import train

    # Plain descent: Adam would blow rounding noise up to a full step, and hide a wrongly scaled gradient.
    faces, config = prepare(demo_source().photos, head_crop(80, 64, precut=True)), deepid.get_config("deepid2")
    config.model.patches, config.train.batch_size, config.train.classes = (1, 13), 16, 32
    job = replace(patch_task(faces, config, 2), optimizer=optax.sgd(0.01))
    state = train(job.task(), *job.start(0), folder / "deepid", 0)

    config = triplet.get_config()
    config.model.update(widths=(8, 8), size=(23, 19))
    config.train.update(people=4, mining="hard")
    job = replace(triplet_task(model_from(config, faces), faces, config, 2), optimizer=optax.sgd(0.1))
    return jax.tree.leaves((state.params, state.extras, job.run(folder / "triplet", 0, 60).variables))


def check_triplet_losses():
    from facejax.losses import triplet_loss
    from facejax.losses.triplet import MINING

    rng = np.random.default_rng(0)
    x, weights, labels = (
        rng.normal(size=(16, 6)),
        rng.normal(size=(6, 4)) / 4,
        np.tile(np.arange(4), 4),
    )  # No pair on any one device.
    for mining in MINING:

        def both(x, labels, axis, mining=mining):
            def loss(weights):
                return triplet_loss(x @ weights, labels, mining, key=jax.random.key(0), axis_name=axis)[0]

            value, gradient = jax.value_and_grad(loss)(weights)
            return value, jax.lax.pmean(gradient, axis) if axis else gradient

        split = jax.pmap(lambda x, labels, both=both: both(x, labels, "i"), "i")(
            x.reshape(4, 4, 6), labels.reshape(4, 4)
        )
        for one, four in zip(both(x, labels, None), split, strict=True):
            assert np.any(one)
            np.testing.assert_allclose(four, np.stack([one] * 4), atol=1e-5)


@pytest.mark.compiles
@pytest.mark.long
def test_four_devices_agree_with_one(python, tmp_path):
    for count in (1, 4):
        python(__file__, tmp_path / str(count), count, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES=str(count))
    with np.load(tmp_path / "1.npz") as one, np.load(tmp_path / "4.npz") as four:
        assert len(one) > 40
        for name in one:
            np.testing.assert_allclose(four[name], one[name], atol=1e-4)


if __name__ == "__main__":
    assert jax.local_device_count() == int(sys.argv[2])
    np.savez(f"{sys.argv[1]}.npz", *trained_arrays(Path(sys.argv[1])))
    if jax.local_device_count() == 4:
        check_triplet_losses()
