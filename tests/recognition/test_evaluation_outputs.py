import csv
from itertools import combinations

import numpy as np
import pytest
from sklearn.metrics import roc_curve

import facejax


@pytest.fixture
def evaluate(run, orl, finished_run):
    model = finished_run("eigenfaces")
    return lambda *more, **options: run("evaluate", orl, "--model", model, "--aligned", *more, **options)


def test_scores_roc_points_and_chosen_rates(evaluate, tmp_path):
    (results,), _ = evaluate("--scores=s.csv", "--roc=r.csv", "--false-accept-rate=0.1,0.01", "--json")
    with (tmp_path / "s.csv").open() as file:
        rows = list(csv.DictReader(file))
    same = [row["first"].split("/")[0] == row["second"].split("/")[0] for row in rows]
    assert same == [row["same"] == "1" for row in rows] and len(rows) == results["pairs"]
    false, true, _ = roc_curve(same, [-float(row["distance"]) for row in rows], drop_intermediate=False)
    np.testing.assert_allclose(np.loadtxt("r.csv", delimiter=",", skiprows=1)[:, 1:], np.c_[false, true])
    assert [point["tar_at_far"] for point in results["operating_points"]] == [
        true[false <= x].max() for x in (0.1, 0.01)
    ]

    assert evaluate("--pairs=s.csv", "--json")[0][0]["auc"] == results["auc"]
    before = (tmp_path / "s.csv").read_bytes()
    assert "destroy an input" in evaluate("--pairs=s.csv", "--scores=s.csv", status=2)[1]
    assert (tmp_path / "s.csv").read_bytes() == before


def test_each_groups_rates_are_those_of_all_its_pairs(evaluate, orl, finished_run, tmp_path):
    members = {"=young": range(1, 7), "old": range(7, 13), "alone": [13]}
    rows = [f"S{number},{group}\n" for group, numbers in members.items() for number in numbers]
    (tmp_path / "groups.csv").write_text("\ufeffName,Group\nNobody,old\n" + "".join(rows))
    (results,), err = evaluate("--groups=groups.csv", "--json")
    assert "270 photographs are in no group" in err
    assert results["groups"]["alone"] == {"people": 1, "photographs": 10}

    model = facejax.load_model(finished_run("eigenfaces"))
    embeddings = facejax.embed([orl / f"s{number}" for number in members["old"]], model, aligned=True)
    first, second = np.transpose(list(combinations(range(60), 2)))
    matched, same = (
        model.distances(embeddings[first], embeddings[second]) <= model.threshold,
        first // 10 == second // 10,
    )
    for name, expected in {"false_matches": matched[~same].mean(), "misses": 1 - matched[same].mean()}.items():
        figures = results["groups"]["old"][name]
        assert figures["rate"] == pytest.approx(expected)
        assert figures["interval_low"] <= expected < figures["interval_high"]

    (tmp_path / "groups.csv").write_text("s1,old\ns1,young\n")
    assert "line 2: s1 is in both old and young" in evaluate("--groups=groups.csv", status=2)[1]
