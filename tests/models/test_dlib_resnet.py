import shutil

import jax
import numpy as np

import facejax
from facejax.home import home
from facejax.interop.dlib import DLIB_RESNET

# Every eighth value of dlib's `compute_face_descriptor` for `pattern()`.
FROM_DLIB = [
    -0.1227835,
    0.1572433,
    -0.0899368,
    -0.1366681,
    -0.1405424,
    -0.1576509,
    0.0218031,
    0.0265259,
    0.2033762,
    -0.099957,
    -0.0947624,
    0.1924312,
    -0.0658171,
    -0.1364028,
    0.1695423,
    0.0504664,
]


def pattern():
    y, x, channel = np.mgrid[:150, :150, :3]
    return (127 + 120 * np.sin(x / (7 + channel) + np.cos(y / 11) * 3)).astype(np.uint8)


def test_the_network_matches_dlib():
    model = facejax.load_model("dlib")
    embedding = model.network.apply(model.variables["network"], pattern()[None].astype(np.float32))[0]
    np.testing.assert_allclose(embedding[::8], FROM_DLIB, atol=1e-5)


def test_weights_from_a_folder_of_the_users(tmp_path):
    shutil.copy(home("models") / DLIB_RESNET.name, tmp_path)
    assert facejax.load_model(tmp_path).fingerprint == facejax.load_model("dlib").fingerprint


def test_it_works_for_users_who_enable_double_precision(rng):
    model, crops = facejax.load_model("dlib"), rng.integers(256, size=(1, 150, 150, 3), dtype=np.uint8)
    with jax.enable_x64():
        doubled = model.embed_crops(crops)
    np.testing.assert_allclose(doubled, model.embed_crops(crops), atol=1e-5)
