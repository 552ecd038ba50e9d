import jax
import numpy as np
import pytest

import facejax
from facejax.models.calling import init_network
from facejax.training.log import read_history


def weights_of(network):
    variables = jax.eval_shape(
        lambda: init_network(network, jax.random.key(0), np.zeros((1, 112, 112, 3), np.float32))[1]
    )
    return sum(leaf.size for leaf in jax.tree.leaves(variables["params"]))


@pytest.mark.parametrize(("depth", "millions"), [(18, 24.0), (34, 34.1), (50, 43.6), (100, 65.2)])
def test_iresnet_has_its_published_size(depth, millions):
    assert round(weights_of(facejax.create_network("IResNet", depth=depth)) / 1e6, 1) == millions


def test_mobilefacenet_has_its_published_size():
    assert weights_of(facejax.create_network("MobileFaceNet")) / 1e6 == pytest.approx(0.99, abs=0.015)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings", "loss"), [("MobileFaceNet", {}, "adaface"), ("IResNet", {"depth": 18}, "npair")]
)
@pytest.mark.long
def test_every_parameter_trains(orl, tmp_path, name, settings, loss):
    faces = facejax.face_set(orl, crop=facejax.crop_template("orl", (32, 32)), aligned="orl")[:40]
    start = facejax.new_model(facejax.create_network(name, features=16, **settings), faces.crop)
    options = {"sampler": facejax.PeopleSampler(2, 2), "optimizer": facejax.adamw(1e-3, 2), "folder": tmp_path}
    trained = facejax.train(start, faces, steps=2, loss=loss, **options)
    before, after = (model.variables["network"] for model in (start, trained))
    assert not any(jax.tree.leaves(jax.tree.map(np.array_equal, before, after)))
    assert np.isfinite(read_history(tmp_path)[-1]["loss"])
