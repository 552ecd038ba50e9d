import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC, LinearSVC

import facejax
from facejax.cli.main import main
from facejax.models.preference import odd_rbf
from facejax.preference.choices import wins_from_scores
from facejax.preference.faces import kinds, list_faces, parents, prepare_faces, sides, some_pairs
from facejax.preference.features import load_features
from facejax.preference.fitting import Problem, fit_head
from facejax.preference.selection import next_pair
from facejax.preference.solvers import kernel_svm, linear_svm, logistic
from facejax.preference.study import Study, StudySettings, rater_taste

pytestmark = pytest.mark.compiles


@pytest.fixture
def differences(rng):
    d = rng.normal(size=(120, 6)).astype(np.float32) / 2
    return d * np.sign(d[:, :1] + 0.3 * rng.normal(size=(120, 1))).astype(np.float32)


@pytest.mark.parametrize("cost", [0.05, 20.0])
def test_solvers_agree_with_scikit_learn(differences, rng, cost):
    signs, costs, zeros = rng.choice([-1, 1], 120), np.full(120, cost), np.zeros(120)
    x, options = differences * signs[:, None], {"fit_intercept": False, "tol": 1e-8, "max_iter": 10**6}
    np.testing.assert_allclose(
        logistic(differences, costs, zeros),
        LogisticRegression(alpha=1 / cost, **options).fit(x, signs).coef_[0],
        atol=2e-3,
    )
    np.testing.assert_allclose(
        linear_svm(differences, costs, zeros, 1e-6),
        LinearSVC(C=cost, loss="hinge", **options).fit(x, signs).coef_[0],
        atol=1e-2,
    )
    both_ways = SVC(C=cost, gamma=0.25, tol=1e-6).fit(np.r_[differences, -differences], np.repeat([1, -1], 120))
    alphas, new = kernel_svm(odd_rbf(differences, differences, 0.25), costs, zeros, 1e-6), rng.normal(size=(30, 6)) / 2
    np.testing.assert_allclose(odd_rbf(new, differences, 0.25) @ alphas, both_ways.decision_function(new), atol=1e-2)


def problem(rng, count=60):
    coordinates = rng.normal(size=(count, 8)).astype(np.float32) / 3
    return Problem(coordinates, np.repeat(np.arange(count)[:, None], 2, 1), np.full(count, np.nan))


@pytest.mark.parametrize("method", ["logistic", "svm", "rbf"])
def test_a_taste_carries_over_to_new_faces_and_swapping_flips_it(rng, method):
    faces = problem(rng)
    head = fit_head(faces, wins_from_scores(faces.coordinates[:, 0], some_pairs(rng, np.arange(60), 900)), method)
    a, b = rng.normal(size=(2, 300, 8)).astype(np.float32) / 3
    assert np.mean((head(a, b) > 0) == (a[:, 0] > b[:, 0])) > 0.9
    np.testing.assert_allclose(head(a, b), -head(b, a), atol=1e-5)


def test_the_prior_answers_before_any_choice(rng):
    faces = problem(rng)
    weights = fit_head(replace(faces, consensus=faces.coordinates[:, 2]), np.empty((0, 2), int)).params["weights"]
    assert weights[2] > 0.98 * np.linalg.norm(weights) > 0


def test_pairs_are_never_repeated_kinds_take_turns_and_sides_are_random(rng):
    faces, asked = (
        replace(problem(rng, 8), family=np.array([[0, 0], [1, 1], [2, 2], [3, 3], [0, 1], [1, 2], [2, 3], [0, 3]])),
        np.empty((0, 2), int),
    )
    while (pair := next_pair(faces, asked, asked, rng)) is not None:
        asked = np.vstack([asked, pair])
    assert len({frozenset(pair) for pair in asked.tolist()}) == len(asked) == 28
    assert kinds(faces.family, asked[:6]).tolist() == [0, 1, 2] * 2
    assert 6 < np.sum(asked[:, 0] < asked[:, 1]) < 22


def test_averages_are_half_of_each_parent_and_never_cross_a_split(orl, tmp_path):
    (tmp_path / "in").mkdir()
    for person in range(1, 5):
        shutil.copy(orl / f"s{person}" / "1.pgm", tmp_path / "in" / f"{person}.pgm")
    assert main(["average", str(tmp_path / "in"), "-o", str(tmp_path / "out"), "--count=6"]) == 0
    one, two, mixed = (np.asarray(Image.open(tmp_path / "out" / f"{name}.png"), float) for name in ("1", "2", "1+2"))
    assert np.abs((one + two) / 2 - mixed).max() <= 0.5
    faces = prepare_faces(list_faces(tmp_path / "out"), load_features("pixels").crop, aligned=True)
    held = faces.labels()[np.isin(faces.names, ["1.png", "2.png"])]
    assert [set(faces.names[side]) for side in sides(parents(faces), held)] == [
        {"3.png", "4.png", "3+4.png"},
        {"1.png", "2.png", "1+2.png"},
    ]


