"""From the rating page's server to the figure in the report."""

import json
import shutil
from collections import Counter
from itertools import combinations

import numpy as np
import pytest

import facejax
from benchmarks.rating import accuracy_on, answer, by_scores, serving, train
from facejax.preference.choices import wins_from_scores
from facejax.preference.faces import list_faces, parents, prepare_faces, some_pairs
from facejax.preference.features import load_features
from facejax.preference.fitting import Problem
from facejax.preference.record import read_record
from facejax.preference.selection import next_pair, selection_problem
from facejax.preference.session import Session
from facejax.preference.study import Study

QUICK = {"features": "pixels", "aligned": True, "cost": 0.3}


def copy_faces(orl, folder, count=40):
    (folder / "faces").mkdir(parents=True)
    return [
        shutil.copy(orl / f"s{person + 1}" / "1.pgm", folder / "faces" / f"{person:02}.pgm") for person in range(count)
    ]


def brightness(paths, rng):
    """A taste for bright photographs, with some whim."""
    values = np.array([facejax.read_image(path).mean() for path in paths])
    return values / values.std() + rng.normal(0, 0.5, len(paths))


def sit(folder, decide, count):
    with serving(folder / "faces", folder / "me.csv", features="pixels", aligned=True, seed=count) as server:
        answer(server, decide, count)


def write_choices(folder, wins):
    (folder / "me.csv").write_text("first,second,choice\n" + "".join(f"{a:02}.pgm,{b:02}.pgm,0\n" for a, b in wins))


@pytest.mark.long
def test_the_headline_is_the_accuracy_on_faces_kept_aside(orl, tmp_path, rng):
    errors = []
    for rater in range(3):
        folder, people = tmp_path / str(rater), rng.permutation(40) + 1
        names = [f"s{person}/{number}.pgm" for person in people for number in (1, 4, 9)]
        for name in names[:78]:
            (folder / "faces" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(orl / name, folder / "faces" / name)
        scores = brightness([orl / name for name in names], rng)
        sit(folder, by_scores(dict(zip(names, scores, strict=True))), 160 + rater)
        results = train(folder, **QUICK)
        truth = accuracy_on(folder / "run", [orl / name for name in names[78:]], scores[78:], aligned=True)
        assert results["interval_low"] < truth < results["interval_high"]
        assert results["above_chance"] and 80 <= results["test_pairs"] < 110
        errors.append(results["accuracy"] - truth)
    assert abs(np.mean(errors)) < 0.08  # Three raters leave about 0.04 of noise. Close calls would be 0.2 too low.


def test_thirty_coin_flips_give_counts_and_no_figure(orl, tmp_path, rng):
    copy_faces(orl, tmp_path)
    sit(tmp_path, lambda *_: rng.choice(["first", "second"]), 30)
    results = train(tmp_path, **QUICK)
    assert (results["accuracy"], results["above_chance"], results["choices"]) == (None, False, 30)
    report = (tmp_path / "run" / "report.html").read_text()
    assert "with the pairs in" not in report
    assert "No accuracy can be given" in report and f"{results['test_pairs']} random pairs of" in report


def test_seven_photographs_with_every_pair_answered_train(orl, tmp_path, rng):
    paths = copy_faces(orl, tmp_path, 7)
    scores = rng.normal(size=7)
    write_choices(tmp_path, wins_from_scores(scores, np.array(list(combinations(range(7), 2)))))
    results = train(tmp_path, features="pixels", aligned=True)
    assert (results["accuracy"], results["random_choices"]) == (None, 21)
    assert accuracy_on(tmp_path / "run", paths, scores, aligned=True) > 0.75


def test_a_file_without_a_record_has_a_figure_only_if_its_pairs_were_random(orl, tmp_path, rng):
    scores = brightness(copy_faces(orl, tmp_path), rng)
    write_choices(tmp_path, wins_from_scores(scores, some_pairs(rng, np.arange(40), 100)))
    assert train(tmp_path, **QUICK)["test_pairs"] == 100

    model = load_features("pixels")
    faces = prepare_faces(list_faces(tmp_path / "faces"), model.crop, aligned=True)
    problem, wins = selection_problem(model, model.embed_crops(faces), parents(faces)), np.empty((0, 2), int)
    for _ in range(100):  # As the page of 0.1.0 asked.
        wins = np.vstack([wins, wins_from_scores(scores, next_pair(problem, wins, wins, rng)[None])])
    write_choices(tmp_path, wins)
    results = train(tmp_path, **QUICK)
    assert (results["accuracy"], results["random_choices"]) == (None, 0)
    assert facejax.load_ranker(tmp_path / "run")

    sit(tmp_path, by_scores({f"{face:02}.pgm": score for face, score in enumerate(scores)}), 180)
    assert 40 <= train(tmp_path, **QUICK)["test_pairs"] < 65


def test_no_tested_person_is_in_the_training_that_it_tests(orl, tmp_path, rng, monkeypatch):
    for person in range(1, 21):
        shutil.copytree(orl / f"s{person}", tmp_path / "faces" / f"s{person}")
    names = [photo.name for photo in list_faces(tmp_path / "faces")]
    rows = [f"{names[a]},{names[b]},0\n" for a, b in some_pairs(rng, np.arange(200), 60)]
    (tmp_path / "me.csv").write_text("".join(rows))
    test, splits = Study._test, []
    monkeypatch.setattr(Study, "_test", lambda *given: splits.append(given[3:6]) or test(*given))
    results = train(tmp_path, **QUICK)
    for usable, wins, tested in splits:
        assert not {*np.flatnonzero(usable) // 10, *wins.ravel() // 10} & {*tested.ravel() // 10}
    assert sum(len(tested) for *_, tested in splits) == results["test_pairs"] == 60
    assert results["people"] <= 20 and not results["above_chance"]


def test_the_drawn_pairs_are_a_fair_sample_of_all_pairs(rng, tmp_path):
    problem = Problem(rng.normal(size=(4, 3)), np.repeat(np.arange(4)[:, None], 2, 1), np.full(4, np.nan))
    first_drawn = Counter()
    for seed in range(90):
        session = Session(problem, [f"{name}.jpg" for name in "abcd"], tmp_path / f"{seed}.csv", 6, seed)
        for action in ("first", "skip"):
            session.act(session.state()["turn"], action)
        first_drawn[read_record(tmp_path / f"{seed}.csv").drawn[0]] += 1
    assert len(first_drawn) == 6 and min(first_drawn.values()) >= 7  # Even the pair that is always picked first.


@pytest.mark.parametrize(("raters", "faces", "has_figure"), [(1, 40, False), (4, 40, True), (4, 7, False)])
def test_a_table_of_ratings_has_an_interval_or_no_figure(experiment, orl, tmp_path, rng, raters, faces, has_figure):
    paths = copy_faces(orl, tmp_path, faces)
    rows = [[path.name for path in paths], *(map(str, brightness(paths, rng)) for _ in range(raters))]
    (tmp_path / "ratings.csv").write_text("\n".join(map(",".join, rows)))
    settings = [f"{key}={value}" for key, value in QUICK.items()]
    experiment("preference", "--workdir=run", "data=faces", "ratings=ratings.csv", "curve=0", "pairs=200", *settings)
    results = json.loads((tmp_path / "run" / "results.json").read_text())
    assert (results["accuracy"] is not None) == has_figure
    if has_figure:
        assert results["accuracy"] == pytest.approx(np.mean(results["each"]))
        assert results["interval_high"] - results["interval_low"] > 0.1
