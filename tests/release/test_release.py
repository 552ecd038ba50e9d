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
from facejax.preference.ranker import save_ranker
from tests.release import answers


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
def test_the_answers_are_the_same(recorded, question, request, capsys):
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


def test_a_gallery_is_stored_with_the_same_fields(recorded):
    def contents(path):
        with closing(sqlite3.connect(path)) as database:
            columns = [database.execute(f"PRAGMA table_info({table})").fetchall() for table in ("model", "faces")]
            version = database.execute("SELECT * FROM pragma_application_id, pragma_user_version").fetchall()
            model = database.execute("SELECT name, fingerprint FROM model").fetchall()
            digest, vector = database.execute("SELECT digest, vector FROM faces WHERE name = 'p2'").fetchone()
        return (columns, version, model, digest), np.frombuffer(vector, "<f4")

    facejax.Gallery("again.db", "dlib").enroll("people/p2/0.pgm", "p2", aligned=True)
    (fields, vector), (expected_fields, expected_vector) = contents("again.db"), contents("dlib.db")
    assert fields == expected_fields
    np.testing.assert_allclose(vector, expected_vector, atol=1e-4)
