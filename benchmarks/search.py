"""Exact search for 1,000 probes among a million faces, beside faiss's flat index."""

import faiss
import numpy as np

import facejax
from benchmarks.timing import compare
from facejax.recognition.search import nearest


def main():
    x = np.random.default_rng(0).standard_normal((1_001_000, 128), np.float32)
    faiss.normalize_L2(x)
    probes, stored, model, index = x[:1000], x[1000:], facejax.load_model("dlib"), faiss.IndexFlatIP(128)
    index.add(stored)
    peers = {"faiss": lambda: index.search(probes, 1)}
    compare("Exact search, 1,000 in a million", lambda: nearest(model, probes, stored), peers, rounds=3)
    (rows, distances), (cosines, expected) = nearest(model, probes, stored), index.search(probes, 1)
    np.testing.assert_array_equal(rows, expected[:, 0])
    np.testing.assert_allclose(distances, 1 - cosines[:, 0], atol=1e-5)


if __name__ == "__main__":
    main()
