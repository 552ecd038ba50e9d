"""The Newton–Schulz iteration, against its polynomial applied to the singular values in float64."""

import jax.numpy as jnp
import numpy as np
import pytest

from facejax.ops.orthogonal import orthogonalised

SPECTRA = {
    "flat": np.ones(64),
    "steep": np.geomspace(1, 1e-6, 64),
    "of rank one": np.eye(64)[0],
    "one large among tiny ones": np.r_[1, np.full(63, 3e-4)],
}


@pytest.mark.parametrize("shape", [(2, 64, 576), (576, 64)])
@pytest.mark.parametrize("spectrum", SPECTRA)
def test_each_singular_value_goes_through_the_polynomial_five_times(rng, shape, spectrum):
    u, _, v = np.linalg.svd(rng.normal(size=shape), full_matrices=False)
    values = SPECTRA[spectrum] / np.linalg.norm(SPECTRA[spectrum])
    found = np.asarray(orthogonalised(jnp.asarray(u * values @ v)))
    for _ in range(5):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    assert np.linalg.norm(found - u * values @ v) < 1e-3 * np.linalg.norm(values)


def test_a_matrix_of_rank_one_in_bfloat16_keeps_its_type_and_does_not_blow_up(rng):
    x = np.outer(rng.normal(size=64), rng.normal(size=576))
    found = orthogonalised(jnp.asarray(x / np.linalg.norm(x), jnp.bfloat16))
    assert found.dtype == jnp.bfloat16
    assert 0.65 < np.linalg.norm(np.float32(found), 2) < 1.25
