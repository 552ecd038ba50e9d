"""SIGTERM, as Slurm and Docker send it, does what Ctrl-C does."""

import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from PIL import Image

from facejax.io.checkpoints import saved_steps
from facejax.style.demo import demo_content

pytestmark = pytest.mark.slow


def terminated(arguments, ready, folder):
    """Run Python until `ready`, send SIGTERM twice as `timeout` does, and give the exit status."""
    with subprocess.Popen([sys.executable, *map(str, arguments)], cwd=folder) as process:
        while not ready() and process.poll() is None:
            time.sleep(0.01)
        process.terminate()
        process.terminate()
    assert not list(folder.rglob(".partial-*"))
    return process.returncode


def has_lines(path):
    return lambda: path.exists() and path.stat().st_size


@pytest.mark.long
def test_training_writes_a_checkpoint(tmp_path):
    settings = ("train.steps=100000", "train.people=4", "model.widths=8,8", "checkpoint_seconds=9999")
    arguments = ["-m", "experiments.triplet", "--workdir=run", *(f"--config.{setting}" for setting in settings)]
    stage = tmp_path / "run" / "checkpoints" / "embedding"
    assert terminated(arguments, has_lines(stage / "metrics.jsonl"), tmp_path) == 130
    assert saved_steps(stage)[0] >= 10


def test_a_program_that_calls_train_is_saved_and_then_ends(tmp_path):
    script = """if True:
        import numpy, optax
        from facejax.training.loop import train
        from facejax.training.update import Task
        objective = lambda params, extras, *_: (params["w"] ** 2, (extras, {}))
        task = Task(objective, optax.sgd(0.1), lambda *_: {"x": numpy.zeros(1)}, 10**9)
        train(task, {"w": numpy.float32(1)}, {}, "run", 0, 9999)
    """
    assert terminated(["-c", script], has_lines(tmp_path / "run" / "metrics.jsonl"), tmp_path) == -signal.SIGTERM
    assert saved_steps(tmp_path / "run")[0] >= 10


def test_stylize_writes_its_picture_and_a_checkpoint(narrow_vgg, tmp_path):
    Image.fromarray(demo_content()).save(tmp_path / "a.png")
    Image.fromarray(np.rot90(demo_content()) // 2).save(tmp_path / "b.png")
    settings = [
        "--size=48",
        "--steps=99999",
        "--target-loss=1e-9",
        "--save-every=5",
        f"--weights={narrow_vgg['vgg16']}",
    ]
    arguments = ["-m", "facejax", "stylize", "a.png", "b.png", "-o", "out.png", *settings]
    assert terminated(arguments, (tmp_path / "out-step5.png").exists, tmp_path) == 130
    assert Image.open(tmp_path / "out.png").size == (41, 48)
    assert saved_steps(tmp_path / "out.png.resume")[0] >= 5


def test_a_command_leaves_no_draft(orl, tmp_path):
    arguments = ["-m", "facejax", "embed", orl, orl, "-o", "e.npz", "--aligned"]
    assert terminated(arguments, lambda: list(tmp_path.glob(".partial-*")), tmp_path) == 130
    assert not list(tmp_path.iterdir())
