"""Damaged copies of every file that facejax parses give a result or a `FacejaxError`.

FACEJAX_TEST_FUZZ sets how many copies of each are tried.
"""

import io
import os
import re

import numpy as np
import pytest
import scipy.io

from facejax import FacejaxError
from facejax.data import deepid_files
from facejax.data.pairs import read_pairs
from facejax.detection.align import align, head_crop
from facejax.detection.photo import read_eyes
from facejax.interop.dlib import DLIB_RESNET, read_dlib_resnet
from facejax.interop.timm import read_timm
from facejax.io import tables
from facejax.preference.choices import read_choices, read_ratings

COPIES = int(os.environ.get("FACEJAX_TEST_FUZZ", 300))
NAMES = [f"{person}/{number}.jpg" for number, person in enumerate("AABBCC", 1)]
PEOPLE = [name[0] for name in NAMES]
ROW = " 1 2 90 99 30 50 40 31 49 30 30 41 52 52 1\n"
TOKENS = [*'012A"#.,;\t\r\n\0 /\\²é', "-3", "1e999", "1e300", "nan", "9" * 5000, "../", "a/" * 999, "\ufeff", "x.jpg"]


def damaged(rng, data, span=None):
    """A few bytes changed, or words replaced, added or dropped, or the end cut off."""
    for _ in range(rng.integers(1, 4)):
        at, kind = rng.integers(min(span or len(data), len(data)) + 1), rng.integers(8)
        token = TOKENS[rng.integers(len(TOKENS))].encode()
        if kind < 2 or (span and kind < 7):
            data = data[:at] + bytes([rng.choice([rng.integers(256), rng.integers(48, 58), 0, 255])]) + data[at + 1 :]
        elif kind < 5:
            data = data[:at] + re.sub(rb"\w+", lambda _, token=token: token, data[at:], count=1)
        else:
            data = [data[:at] + token + data[at:], data[:at] + data[at + rng.integers(9) :], data[:at]][kind - 5]
    return data


def survives(rng, path, data, read, span=None, copies=COPIES):
    path.write_bytes(data)
    assert read(path)
    refused = copies
    for _ in range(copies):
        path.write_bytes(damaged(rng, data, span))
        try:
            assert read(path)
            refused -= 1
        except FacejaxError as error:
            assert len(str(error)) < 1000
    assert refused


def pairs(path):
    return read_pairs(path, NAMES, PEOPLE).indices.max() < len(NAMES)


def detections(path):
    image, crop = np.zeros((99, 99, 3), np.uint8), head_crop(8, 8)
    return all(
        align(image, face.landmarks, crop).shape == (8, 8, 3) for _, face, _ in deepid_files.read_detections(path)
    )


def choices(path):
    return set(read_choices(path, NAMES).ravel()) <= set(range(len(NAMES)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("1\t2\nA 1 2\nB 3 4\nA 1 B 3\nB 4 C 5\n", pairs),
        ("a,b,same\nA/1.jpg,A/2.jpg,1\n3.jpg,4.jpg,1\n1.jpg,3.jpg,0\n2.jpg,5.jpg,0\n", pairs),
        ("".join(NAMES[number] + ROW for number in (0, 1, 2, 3, 0, 2, 1, 4)), pairs),
        (NAMES[0] + ROW + NAMES[1] + ROW, detections),
        ("A 0\nB 1\n", deepid_files.read_labels),
        ("63 49\n25 50\n", lambda path: read_eyes(path, (112, 92, 3)).shape == (2, 2)),
        ("first,second,choice\nA/1.jpg,B/3.jpg,0\n2.jpg,5.jpg,1\n", choices),
        ("1,6,0\n2,5,1\n3,4,1\n", choices),
        ("age,X1,X2,X3\n30,1,7,NA\n41,2,,5\n", lambda path: not np.isinf(read_ratings(path, NAMES)).any()),
    ],
    ids=["lfw", "paths", "two rows", "detections", "labels", "eyes", "choices", "numbers", "ratings"],
)
def test_lists(rng, tmp_path, text, read):
    survives(rng, tmp_path / "list.txt", text.encode(), read)


@pytest.mark.parametrize("packed", [False, True])
def test_matlab_choices(rng, tmp_path, packed):
    file = io.BytesIO()
    scipy.io.savemat(file, {"note": "x", "ordered_data": np.array([[1.0, 6, 0], [2, 5, 1]])}, do_compression=packed)
    survives(rng, tmp_path / "choices.mat", file.getvalue(), choices, span=1000, copies=COPIES // 50)


def test_a_matlab_file_that_crashes_scipy(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"x": np.ones((2, 3))})
    data = (tmp_path / "a.mat").read_bytes()
    (tmp_path / "a.mat").write_bytes(data[:-56] + b"\0" + data[-55:])  # The numbers' type.
    with pytest.raises(FacejaxError, match="not a whole"):
        choices(tmp_path / "a.mat")


def test_vgg_weights(rng, tmp_path, narrow_vgg):
    def read(path):
        return read_timm(path, "vgg16", ["conv1_1", "conv1_2"])["conv1_2"]["kernel"].shape == (3, 3, 6, 6)

    survives(rng, tmp_path / "model.safetensors", narrow_vgg["vgg16"].read_bytes(), read, span=2200)


def test_other_dlib_weights_are_never_parsed(tmp_path):
    (tmp_path / DLIB_RESNET.name).write_bytes(b"con_4\xff")
    with pytest.raises(FacejaxError, match="SHA-256"):
        read_dlib_resnet(tmp_path)


def test_limits(tmp_path, monkeypatch):
    (tmp_path / "long.txt").write_bytes(b"\n" * (tables.MAX_LINES + 1))
    with pytest.raises(FacejaxError, match="5,000,000 lines"):
        pairs(tmp_path / "long.txt")
    scipy.io.savemat(tmp_path / "a.mat", {"x": np.zeros((tables.MAX_LINES + 1, 3), np.uint8)}, do_compression=True)
    with pytest.raises(FacejaxError, match="5,000,000 lines"):
        choices(tmp_path / "a.mat")
    monkeypatch.setattr(tables, "MAX_CHARACTERS", 99)
    with pytest.raises(FacejaxError, match="99 characters"):
        pairs(tmp_path / "long.txt")
