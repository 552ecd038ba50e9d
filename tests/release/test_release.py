"""What each release stored opens whole and gives the answers that it gave then. `store.py` made the archives."""

import json
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import jax
import numpy as np
import pytest

import facejax
from facejax.detection.appearance import Quality
from facejax.preference.ranker import save_ranker
from tests.release import answers

pytestmark = pytest.mark.compiles


@pytest.fixture(params=sorted(Path(__file__).parent.glob("format-*.tar.xz")), ids=lambda path: path.name[:-7])
def recorded(request, tmp_path, monkeypatch):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("answers.json").read_text())


def assert_alike(now, then, tolerance):
    (values, structure), (expected, expected_structure) = jax.tree.flatten(now), jax.tree.flatten(then)
    assert structure == expected_structure
    assert values == [pytest.approx(x, rel=tolerance, abs=tolerance) if isinstance(x, float) else x for x in expected]


@pytest.mark.parametrize("question", answers.QUESTIONS)
def test_the_answers_are_the_same(recorded, question, request, capsys, monkeypatch):
    # The stored faces are tiny drawings, too poor for any verdict. What is pinned is the answer for good ones.
    monkeypatch.setattr("facejax.recognition.embedder.combined", lambda by_pixels, by_model: Quality(1.0))
    answer, name = answers.QUESTIONS[question]
    if name == "thumbnails":
        request.getfixturevalue("real")  # For the detector.
    folders = set(Path("runs").iterdir())
    assert_alike(answer(name), recorded[question], 5e-3 if answer is answers.of_run else 5e-4)
    if answer is answers.of_run:
        assert "esuming at step 10" in capsys.readouterr().err
        assert set(Path("runs").iterdir()) == folders


def stored_fields(folder):
    return json.loads(Path(folder, "facejax.json").read_text())


@pytest.mark.parametrize("name", answers.MODELS)
def test_a_model_is_stored_with_the_same_fields(recorded, name):
    facejax.save_model(facejax.load_model(f"models/{name}"), "again")
    assert stored_fields("again") == stored_fields(f"models/{name}")


@pytest.mark.parametrize("name", answers.RANKERS)
def test_a_preference_model_is_stored_with_the_same_fields(recorded, name):
    save_ranker(facejax.load_ranker(f"rankers/{name}"), Path("again"), "pixels", "")
    assert stored_fields("again") == stored_fields(f"rankers/{name}/model")


def test_a_gallery_gains_only_two_columns_and_only_when_a_face_is_added(recorded, monkeypatch):
    def contents(path):
        with closing(sqlite3.connect(path)) as database:
            columns = [database.execute(f"PRAGMA table_info({table})").fetchall() for table in ("model", "faces")]
            version = database.execute("SELECT * FROM pragma_application_id, pragma_user_version").fetchall()
            model = database.execute("SELECT name, fingerprint FROM model").fetchall()
            digest, vector = database.execute("SELECT digest, vector FROM faces WHERE name = 'p2'").fetchone()
        return (columns, version, model, digest), np.frombuffer(vector, "<f4")

    monkeypatch.setattr("facejax.recognition.embedder.combined", lambda by_pixels, by_model: Quality(0.5))
    stored = Path("dlib.db").read_bytes()
    gallery = facejax.Gallery("dlib.db")
    before = gallery.people(), gallery.identify("people/p1/3.pgm", aligned=True)
    assert Path("dlib.db").read_bytes() == stored
    (columns, (version,), *rest), vector = contents("dlib.db")
    columns[1] += [(5, "quality", "REAL", 0, None, 0), (6, "place", "TEXT", 1, "''", 0)]
    for path in ("dlib.db", "again.db"):
        facejax.Gallery(path, "dlib").enroll("people/p2/0.pgm", "p2", aligned=True)
        fields, new_vector = contents(path)
        assert fields == (columns, [(version[0], 2)], *rest)
        np.testing.assert_allclose(new_vector, vector, atol=1e-4)
    assert (gallery.people(), gallery.identify("people/p1/3.pgm", aligned=True)) == before
