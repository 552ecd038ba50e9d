import shutil

import numpy as np
import pytest

import facejax
from facejax.data.faceset import prepare
from facejax.data.sources import open_source
from facejax.detection.align import head_crop
from facejax.home import home

CROP = head_crop(80, 64, precut=True)


@pytest.fixture
def own_home(tmp_path, monkeypatch):
    shutil.copytree(home("models"), tmp_path / "home" / "models")
    monkeypatch.setenv("FACEJAX_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


def test_changing_a_set_costs_only_its_new_faces_and_the_command_clears_them(own_home, run):
    def sizes(*flags):
        return {line["kind"]: line["bytes"] for line in run("cache", *flags, "--json")[0]}

    photos = open_source("demo").photos
    for chosen in (photos[:300], photos[100:], photos[::2], photos):
        expected = prepare(chosen, CROP).pixels()
    before = sizes()
    assert 400 * 80 * 64 * 3 < before["aligned faces and detections"] < 1.1 * 400 * 80 * 64 * 3
    (own_home / "prepared" / "notes.txt").write_text("mine")
    assert sizes("--clear") == {"aligned faces and detections": before["aligned faces and detections"]}
    assert sizes() == {**before, "aligned faces and detections": 0}
    assert (own_home / "prepared" / "notes.txt").read_text() == "mine"
    np.testing.assert_array_equal(prepare(photos, CROP).pixels(), expected)


def test_crops_that_were_cut_short_are_made_again(own_home):
    photos = open_source("demo").photos[:20]
    expected = prepare(photos, CROP).pixels()
    (crops,) = (own_home / "prepared").glob("*.u8")
    crops.write_bytes(crops.read_bytes()[:100_000])
    np.testing.assert_array_equal(prepare(photos[::-1], CROP).pixels(), expected[::-1])


def test_a_home_that_cannot_be_written_works_without_caches(own_home, orl, python):
    for name in ("prepared", "compiled"):
        (own_home / name).touch()  # Permissions would not stop root.
    before = sorted(own_home.rglob("*"))
    faces = prepare(open_source("demo").photos[:20], head_crop(112, 92, precut=True))
    np.testing.assert_array_equal(faces.pixels()[0], facejax.read_image(orl / "s1" / "1.pgm"))
    python("-m", "facejax", "verify", orl / "s5" / "1.pgm", orl / "s5" / "5.pgm", "--aligned", "--model=dlib")
    assert sorted(own_home.rglob("*")) == before
