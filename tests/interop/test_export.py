"""Exports of networks that facejax has never seen. Its own are in the suite for every model."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import pytest

import facejax


class Convolutional(nn.Module):
    @nn.compact
    def __call__(self, faces, train=False):
        x = nn.Conv(8, (3, 3), 2)(faces / 255 - 0.5)
        x = nn.PReLU()(nn.BatchNorm(not train)(x))
        x = nn.max_pool(x, (3, 3), (2, 2), "SAME")
        x = x + nn.silu(nn.Conv(8, (3, 3), feature_group_count=8, kernel_dilation=2, padding="REFLECT")(x))
        x = x * nn.sigmoid(nn.Dense(8)(x.mean((1, 2), keepdims=True)))
        x = nn.leaky_relu(nn.GroupNorm(2)(nn.avg_pool(x, (2, 2), (2, 2))))
        x = jax.image.resize(x, (len(x), 3, 3, 8), "nearest")
        return nn.Dense(16)(nn.Dropout(0.5, deterministic=not train)(x.reshape(len(x), -1)))


class Transformer(nn.Module):
    @nn.compact
    def __call__(self, faces):
        x = nn.Conv(16, (8, 8), 8)(faces / 127.5 - 1).reshape(len(faces), -1, 16)
        token = self.param("token", nn.initializers.normal(1), (1, 1, 16))
        x = jnp.concatenate([jnp.tile(token, (len(x), 1, 1)), x], 1)
        x = x + nn.Embed(x.shape[1], 16)(jnp.arange(x.shape[1]))
        x = x + nn.MultiHeadDotProductAttention(2)(nn.LayerNorm()(x))
        first, second = jnp.split(nn.remat(nn.Dense)(32)(nn.RMSNorm()(x)), 2, -1)
        return (nn.gelu(first, approximate=False) * nn.softplus(second) + nn.elu(x) + nn.hard_swish(x))[:, 0]


class Sorting(nn.Module):
    def __call__(self, faces):
        return jnp.sort(faces.reshape(len(faces), -1))[:, :16]


@pytest.mark.parametrize("network", [Convolutional(), Transformer()], ids=lambda network: type(network).__name__)
def test_anyones_network_agrees_with_onnxruntime_for_any_batch(network, rng, tmp_path):
    model = facejax.new_model(network, facejax.crop_template("arcface", (32, 32)))
    facejax.export_model(model, tmp_path / "m.onnx")
    onnx.checker.check_model(tmp_path / "m.onnx", full_check=True)
    crops = rng.integers(256, size=(5, 32, 32, 3), dtype=np.uint8)
    expected = model.embed_crops(crops)
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    for count in (1, 5):
        (found,) = session.run(None, {"faces": np.float32(crops[:count].transpose(0, 3, 1, 2))})
        np.testing.assert_allclose(found, expected[:count], atol=2e-5)
    np.testing.assert_allclose(facejax.load_model(tmp_path / "m.onnx").embed_crops(crops), expected, atol=2e-5)


def test_what_cannot_be_exported_is_named_and_nothing_is_replaced(run, tmp_path):
    with pytest.raises(facejax.FacejaxError, match="uses JAX's sort"):
        facejax.export_model(facejax.new_model(Sorting(), "arcface"), tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())
    (tmp_path / "m.onnx").write_text("mine")
    assert "already exists" in run("export", "dlib", "-o", "m.onnx", status=2)[1]
    assert (tmp_path / "m.onnx").read_text() == "mine"
