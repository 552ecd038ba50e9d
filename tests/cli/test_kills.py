"""SIGKILL at random moments. FACEJAX_TEST_KILLS sets how many times in each test."""

import json
import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest

import facejax
from facejax.data.faceset import prepare
from facejax.data.layout import folder_photos
from facejax.detection.align import head_crop
from facejax.io.checkpoints import saved_steps

pytestmark = pytest.mark.slow

KILLS = int(os.environ.get("FACEJAX_TEST_KILLS", 2))


@pytest.fixture
def kill(rng):
    def kill(script, *arguments, within=None, **environment):
        """Kill the script at most `within` seconds after it prints "ready", or let it finish.

        Gives the seconds that it worked for, the lines that it printed, and whether it was cut short.
        """
        command = [sys.executable, "-uc", script, *map(str, arguments)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | environment) as process:
            assert process.stdout.readline() == "ready\n"
            started = time.monotonic()
            try:
                assert process.wait(within and rng.uniform(0, within)) == 0
            except subprocess.TimeoutExpired:
                process.kill()
            return time.monotonic() - started, process.stdout.read().split("\n")[:-1], process.wait() != 0

    return kill


@pytest.mark.long
def test_training(kill, tmp_path):
    script = """if True:
        import runpy, orbax.checkpoint, facejax.reports.triplet
        print("ready")
        runpy.run_module("experiments.triplet", run_name="__main__")
    """
    settings = ("checkpoint_seconds=0", "train.steps=100", "train.people=4", "model.widths=8,8", "pair_head.steps=20")

    def run(folder, **options):
        return kill(script, f"--workdir={tmp_path / folder}", *(f"--config.{x}" for x in settings), **options)

    def outcome(folder):
        results = json.loads((tmp_path / folder / "results.json").read_text())
        return facejax.load_model(tmp_path / folder).fingerprint, results["scorers"]

    seconds, kills, reached = run("unbroken")[0], 0, 0
    while kills < KILLS:
        killed = run("broken", within=seconds)[2]
        if killed:
            kills, before, reached = (
                kills + 1,
                reached,
                max(saved_steps(tmp_path / "broken/checkpoints/embedding") or [0]),
            )
            assert reached >= before
        else:  # Start afresh, so that later kills also land early in the run.
            assert outcome("broken") == outcome("unbroken")
            shutil.rmtree(tmp_path / "broken")
            reached = 0
    run("broken")
    assert outcome("broken") == outcome("unbroken")


def test_enrolment(kill, finished_run, orl, tmp_path):
    script = """if True:
        import sys, pathlib, itertools, numpy, facejax
        path, model, people, batch = sys.argv[1:]
        gallery, rng = facejax.Gallery(path, model), numpy.random.default_rng(int(batch))
        faces = [facejax.read_image(path) for path in pathlib.Path(people).glob("s1/*")]
        facejax.embed(faces, gallery.model, aligned=True)
        print("ready")
        for number in itertools.count():
            changed = [face ^ rng.integers(2, size=face.shape, dtype="u1") for face in faces]
            gallery.enroll(changed, f"{batch}-{number}", aligned=True)
            print(f"{batch}-{number}")
    """
    model, acknowledged = finished_run("triplet"), set()
    for batch in range(KILLS):
        acknowledged.update(kill(script, tmp_path / "g.db", model, orl, batch, within=1)[1])
    gallery = facejax.Gallery(tmp_path / "g.db", model)
    gallery.enroll(orl / "s14" / "1.pgm", "Ada", aligned=True)
    people = gallery.people()
    assert acknowledged <= set(people) and acknowledged
    assert people.pop("Ada") == 1 and set(people.values()) == {10}
    assert gallery.identify(orl / "s14" / "1.pgm", aligned=True)[0].name == "Ada"


def test_data_preparation(kill, lfw, tmp_path, monkeypatch):
    script = """if True:
        import sys, os, pathlib
        from facejax.data import faceset, layout
        from facejax.detection.align import head_crop
        print("ready")
        faceset.prepare(layout.folder_photos(pathlib.Path(sys.argv[1])), head_crop(40, 32))
        os._exit(0)
    """
    people, models = tmp_path / "people", os.environ["FACEJAX_HOME"] + "/models"
    shutil.copytree(lfw("Tiger_Woods", 1).parent, people / "Tiger")
    seconds = kill(script, people)[0]
    expected, kills = prepare(folder_photos(people), head_crop(40, 32)).pixels(), 0
    shutil.copytree(models, tmp_path / "home" / "models")
    monkeypatch.setenv("FACEJAX_HOME", str(tmp_path / "home"))
    while kills < KILLS:
        kills += kill(script, people, within=seconds)[2]
        np.testing.assert_array_equal(prepare(folder_photos(people), head_crop(40, 32)).pixels(), expected)
        assert not list((tmp_path / "home").rglob(".partial-*"))
        shutil.rmtree(tmp_path / "home" / "prepared")
