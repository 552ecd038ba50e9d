"""Every test works under a FACEJAX_HOME of its own, and downloads nothing.

Tests on real photographs run when FACEJAX_TEST_DATA names a folder with `data/` and `models/`.
"""

import os
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock
from hypothesis import settings
from PIL import Image

import facejax
from facejax.data.demo import demo_source
from facejax.data.faceset import prepare
from facejax.detection.align import head_crop
from facejax.detection.yunet import YUNET
from facejax.home import home
from facejax.io.dlib_weights import DLIB_RESNET
from facejax.io.images import read_image

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
ROOT = Path(__file__).parent.parent
REAL = Path(os.environ["FACEJAX_TEST_DATA"]).resolve() if os.environ.get("FACEJAX_TEST_DATA") else None
SMALL = {
    "deepid": [
        "--config.model.patches=1,4",
        "--config.train.steps=60",
        "--config.train.batch_size=32",
        "--config.verifier.steps=20",
    ],
    "triplet": ["--config.train.steps=60", "--config.train.people=8", "--config.pair_head.steps=20"],
    "eigenfaces": [],
}


@pytest.fixture(scope="session")
def common(tmp_path_factory):
    """A folder that parallel workers share."""
    return (
        tmp_path_factory.getbasetemp().parent if "PYTEST_XDIST_WORKER" in os.environ else tmp_path_factory.getbasetemp()
    )


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FACEJAX_HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.setenv("PYTHONPATH", str(ROOT))
        weights = f"face_recognition_models/models/{DLIB_RESNET.name}"
        shutil.copy(metadata.distribution("face_recognition_models").locate_file(weights), home("models"))
        if REAL:
            shutil.copy(REAL / "models" / YUNET.name, home("models"))
        facejax.speed_up()
        yield


@pytest.fixture(scope="session")
def real():
    if not REAL:
        pytest.skip("needs FACEJAX_TEST_DATA")
    return REAL / "data"


@pytest.fixture(scope="session")
def lfw(real):
    """The path of a person's n-th LFW photograph."""
    return lambda name, number: real / "lfw" / "lfw-deepfunneled" / name / f"{name}_{number:04}.jpg"


@pytest.fixture(scope="session")
def demo_faces():
    return prepare(demo_source().photos, head_crop(80, 64, precut=True))


@pytest.fixture(scope="session")
def orl(tmp_path_factory):
    """The demo faces as a folder of people."""
    folder = tmp_path_factory.mktemp("orl")
    for photo in demo_source().photos:
        (folder / photo.person).mkdir(exist_ok=True)
        Image.fromarray(read_image(photo.content())[..., 0]).save(folder / photo.name)
    return folder


@pytest.fixture(scope="session")
def python():
    """Run Python in a process of its own, and require this exit status."""

    def run(*arguments, status=0, cwd=None, **environment):
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(
            command, capture_output=True, text=True, cwd=cwd, env=os.environ | environment, timeout=600
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def small_command():
    return lambda name, folder: ["-m", f"experiments.{name}", "--workdir", str(folder), *SMALL[name]]


@pytest.fixture(scope="session")
def finished_run(python, small_command, common):
    """The folder of a short run of an experiment, made once."""
    root = common / "runs"

    def run(name):
        with FileLock(common / f"{name}.lock"):
            if not (root / name / "results.json").exists():
                python(*small_command(name, root / name))
        return root / name

    return run


@pytest.fixture
def rng():
    return np.random.default_rng(0)
