"""Fitting Eigenfaces at 95% of the energy, beside scikit-learn's PCA and OpenCV's."""

import cv2
import numpy as np
from sklearn.decomposition import PCA

import facejax
from benchmarks.timing import compare
from facejax.data.demo import demo_source
from facejax.ops.pca import principal_components


def race(name, x, rounds, opencv=True):
    peers = {"scikit-learn": lambda: PCA(0.95).fit(x)}
    if opencv:
        peers["OpenCV"] = lambda: cv2.PCACompute2(x, None, retainedVariance=0.95)
    compare(f"Eigenfaces fit, {name}", lambda: principal_components(x, energy=0.95), peers, rounds=rounds)
    ours, theirs = principal_components(x, energy=0.95), PCA(0.95).fit(x)
    np.testing.assert_allclose(ours.variances, theirs.explained_variance_, rtol=2e-3)
    np.testing.assert_allclose(np.abs(np.sum(ours.axes * theirs.components_, 1))[:20], 1, atol=1e-3)


def main():
    orl = np.float32([facejax.read_image(photo.content())[..., 0].ravel() for photo in demo_source().photos])
    race("ORL", orl, rounds=5)
    rng = np.random.default_rng(0)
    views = [  # 3,000 different windows of those faces.
        cv2.resize(orl[n % 400].reshape(112, 92)[top : top + 96, left : left + 80], (64, 64)).ravel()
        for n, (top, left) in enumerate(rng.integers((17, 13), size=(3000, 2)))
    ]
    race("3,000 × 4,096", np.array(views), rounds=2, opencv=False)  # OpenCV's Jacobi method takes minutes here.


if __name__ == "__main__":
    main()
