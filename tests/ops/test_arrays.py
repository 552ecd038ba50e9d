import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import map_coordinates
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA

from facejax import FacejaxError
from facejax.ops.augment import Augmentation, sample
from facejax.ops.distances import squared_distances
from facejax.ops.patches import cut, deepid_boxes
from facejax.ops.pca import principal_components


def test_distances_order_nearly_collapsed_embeddings(rng):
    x = (1 + 1e-4 * rng.normal(size=(50, 32))).astype(np.float32)
    ours, expected = np.asarray(squared_distances(x, x)), cdist(x, x, "sqeuclidean")
    np.testing.assert_allclose(ours, expected, rtol=1e-4)
    assert (np.argsort(ours)[:, 1] == np.argsort(expected)[:, 1]).all()


@pytest.mark.parametrize("box", [(4, 6, 36, 46), (10, 10, 20, 22)])
def test_cut_matches_pillow(rng, box):
    image = rng.random((50, 40), np.float32)
    expected = Image.fromarray(image).resize((16, 20), Image.Resampling.BILINEAR, box)
    np.testing.assert_allclose(
        cut(image[None, ..., None], jnp.array(box) - 0.5, (20, 16))[0, ..., 0], expected, atol=1e-3
    )


def test_patches_are_nine_positions_at_three_scales():
    boxes = np.array(deepid_boxes([(40, 50), (60, 50), (50, 62), (42, 72), (58, 72)])).reshape(9, 3, 2, 2)
    sizes, centres = boxes[:, :, 1] - boxes[:, :, 0], boxes.mean(2)
    np.testing.assert_allclose(sizes / sizes[:, 1:2], np.broadcast_to([[0.65], [1], [1.35]], (9, 3, 2)), atol=1e-3)
    np.testing.assert_allclose(
        centres[1:, 0], [(50, 50), (50, 62), (50, 72), (40, 50), (60, 50), (50, 62), (42, 72), (58, 72)]
    )


def test_sample_matches_scipy_beyond_the_edge_too(rng):
    face = rng.integers(256, size=(9, 7, 3), dtype=np.uint8)
    rows, columns = rng.uniform(-2, 11, (2, 6, 5))
    expected = [map_coordinates(face[..., c].astype(float), [rows, columns], order=1, mode="nearest") for c in range(3)]
    np.testing.assert_allclose(
        jax.jit(sample)(face[None], rows[..., None], columns[..., None])[..., 0], expected, atol=1e-3
    )


def test_augmentation_mirrors_about_half_the_faces():
    ramp = np.broadcast_to(np.arange(0, 240, 10, dtype=np.uint8)[:, None], (200, 30, 24, 3))
    faces = jax.jit(Augmentation())(jax.random.split(jax.random.key(0), 200), ramp)
    assert 0.35 < np.mean(faces[:, 15, 2, 0] > faces[:, 15, -3, 0]) < 0.65
    assert 0 <= faces.min() < faces.max() <= 255


@pytest.mark.parametrize("shape", [(30, 200), (200, 30)])
@pytest.mark.parametrize("energy", [0.9, 90])
def test_principal_components_match_scikit_learn(rng, shape, energy):
    x = rng.normal(size=shape) * np.geomspace(10, 0.1, shape[1]) + 5
    ours, theirs = principal_components(x, energy=energy), PCA(0.9, svd_solver="full").fit(x)
    np.testing.assert_allclose(ours.variances, theirs.explained_variance_, rtol=1e-4)
    np.testing.assert_allclose(ours.axes, theirs.components_, atol=1e-3)


def test_principal_components_stop_at_the_rank(rng):
    assert len(principal_components(np.tile(rng.normal(size=(4, 50)), (3, 1)), count=10).axes) == 3
    with pytest.raises(FacejaxError, match="all the same"):
        principal_components(np.ones((5, 8)))
