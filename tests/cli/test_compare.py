import json

import numpy as np
import pytest


def test_seeds_share_their_test_pairs_and_a_line(experiment, run, orl, tmp_path):
    (tmp_path / "pairs.txt").write_text("".join(f"s{n} 1 2\ns{n} 3 s{n % 8 + 1} 4\n" for n in range(1, 9)))
    runs = {"a": ["components=2"], "b": ["components=2", "seed=1"], "c": ["components=9"], "d": ["split_seed=1"]}
    for name, settings in runs.items():
        experiment("eigenfaces", f"--workdir={name}", "crop=28,23", "pairs=pairs.txt", *settings)
    accuracy = {name: json.loads((tmp_path / name / "results.json").read_text())["accuracy"] for name in runs}
    results = tmp_path / "b" / "results.json"  # Eigenfaces draw nothing, so the second seed is given a spread.
    results.write_text(json.dumps({"accuracy": accuracy["b"] - 0.1}))

    rows, err = run("compare", "a", "b", "c", "./a", "--json")
    seeds, single = sorted(rows, key=lambda row: row["runs"])
    assert (seeds["runs"], seeds["settings"], single["settings"]) == (["a", "b"], {"components": 2}, {"components": 9})
    assert seeds["accuracy"] == pytest.approx(accuracy["a"] - 0.05)
    assert seeds["deviation"] == pytest.approx(np.std([0, 0.1], ddof=1))
    assert single["deviation"] is None and rows[0]["accuracy"] >= rows[1]["accuracy"] and not err
    assert "not all tested on the same pairs" in run("compare", "a", "d")[1]
    assert "nowhere: not a finished run" in run("compare", "a", "nowhere", status=2)[1]


def test_a_run_from_before_a_setting_existed_counts_as_one_at_its_default(experiment, run, orl, tmp_path):
    runs = {"old": [], "new": ["seed=1"], "other": ["split_seed=1"]}
    for name, settings in runs.items():
        experiment("eigenfaces", f"--workdir={name}", "crop=28,23", *settings)
    for record, newer in (("config.json", ("split_seed", "detector")), ("inputs.json", ("facejax_defaults",))):
        stored = json.loads((tmp_path / "old" / record).read_text())
        for name in newer:
            del stored[name]
        (tmp_path / "old" / record).write_text(json.dumps(stored))

    rows, _ = run("compare", "old", "new", "other", "--json")
    assert sorted((row["runs"], row["settings"]) for row in rows) == [
        (["old", "new"], {"split_seed": 0}),
        (["other"], {"split_seed": 1}),
    ]
