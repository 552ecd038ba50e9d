import json
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from filelock import FileLock
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier

import facejax
from facejax.io.checkpoints import saved_steps

pytestmark = pytest.mark.compiles


def results(folder):
    return json.loads((folder / "results.json").read_text())


@pytest.mark.parametrize(("name", "charts"), [("deepid", 8), ("triplet", 7), ("eigenfaces", 1)])
def test_a_run_leaves_results_config_model_and_report(finished_run, name, charts):
    folder = finished_run(name)
    assert 0.8 < results(folder)["accuracy"] < 1
    assert json.loads((folder / "config.json").read_text())["data"] == "demo"
    assert (folder / "report.html").read_text().count('src="data:image/png') == charts
    assert facejax.load_model(folder).threshold > 0


@pytest.mark.slow
@pytest.mark.long
def test_a_run_killed_with_sigkill_resumes_to_the_same_result(finished_run, small_command, python, tmp_path):
    unbroken, command = finished_run("deepid"), [*small_command("deepid", tmp_path), "--config.checkpoint_seconds=0"]
    with subprocess.Popen([sys.executable, *command]) as process:
        while not saved_steps(tmp_path / "checkpoints" / "patches") and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    step = saved_steps(tmp_path / "checkpoints" / "patches")[-1]
    assert step < 60
    assert f"resuming at step {step}" in python(*command).stderr
    assert facejax.load_model(tmp_path).fingerprint == facejax.load_model(unbroken).fingerprint
    assert results(tmp_path)["scorers"] == results(unbroken)["scorers"]
    assert (
        len({(folder / "checkpoints" / "patches" / "metrics.jsonl").read_text() for folder in (tmp_path, unbroken)})
        == 1
    )


def test_another_config_other_data_or_a_second_process_is_refused(python, orl, tmp_path):
    for person in ("s1", "s2", "s3"):
        shutil.copytree(orl / person, tmp_path / "people" / f"<i>{person}$")
    command = ["-m", "experiments.eigenfaces", "--workdir", tmp_path / "run", f"--config.data={tmp_path / 'people'}"]
    command.append("--config.aligned")
    assert "no thresholds, which take 4 people" in python(*command).stderr
    assert "energy was 0.95 and is now 0.5" in python(*command, "--config.energy=0.5", status=2).stderr
    with FileLock(tmp_path / "run" / ".lock"):
        assert "in use" in python(*command, status=2).stderr
    (tmp_path / "people" / "<i>s1$" / "1.pgm").unlink()
    assert "data was" in python(*command, status=2).stderr


@pytest.mark.parametrize(
    "flag", ["--config.stepz=1", "--config.train.steps=0.5", "--config.data=nowhere", "--config.train.mining=x"]
)
def test_a_bad_setting_is_one_line(python, tmp_path, flag):
    (line,) = python("-m", "experiments.triplet", flag, status=2, cwd=tmp_path).stderr.splitlines()
    assert line.startswith("error: ")


@pytest.mark.long
def test_fine_tuning_goes_on_from_another_run(finished_run, python, tmp_path):
    start = finished_run("triplet")
    python(
        "-m",
        "experiments.triplet",
        "--workdir",
        tmp_path,
        "--preset=finetune",
        f"--config.init={start}",
        "--config.train.steps=10",
        "--config.pair_head.steps=0",
    )
    before, after = (facejax.load_model(folder).variables["network"]["params"]["conv0"] for folder in (start, tmp_path))
    tuning = results(tmp_path)["fine_tuning"]
    assert tuning["before"]["accuracy"] == results(start)["scorers"]["cosine"]["accuracy"]
    assert tuning["before"]["validation_separation"] != tuning["after"]["validation_separation"]
    assert results(tmp_path)["accuracy"] == tuning[tuning["kept"]]["accuracy"]
    assert np.abs(after - before).max() < 1e-3 and np.array_equal(after, before) == (tuning["kept"] == "before")
    assert "Fine-tuning took the accuracy" in (tmp_path / "report.html").read_text()


@pytest.mark.slow
@pytest.mark.long
def test_the_ablations_make_their_table(python, tmp_path):
    small = (
        "train.steps=10",
        "train.batch_size=8",
        "verifier.steps=2",
        "verifier.batch_size=4",
        "model.widths=4,4,4,4",
    )
    done = python("-m", "experiments.ablation", "--workdir", tmp_path, *(f"--config.{x}" for x in small))
    areas = {name: row["test"]["auc"] for name, row in results(tmp_path)["ablations"].items()}
    assert areas["softmax over the people"] == areas["unchanged"]  # Which is what the default does.
    assert len(set(areas.values())) == 5
    assert done.stdout.count("% to ") == 14


def test_eigenfaces_agrees_with_scikit_learn(finished_run, orl):
    x = np.array(
        [[facejax.read_image(orl / f"s{p}" / f"{n}.pgm")[..., 0].ravel() for n in range(1, 11)] for p in range(1, 41)],
        float,
    )
    train, test, labels = x[:, :5].reshape(200, -1), x[:, 5:].reshape(200, -1), np.arange(200) // 5
    pca, folder = PCA(0.95, svd_solver="full").fit(train), finished_run("eigenfaces")
    assert results(folder)["components"] == pca.n_components_
    stored, probes = (
        pca.transform((part + part.reshape(200, 112, 92)[..., ::-1].reshape(200, -1)) / 2) for part in (train, test)
    )
    assert results(folder)["accuracy"] == KNeighborsClassifier(1).fit(stored, labels).score(probes, labels)
    rebuilt = np.clip(pca.inverse_transform(pca.transform(test[:1])), 0, 255).reshape(112, 92)
    np.testing.assert_allclose(facejax.reconstruct(orl / "s1" / "6.pgm", folder, aligned=True), rebuilt, atol=0.6)
    assert facejax.Gallery(folder / "gallery.db").people() == {f"s{person}": 5 for person in range(1, 41)}


def test_eigenfaces_with_eye_files_reaches_ninety_percent(real, python, tmp_path):
    python(
        "-m",
        "experiments.eigenfaces",
        "--workdir",
        tmp_path / "run",
        f"--config.data={real / 'orl'}",
        FACEJAX_HOME=str(tmp_path),
    )
    assert results(tmp_path / "run")["accuracy"] >= 0.9
