"""Other people's evaluation sets, written here from their formats' descriptions."""

import io
import os
import pickle

import numpy as np
import pytest
from PIL import Image

import facejax
from facejax import FacejaxError
from facejax.data.insightface_bin import bin_source
from facejax.data.pairs import read_pairs
from tests.io.test_fuzz import survives

IMAGES = [b"\xff\xd8a", b"\xff\xd8b", b"\xff\xd8a", b"\xff\xd8\x00c"]
# As Python 2 writes ([...], [True, False]) with protocol 2: its strings are bytes.
FROM_PYTHON_2 = b"\x80\x02](" + b"".join(b"U" + bytes([len(x)]) + x for x in IMAGES) + b"e](\x88\x89e\x86."
ARRAYS = [np.frombuffer(image, np.uint8).reshape(-1, 1).copy() for image in IMAGES]
FILES = {
    "Python 2": FROM_PYTHON_2,
    **{f"bytes {protocol}": pickle.dumps((IMAGES, [True, False]), protocol) for protocol in (2, 4)},
    **{f"arrays {protocol}": pickle.dumps((ARRAYS, [np.True_, np.False_]), protocol) for protocol in (2, 4, 5)},
    "an array of flags": pickle.dumps([IMAGES, np.array([True, False])], 4),
}


@pytest.mark.parametrize("form", FILES)
def test_a_bin_file_in_each_form(tmp_path, form):
    (tmp_path / "set.bin").write_bytes(FILES[form])
    source = bin_source(tmp_path / "set.bin")
    assert [source.photos[number].content() for number in source.pairs[:, :2].ravel()] == IMAGES
    assert source.pairs[:, 2].tolist() == [1, 0] and len(source.photos) == 3


def test_nothing_that_a_bin_file_names_is_run(tmp_path):
    class Folder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (tmp_path / "set.bin").write_bytes(pickle.dumps(([Folder(), b""], [True])))
    with pytest.raises(FacejaxError, match=r"asks to run \w+\.mkdir"):
        bin_source(tmp_path / "set.bin")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("form", ["Python 2", "arrays 2", "arrays 5"])
def test_a_damaged_bin_file(rng, tmp_path, form):
    survives(rng, tmp_path / "set.bin", FILES[form], lambda path: len(bin_source(path).pairs))


def test_a_bin_file_gives_the_figure_of_its_crops(orl, run, tmp_path):
    pairs = [(f"s{n}/1.pgm", f"s{n + n % 2}/2.pgm", n % 2 == 0) for n in range(1, 21)]
    encoded = []
    for name in (name for pair in pairs for name in pair[:2]):
        (photo,) = facejax.align_photos([orl / name], facejax.crop_template("arcface"), aligned="orl")
        Image.fromarray(photo.crops[0]).save(file := io.BytesIO(), "PNG")
        encoded.append(file.getvalue())
    (tmp_path / "set.bin").write_bytes(pickle.dumps((encoded, [pair[2] for pair in pairs])))
    (results,), _ = run("evaluate", "set.bin", "--model=dlib", "--scores=scores.csv", "--json")
    embeddings = facejax.embed(encoded, "dlib", aligned="arcface")
    scores = np.loadtxt("scores.csv", delimiter=",", skiprows=1, usecols=(3, 4))
    np.testing.assert_allclose(scores[:, 1], 1 - np.sum(embeddings[::2] * embeddings[1::2], 1), atol=1e-5)
    assert scores[:, 0].tolist() == np.arange(1, 11).repeat(2).tolist() and results["auc"] > 0.9
    assert "no people" in run("calibrate", "set.bin", "--model=dlib", "-o", "model", status=2)[1]


@pytest.mark.parametrize("name", ["CALFW", "CPLFW"])
def test_the_real_lists_of_calfw_and_cplfw(real, name):
    path = real / "lists" / f"pairs_{name}.txt"
    rows = [line.split() for line in path.read_text().splitlines() if ".jpg" in line]
    names = sorted({row[0] for row in rows})
    pairs = read_pairs(path, names, [one.rpartition("_")[0] for one in names])
    assert np.array(names)[pairs.indices].ravel().tolist() == [row[0] for row in rows]
    assert pairs.same.tolist() == [True] * 3000 + [False] * 3000
    assert pairs.folds.tolist() == 2 * np.arange(10).repeat(300).tolist()


def test_a_damaged_list_of_two_rows_a_pair(rng, tmp_path):
    names = [f"{person}_{number}.jpg" for person in "ABC" for number in (1, 2)]
    rows = [*((name, 1) for name in names), *((names[number], 0) for number in (0, 2, 1, 4, 3, 5))]
    text = "name same_person\r\n" + "".join(f"{name} {label}\r\n" for name, label in rows)
    survives(rng, tmp_path / "pairs.txt", text.encode(), lambda path: len(read_pairs(path, names, [*"AABBCC"])))
