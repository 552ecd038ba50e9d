"""RecordIO sets and zip archives, written here from their formats' descriptions."""

import io
import json
import pickle
import shutil
import struct
import zipfile

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

import facejax
from benchmarks.archives import MAGIC, demo_crops, record, write_recordio
from facejax.data import faceset, recordio, splits
from facejax.data.sources import open_source
from facejax.data.splits import split_people
from facejax.detection.templates import precut_crop
from facejax.home import home


@pytest.fixture(scope="module")
def crops():
    return demo_crops()


@pytest.fixture
def rec(crops, tmp_path):
    """As InsightFace lays a set out: record 0 comes last, after a record for each person."""
    images = [(key, record((float((key - 1) // 10), 0.0), crop, key)) for key, crop in enumerate(crops, 1)]
    people = [(401 + person, record((1.0 + 10 * person, 11.0 + 10 * person))) for person in range(40)]
    return write_recordio(tmp_path / "train.rec", [*images, *people, (0, record((401.0, 441.0)))])


def decoded(files):
    return np.array([Image.open(io.BytesIO(file)) for file in files])


def test_a_recordio_set_is_read_where_it_lies(rec, crops, monkeypatch, tmp_path):
    monkeypatch.setenv("FACEJAX_HOME", str(tmp_path / "home"))
    faces = facejax.face_set(rec.parent)
    assert faces.people.tolist() == [str(key // 10) for key in range(400)]
    np.testing.assert_array_equal(faces.pixels(), decoded(crops))
    assert sum(file.stat().st_size for file in home().rglob("*") if file.is_file()) < 10_000
    monkeypatch.setattr(recordio.zlib, "crc32", None)  # A second start does not go through the file.
    assert facejax.face_set(rec).fingerprint == faces.fingerprint


def test_a_record_is_laid_out_as_described():
    image = b"ab" * 2 + MAGIC + b"x"
    first = struct.pack("<IfQQ", 0, 7, 0, 0) + b"abab"
    expected = MAGIC + struct.pack("<I", 1 << 29 | 28) + first + MAGIC + struct.pack("<I", 3 << 29 | 1) + b"x\0\0\0"
    assert record(7, image) == expected


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.lists(st.sampled_from([MAGIC, b"a", b"abcd"]), min_size=1).map(b"".join), min_size=1), st.booleans())
def test_any_bytes_come_back_whole(tmp_path_factory, images, listed):
    records = [(key, record((key % 3, 9) if listed else key % 3, image)) for key, image in enumerate(images)]
    photos = open_source(write_recordio(tmp_path_factory.mktemp("rec") / "a.rec", records)).photos
    assert [(photo.person, photo.content()) for photo in photos] == [(str(k % 3), x) for k, x in enumerate(images)]


def test_a_changed_record_changes_the_fingerprint(crops, tmp_path):
    def fingerprint(images):
        path = write_recordio(tmp_path / "a.rec", [(key, record(key // 2, x)) for key, x in enumerate(images)])
        return facejax.face_set(path).fingerprint

    assert fingerprint(crops[:4]) == fingerprint(crops[:4]) != fingerprint([*crops[:3], crops[5]])


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda rec: rec.with_suffix(".idx").unlink(), "its index, train.idx, is not beside it"),
        (lambda rec: rec.with_suffix(".idx").write_text(""), "expected a key and an offset"),
        (lambda rec: rec.with_suffix(".idx").write_text("1\t4\n"), "no record begins at byte 4"),
        (lambda rec: rec.write_bytes(rec.read_bytes()[:5000]), "cut short"),
        (lambda rec: rec.write_bytes(rec.read_bytes()[:-5]), "cut short"),
        (lambda rec: write_recordio(rec, [(1, record(float("nan"), b"x"))]), "no person's number"),
    ],
)
def test_a_damaged_set_is_refused_with_the_cause(rec, harm, message):
    harm(rec)
    with pytest.raises(facejax.FacejaxError, match=message):
        open_source(rec)


@pytest.mark.parametrize("name", ["a.rec", "a.idx", "a.zip"])
def test_fuzzed_archives_give_faces_or_one_line(crops, rng, tmp_path, name):
    write_recordio(tmp_path / "a.rec", [(key, record(key // 2, crops[key][:700])) for key in range(4)])
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as file:
        for key in range(4):
            file.writestr(f"{key // 2}/{key}.jpg", crops[key][:40])
    clean = np.frombuffer((tmp_path / name).read_bytes(), np.uint8)
    refused = 0
    for _ in range(300):
        content = clean[: rng.integers(1, len(clean)) if rng.random() < 0.2 else None].copy()
        content[rng.integers(len(content), size=3) % rng.choice([40, len(content)])] = rng.integers(256, size=3)
        (tmp_path / name).write_bytes(content.tobytes())
        try:
            for photo in open_source(tmp_path / name.replace("idx", "rec")).photos:
                photo.content()
        except facejax.FacejaxError:
            refused += 1
    assert refused > 30


@pytest.mark.parametrize("inside", ["", "my faces/"])
def test_a_zip_gives_what_its_folder_does(orl, tmp_path, inside):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as file:
        for path in sorted(orl.glob("*/*")):
            file.write(path, inside + path.relative_to(orl).as_posix())
        file.writestr("__MACOSX/s1/._1.pgm", b"")
        file.writestr(f"{inside}notes.txt", b"")
    for crop, aligned in ((precut_crop("orl", 56, 46), True), ("arcface", "orl")):
        zipped, plain = (facejax.face_set(data, crop=crop, aligned=aligned) for data in (tmp_path / "a.zip", orl))
        assert zipped.people.tolist() == plain.people.tolist()
        np.testing.assert_array_equal(zipped.pixels(), plain.pixels())


def test_a_zip_whose_people_are_open_is_refused_until_told(crops, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as file:
        for key, folder in enumerate(["sales/Ada", "sales/Bo", "legal/Cy", "legal/Di"]):
            file.writestr(f"{folder}/1.jpg", crops[key])
    with pytest.raises(facejax.FacejaxError, match=r"a\.zip/\*/\{person\}"):
        open_source(tmp_path / "a.zip")
    assert sorted(open_source(tmp_path / "a.zip/*/{person}").photos.people) == ["Ada", "Bo", "Cy", "Di"]


def test_whole_photographs_in_a_zip_are_read_only_once(lfw, tmp_path, monkeypatch):
    for name in ("Colin_Powell", "Serena_Williams"):
        (tmp_path / "people" / name).mkdir(parents=True)
        shutil.copy(lfw(name, 1), tmp_path / "people" / name)
    archive = shutil.make_archive(tmp_path / "people", "zip", tmp_path, "people")
    expected = facejax.face_set(tmp_path / "people").pixels()
    np.testing.assert_array_equal(facejax.face_set(archive).pixels(), expected)
    monkeypatch.setattr(zipfile.ZipFile, "open", None)
    np.testing.assert_array_equal(facejax.face_set(archive).pixels(), expected)


def test_of_a_large_set_only_the_people_held_out_are_read(crops, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(faceset, "_SIGNED_AT_START", 100)
    monkeypatch.setattr(splits, "_HELD_OUT_OF_ARCHIVE", 60)
    records = [record(key // 10, crop) for key, crop in enumerate(crops)]
    records = [*(record(person, b"not an image") for person in range(40)), *records[::10], *records]
    faces = facejax.face_set(write_recordio(tmp_path / "a.rec", enumerate(records)))
    assert len(faces) == 480 and not capsys.readouterr().err
    split = split_people(faces, test_share=0.25, validation_share=0.2, seed=0)
    assert split.summary() == {  # Of each one's share of 60, one is unreadable and one a copy.
        "train": {"people": 24, "photographs": 24 * 12},
        "validation": {"people": 6, "photographs": 6 * 8},
        "test": {"people": 10, "photographs": 10 * 4},
    }
    assert capsys.readouterr().err.count("Left out") == 16
    assert not split.train.pixels(np.zeros(40, int)).any() and capsys.readouterr().err.count("Left out") == 1


@pytest.mark.slow
def test_training_on_recordio_and_testing_on_several_sets(crops, experiment, run, tmp_path):
    write_recordio(tmp_path / "train.rec", [(key, record(key // 10, crops[key])) for key in range(300)])
    for name, first in (("a.bin", 300), ("b.bin", 350)):
        pairs = [(key, first + (key + step) % 50) for key in range(first, first + 50, 2) for step in (1, 10)]
        images = [crops[key] for pair in pairs for key in pair]
        (tmp_path / name).write_bytes(pickle.dumps((images, [True, False] * 25)))
    settings = ["model.network=CompactNet", "model.options=widths=(16,32),depths=(0,0)", "crop=56,56", "train.steps=30"]
    experiment("arcface", "--workdir=run", "data=train.rec", "eval_data=a.bin", "also_test=a.bin,b.bin", *settings)
    results = json.loads((tmp_path / "run" / "results.json").read_text())
    assert results["pairs"] == 50 and results["other_sets"]["a.bin"]["auc"] == pytest.approx(results["auc"], abs=0.01)
    (again,), _ = run("evaluate", "b.bin", "--model=run", "--json")
    assert again["auc"] == results["other_sets"]["b.bin"]["auc"] > 0.7
    assert "b.bin" in (tmp_path / "run" / "report.html").read_text()
    assert facejax.load_model(tmp_path / "run").crop == facejax.crop_template("arcface", (56, 56))
