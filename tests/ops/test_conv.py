import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn

from facejax.ops import conv as ops
from facejax.ops.channels_last import convolve
from facejax.ops.cpu import conv as cpu
from facejax.ops.cpu.xla import on_cpu
from facejax.ops.ensembles import sum_over_networks


@pytest.fixture(params=["cpu", "gpu"], autouse=True)
def lowering(request, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: request.param)
    monkeypatch.setattr(cpu, "_LARGE", 0)


def reference_conv_pool(x, kernel):
    y = jax.lax.conv(x.transpose(3, 0, 1, 2), kernel.transpose(0, 3, 1, 2), (1, 1), "VALID", precision="highest")
    return nn.max_pool(y.transpose(0, 2, 3, 1), (2, 2), (2, 2)).transpose(3, 1, 2, 0)


@pytest.mark.parametrize(("channels", "height", "width", "side"), [(3, 13, 11, 4), (6, 9, 8, 3), (24, 11, 8, 3)])
def test_conv_pool_and_its_gradients_match_xla(rng, channels, height, width, side):
    x, kernel = rng.normal(size=(channels, height, width, 3)), rng.normal(size=(5, side, side, channels))
    x[:, :6, :6] = 1  # A flat region makes ties under the pool, whose gradient must count once.

    def outputs(function):
        value, pull = jax.vjp(function, jnp.array(x), jnp.array(kernel))
        d_x, d_kernel = pull(jnp.cos(jnp.arange(value.size)).reshape(value.shape))
        return value, d_x[:, 7:], d_x.sum((1, 2)), d_kernel

    with jax.default_matmul_precision("highest"):
        for ours, expected in zip(
            *(jax.jit(outputs, static_argnums=0)(f) for f in (ops.conv_pool, reference_conv_pool)), strict=True
        ):
            np.testing.assert_allclose(ours, expected, atol=2e-4)


@pytest.mark.parametrize("size", [(7, 6), (4, 5)])
def test_a_wide_conv_and_its_gradients_match_xla_at_odd_and_even_sizes(rng, size):
    x, kernel = (jnp.array(rng.normal(size=shape)) for shape in ((24, *size, 2), (5, 3, 3, 24)))

    def reference(x, kernel):
        return jax.lax.conv(x.transpose(3, 0, 1, 2), kernel.transpose(0, 3, 1, 2), (1, 1), "VALID").transpose(
            1, 2, 3, 0
        )

    def outputs(function):
        value, pull = jax.vjp(function, x, kernel)
        return value, *pull(jnp.cos(jnp.arange(value.size)).reshape(value.shape))

    with jax.default_matmul_precision("highest"):
        for ours, expected in zip(jax.jit(lambda: outputs(ops.conv))(), outputs(reference), strict=True):
            np.testing.assert_allclose(ours, expected, atol=2e-4)


@pytest.mark.parametrize("span", [1, 2])
def test_local_conv_uses_each_regions_own_kernel(rng, span):
    x, kernels = rng.normal(size=(5, 3 * span + 2, 2 * span + 2, 2)), rng.normal(size=(3, 2, 4, 3, 3, 5))
    expected = np.full((4, 3, 2, 2), -np.inf)
    for i, j in np.ndindex(3 * span, 2 * span):
        value = np.einsum("oyxc,cyxb->ob", kernels[i // span, j // span], x[:, i : i + 3, j : j + 3])
        expected[:, i // span, j // span] = np.maximum(expected[:, i // span, j // span], value)
    with jax.default_matmul_precision("highest"):
        np.testing.assert_allclose(
            jax.jit(lambda *a: ops.local_conv(*a, pooled=span == 2))(x, kernels), expected, atol=1e-4
        )


def test_sum_over_networks_has_the_gradient_of_the_sum():
    params, inputs = jnp.arange(3.0), jnp.array([2.0, 3.0, 4.0])
    value, gradient = jax.value_and_grad(lambda p: 2 * sum_over_networks(lambda p, x: (p * p * x, x), p, inputs)[0])(
        params
    )
    assert value == 38
    assert gradient.tolist() == [0, 12, 32]


def test_only_an_accelerator_rounds_to_half_precision(rng):
    x, kernel = (rng.standard_normal(shape, np.float32) for shape in ((6, 8, 8, 2), (4, 3, 3, 6)))
    with jax.default_matmul_precision(None), jax.default_device(jax.devices("cpu")[0]):
        ours = np.asarray(ops.conv_pool(x, kernel))
    error = np.abs(ours - reference_conv_pool(x, kernel)).max()
    assert ours.dtype == np.float32
    assert error < 1e-4 if on_cpu() else 1e-3 < error < 0.2


@pytest.mark.parametrize(
    ("window", "strides", "padding", "dilation", "groups", "outputs"),
    [
        ((3, 3), (1, 1), ((1, 1), (1, 1)), (1, 1), 6, 6),
        ((3, 3), (2, 2), ((1, 1), (1, 1)), (1, 1), 6, 12),
        ((2, 5), (3, 2), ((0, 0), (2, 1)), (1, 1), 6, 6),
        ((3, 3), (1, 1), ((1, 1), (1, 1)), (1, 1), 3, 6),
        ((3, 3), (2, 2), ((1, 1), (1, 1)), (1, 1), 2, 8),
        ((3, 3), (1, 1), ((2, 2), (2, 2)), (2, 2), 6, 6),
        ((3, 3), (2, 2), ((1, 1), (1, 1)), (1, 1), 1, 5),
        ((2, 5), (3, 2), ((0, 0), (2, 1)), (3, 2), 1, 5),
        ((1, 1), (2, 4), ((2, 0), (0, 1)), (1, 1), 1, 5),
    ],
)
def test_convolution_and_its_gradients_match_xla(rng, window, strides, padding, dilation, groups, outputs):
    x, kernel = jnp.array(rng.normal(size=(3, 10, 9, 6))), jnp.array(rng.normal(size=(*window, 6 // groups, outputs)))

    def ours(x, kernel):
        return convolve.__wrapped__(x, kernel, strides, padding, dilation, groups)

    def xla(x, kernel):
        layouts = ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(
            x, kernel, strides, padding, None, dilation, layouts, groups, precision="highest"
        )

    def results(function):
        value, pull = jax.vjp(function, x, kernel)
        return value, *pull(jnp.cos(jnp.arange(value.size)).reshape(value.shape))

    for found, expected in zip(*(jax.jit(results, static_argnums=0)(f) for f in (ours, xla)), strict=True):
        np.testing.assert_allclose(found, expected, atol=2e-4)


@pytest.mark.parametrize(("channels", "outputs", "groups"), [(1, 8, 8), (4, 6, 4), (1, 8, 0)])
def test_groups_that_do_not_fit_the_channels_are_refused(channels, outputs, groups):
    with pytest.raises(ValueError, match="does not fit"):
        convolve(jnp.ones((1, 5, 5, channels)), jnp.ones((3, 3, 1, outputs)), groups=groups)
