import jax
import jax.numpy as jnp
import numpy as np
import pytest
from safetensors.numpy import load_file
from scipy.signal import correlate

from facejax import FacejaxError
from facejax.losses import content_loss, gram_matrix, layer_style_loss, total_variation
from facejax.ops.cpu.winograd import transform, winograd_conv
from facejax.style.objective import load_network, make_targets, objective
from facejax.style.settings import Settings


def numpy_style_loss(generated, style):
    height, width, channels = generated.shape
    grams = [np.einsum("ijk,ijl->kl", a, a) for a in (style, generated)]
    return np.sum((grams[0] - grams[1]) ** 2) / (2 * height * width * channels) ** 2


def test_losses_match_the_formulas(rng):
    generated, other, direction = rng.normal(size=(3, 5, 4, 3))
    assert content_loss(generated, other) == pytest.approx(np.sum((generated - other) ** 2) / 2)
    value, gradient = jax.value_and_grad(layer_style_loss)(generated, gram_matrix(other))
    assert value == pytest.approx(numpy_style_loss(generated, other), rel=1e-5)
    ahead, behind = (numpy_style_loss(generated + step * direction, other) for step in (1e-6, -1e-6))
    assert np.vdot(gradient, direction) == pytest.approx((ahead - behind) / 2e-6, rel=1e-4)
    for power in (1, 2):
        expected = sum(np.sum(np.abs(np.diff(generated, axis=axis)) ** power) for axis in (0, 1))
        assert total_variation(generated, power) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("shape", [(1, 2), (13, 7), (41, 22)])
def test_winograd_and_its_gradient_match_xla(rng, shape, monkeypatch):
    monkeypatch.setattr("facejax.ops.cpu.winograd._BAND", 5000)
    x, kernel, pull = (jnp.array(rng.normal(size=size)) for size in ((*shape, 5), (3, 3, 5, 6), (*shape, 6)))

    def direct(x):
        return jax.lax.conv_general_dilated(
            x[None], kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
        )[0]

    with jax.default_matmul_precision("highest"):
        (ours, back), (expected, expected_back) = (
            jax.vjp(lambda x: winograd_conv(x, transform(kernel)), x),
            jax.vjp(direct, x),
        )
        np.testing.assert_allclose(ours, expected, atol=3e-4)
        np.testing.assert_allclose(back(pull)[0], expected_back(pull)[0], atol=3e-4)


def numpy_vgg(path, image, pool):
    """torchvision's `features`, by SciPy. A gap of 3 between layer numbers is a pool."""
    tensors, found, block, layer = load_file(path), {}, 1, 0
    numbers = sorted({int(key.split(".")[1]) for key in tensors})
    x = (image - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    for previous, number in zip([0, *numbers], numbers, strict=False):
        if number - previous == 3:
            height, width = len(x) // 2, x.shape[1] // 2
            x, block, layer = pool(x[: 2 * height, : 2 * width].reshape(height, 2, width, 2, -1), (1, 3)), block + 1, 0
        padded, layer = np.pad(x, ((1, 1), (1, 1), (0, 0))), layer + 1
        maps = [
            correlate(padded, kernel.transpose(1, 2, 0), "valid") for kernel in tensors[f"features.{number}.weight"]
        ]
        x = found[f"relu{block}_{layer}"] = np.maximum(0, np.dstack(maps) + tensors[f"features.{number}.bias"])
    return found


@pytest.mark.parametrize(("name", "pooling", "pool"), [("vgg16", "max", np.max), ("vgg19", "average", np.mean)])
def test_the_whole_objective_matches_numpy(narrow_vgg, rng, name, pooling, pool, monkeypatch):
    monkeypatch.setattr("facejax.ops.cpu.winograd.LEAST_CHANNELS", 12)
    lambdas, images = (1, 2, 3, 4, 5), rng.random((3, 37, 35, 3), np.float32)
    weights = {"content_weight": 2.0, "style_weight": 300.0, "tv_weight": 0.1, "layer_weights": lambdas}
    settings = Settings(
        network=name, weights=str(narrow_vgg[name]), pooling=pooling, padding="zeros", normalise=False, **weights
    )
    network, variables = load_network(settings)
    with jax.default_matmul_precision("highest"):
        targets = make_targets(network, variables, images[0], [images[1] ** 3], [1.0], settings)
        loss, terms = jax.jit(objective, static_argnums=(0, 1))(network, 2, variables, targets, images[2])
    content, style, generated = (
        numpy_vgg(narrow_vgg[name], image, pool) for image in (images[0], images[1] ** 3, images[2])
    )
    styles = [numpy_style_loss(generated[layer], style[layer]) for layer in settings.style_layers]
    assert terms["content"] == pytest.approx(np.sum((content["relu4_2"] - generated["relu4_2"]) ** 2), rel=1e-3)
    assert terms["style"] == pytest.approx(300 * np.dot(lambdas, styles), rel=1e-3)
    assert loss == pytest.approx(terms["content"] + terms["style"] + 0.1 * total_variation(images[2]))


def test_wrong_weights_or_layers_are_named(narrow_vgg, tmp_path):
    (tmp_path / "cut").write_bytes(narrow_vgg["vgg16"].read_bytes()[:999])
    for settings, message in [
        ({"weights": str(narrow_vgg["vgg19"])}, "not vgg16's weights"),
        ({"weights": str(tmp_path / "cut")}, "not a safetensors file"),
        ({"content_layers": ["relu3_4"]}, "no layer relu3_4"),
    ]:
        with pytest.raises(FacejaxError, match=message):
            load_network(Settings(**settings))
