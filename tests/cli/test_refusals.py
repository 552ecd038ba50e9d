"""What cannot work ends in one line that names the cause."""

import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from sklearn.metrics import roc_curve

import facejax
from facejax.cli.guard import guarded
from facejax.ops.compiling import jit_inference
from facejax.ops.cpu import xla


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        ("triplet", "model.features=0"),
        ("triplet", "model.widths=8,0"),
        ("triplet", "model.widths=a,b"),
        ("triplet", "model.size=30.5"),
        ("triplet", f"seed={2**70}"),
        ("triplet", f"train.steps={2**40}"),
        ("deepid", "model.features=0"),
        ("deepid", "joint_bayesian.components=0"),
        ("deepid", "joint_bayesian.shrinkage=2"),
        ("eigenfaces", "test_share=1e300"),
        ("preference", "siamese.batch_size=0"),
        ("preference", f"seed={2**70}"),
    ],
)
def test_a_setting_out_of_range(experiment, name, setting):
    (line,) = experiment(name, setting, status=2).splitlines()
    assert setting.partition("=")[0] in line


@pytest.mark.parametrize("threshold", ["nan", "inf"])
def test_a_threshold_that_is_no_number(run, orl, threshold):
    photo = orl / "s1" / "1.pgm"
    records, errors = run("verify", photo, photo, "--aligned", "--json", "--threshold", threshold, status=2)
    assert not records and "finite" in errors


def test_a_false_accept_rate_beside_pairs_gives_the_true_accepts(run, orl, finished_run):
    pairs = [(p, n, q, 10) for p in range(1, 11) for n in range(1, 10) for q in (p, p + 1)]
    Path("pairs.txt").write_text("".join(f"s{p} {n} s{q} {m}\n" for p, n, q, m in pairs))
    model = finished_run("eigenfaces")
    command = ("evaluate", orl, "--pairs", "pairs.txt", "--model", model, "--aligned", "--json", "--false-accept-rate")
    first, second = (
        facejax.embed([orl / f"s{pair[side]}" / f"{pair[side + 1]}.pgm" for pair in pairs], model, aligned=True)
        for side in (0, 2)
    )
    same, closeness = [p == q for p, _, q, _ in pairs], -np.linalg.norm(first - second, axis=1)
    false, true, _ = roc_curve(same, closeness, drop_intermediate=False)
    for rate in (0.05, 0.3):
        assert run(*command, rate)[0][0]["tar_at_far"] == pytest.approx(true[false <= rate].max())
    assert "cannot be measured on 90 pairs" in run(*command, 0.001, status=2)[1]


@pytest.mark.parametrize(
    "allocate", [np.zeros, lambda size: jax.numpy.ones((2**25, size // 2**25)).block_until_ready()]
)
def test_running_out_of_memory(capsys, allocate):
    assert guarded(lambda: allocate(2**55)) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("error: out of memory")


def test_a_forked_pool_is_told_to_spawn_and_a_spawned_one_works(python, orl, tmp_path):
    (tmp_path / "pool.py").write_text(f"""if True:
        import multiprocessing, facejax

        def verify(number):
            return bool(facejax.verify(*["{orl}/s1/1.pgm"] * 2, aligned=True))

        if __name__ == "__main__":
            verify(0)
            for method in ("fork", "spawn"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    try:
                        print(pool.map_async(verify, [0]).get(120))
                    except facejax.FacejaxError as error:
                        print(error)
    """)
    forked, spawned = python(tmp_path / "pool.py").stdout.splitlines()
    assert 'get_context("spawn")' in forked and spawned == "[True]"


def test_offline_every_missing_file_is_named_at_once(python, orl, tmp_path):
    script = """if True:
        import facejax.io.downloads as downloads, facejax.cli.main as main
        def offline(*_): raise ConnectionError("offline")
        downloads._download = offline
        main.run()
    """
    line = python(
        "-c", script, "evaluate", "lfw", status=2, FACEJAX_HOME=str(tmp_path), FACEJAX_MODEL=""
    ).stderr.splitlines()[-1]
    for name in ("models/face_recognition_sface", "models/face_detection_yunet", "lfw/lfw.tgz", "lfw/pairsDevTest.txt"):
        assert line.count(f"put it at {tmp_path}/{name}") == 1


def test_an_xla_option_that_jax_lacks_is_left_out(monkeypatch):
    monkeypatch.setattr(xla, "INFERENCE_OPTIONS", {"xla_no_such_option": "true"})
    assert jit_inference()(lambda x: 2 * x)(21) == 42


def test_a_file_name_cannot_write_to_the_terminal(orl, python, tmp_path):
    (tmp_path / "photos").mkdir()
    shutil.copy(orl / "s1" / "1.pgm", tmp_path / "photos" / "a\nb\x1b[2J.pgm")
    (tmp_path / "photos" / "c\nerror: \x1b]0;x\x07.jpg").touch()
    facejax.Gallery(tmp_path / "g.db").enroll(orl / "s1" / "1.pgm", "Ada", aligned=True)
    done = python("-m", "facejax", "identify", "g.db", "photos", "--aligned", cwd=tmp_path, status=2)
    assert done.stdout == "photos/a\\nb\\x1b[2J.pgm: Ada at (0, 0)–(92, 112)\n"
    assert done.stderr.count("\n") == 1 and "\x1b" not in done.stderr