@pytest.mark.parametrize("method", ["logistic", "rbf"])
def test_no_rating_of_a_held_out_face_reaches_training(rng, tmp_path, monkeypatch, method):
    settings, features = StudySettings(curve=False, method=method), load_features("pixels")
    study, fits = Study(prepare_faces(list_faces("demo")[::10], features.crop), features, settings), []
    fit = study.fit
    monkeypatch.setattr(
        study,
        "fit",
        lambda taste, wins, usable, *rest: fits.append((usable, fit(taste, wins, usable, *rest))) or fits[-1][1],
    )
    ratings = rng.normal(size=(9, 40))
    study.measure(rater_taste(ratings, 0, prior=True), 0, tmp_path)
    usable = fits[0][0]
    ratings[:, ~usable] = 5 * rng.normal(size=(9, 8))
    study.measure(rater_taste(ratings, 0, prior=True), 0, tmp_path)
    assert np.array_equal(*(ranker.scores_of(study.embeddings) for _, ranker in fits))


def test_the_demo_says_that_its_rater_is_simulated(python, orl, tmp_path, capsys):
    assert "simulated" in python("-m", "experiments.preference", "--workdir", tmp_path, "--config.draws=2").stdout
    assert json.loads((tmp_path / "results.json").read_text())["accuracy"] > 0.7
    assert main(["rank", str(tmp_path), str(orl / "s1"), str(orl / "s5"), "--json"]) == 0
    ranked = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [row["path"] for row in ranked] == [
        str(path) for path, _ in facejax.rank(tmp_path, [orl / "s1", orl / "s5"])
    ]
    assert [row["score"] for row in ranked] == sorted((row["score"] for row in ranked), reverse=True)


@pytest.mark.long
def test_the_siamese_network_fine_tunes_shared_branches_and_stays_odd(python, finished_run, orl, tmp_path):
    start = finished_run("triplet")
    flags = [
        f"--config.features={start}",
        "--config.method=siamese",
        "--config.siamese.steps=10",
        "--config.draws=1",
        "--config.curve=false",
    ]
    python("-m", "experiments.preference", "--workdir", tmp_path, *flags)
    ranker, a, b = facejax.load_ranker(tmp_path), orl / "s1" / "1.pgm", orl / "s9" / "1.pgm"
    before, after = (
        model.variables["network"]["params"]["conv0"] for model in (facejax.load_model(start), ranker.features)
    )
    assert 0 < np.abs(after - before).max() < 1e-3
    assert np.any(ranker.head.params["Dense_1"]["kernel"])
    assert ranker.compare(a, b) == pytest.approx(-ranker.compare(b, a), abs=1e-5)
    assert ranker.compare(a, b) != 0


def test_other_peoples_ratings_of_other_faces_start_a_new_person(python, orl, rng, tmp_path):
    names, brightness = [f"{person}.pgm" for person in range(1, 41)], {}
    for folder, photo in (("mine", "1.pgm"), ("rated", "7.pgm")):
        (tmp_path / folder).mkdir()
        paths = [
            shutil.copy(orl / f"s{person}" / photo, tmp_path / folder / name) for person, name in enumerate(names, 1)
        ]
        brightness[folder] = np.array([facejax.read_image(path).mean() for path in paths])
    (tmp_path / "ratings.csv").write_text(",".join(names) + "\n" + ",".join(map(str, brightness["rated"])))
    wins = wins_from_scores(brightness["mine"], some_pairs(rng, np.arange(40), 150))
    (tmp_path / "me.csv").write_text("".join(f"{names[a]},{names[b]},0\n" for a, b in wins))
    settings = {
        "data": "mine",
        "choices": "me.csv",
        "prior_ratings": "ratings.csv",
        "prior_data": "rated",
        "features": "pixels",
        "aligned": True,
    }
    flags = [f"--config.{key}={value}" for key, value in {**settings, "cost": 1e-9, "curve": False}.items()]
    python("-m", "experiments.preference", "--workdir=run", *flags, cwd=tmp_path)
    scores = facejax.load_ranker(tmp_path / "run").scores(tmp_path / "mine")  # At that cost, from the prior alone.
    assert np.corrcoef(scores, brightness["mine"])[0, 1] > 0.9
