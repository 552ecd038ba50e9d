"""A full disk and several writers at once, through the commands. A limit on the size of files stands for the disk."""

import json
import resource
import subprocess
import sys

import numpy as np
import pytest

import facejax
from facejax.io.checkpoints import saved_steps
from facejax.preference.fitting import Problem
from facejax.preference.session import Session

pytestmark = pytest.mark.slow


@pytest.fixture
def on_full_disk(python, tmp_path):
    """Run a module that may write no file past this size. It must fail with one line."""

    def run(size, module, *arguments, **environment):
        script = f"""if True:
            import resource, runpy
            resource.setrlimit(resource.RLIMIT_FSIZE, ({size}, {size}))
            runpy.run_module({module!r}, run_name="__main__")
        """
        errors = python("-Bc", script, *arguments, status=2, cwd=tmp_path, **environment).stderr
        assert "Traceback" not in errors and "Warning" not in errors, errors
        assert not list(tmp_path.rglob(".partial-*"))
        (line,) = (line for line in errors.splitlines() if line.startswith("error: "))
        return line

    return run


def test_four_commands_enrolling_at_once_keep_every_face(orl, tmp_path):
    command = [sys.executable, "-m", "facejax", "enroll", tmp_path / "g.db", "--aligned", "--model=dlib", "--json"]
    names = [f"s{number}" for number in range(1, 5)]
    writers = [subprocess.Popen([*command, orl / name, "--name", name], stdout=subprocess.PIPE) for name in names]
    assert [json.loads(writer.communicate()[0])["added"] for writer in writers] == [10] * 4
    assert facejax.Gallery(tmp_path / "g.db").people() == dict.fromkeys(names, 10)


def test_a_full_disk_keeps_the_gallery_and_the_last_embeddings(on_full_disk, python, orl, tmp_path):
    gallery = facejax.Gallery(tmp_path / "g.db", "dlib")
    gallery.enroll(orl / "s1", "Ada", aligned=True)
    more = ("enroll", "g.db", orl / "s2", orl / "s3", "--name", "Bo", "--aligned")
    assert "g.db" in on_full_disk((tmp_path / "g.db").stat().st_size, "facejax", *more)
    assert gallery.people() == {"Ada": 10}
    python("-m", "facejax", *more, cwd=tmp_path)
    assert gallery.people() == {"Ada": 10, "Bo": 20}

    (tmp_path / "e.npz").write_text("old")
    assert "e.npz" in on_full_disk(2000, "facejax", "embed", orl / "s1", "-o", "e.npz", "--aligned")
    assert (tmp_path / "e.npz").read_text() == "old"


@pytest.mark.long
def test_a_full_disk_during_preparation_or_a_checkpoint(on_full_disk, python, tmp_path):
    settings = ("train.steps=20", "train.people=4", "model.widths=8,64", "pair_head.steps=0")
    command = ("experiments.triplet", "--workdir=run", *(f"--config.{setting}" for setting in settings))
    home = {"FACEJAX_HOME": str(tmp_path / "home"), "JAX_COMPILATION_CACHE_DIR": ""}
    home["JAX_PLATFORMS"] = "cpu"  # A GPU's compiler writes temporary files, which the limit would stop first.
    assert "prepared" in on_full_disk(100_000, *command, **home)
    python("-m", *command, "--config.train.learning_rate=0", "--workdir=other", cwd=tmp_path, **home)
    assert "checkpoints" in on_full_disk(20_000, *command, **home)
    assert not saved_steps(tmp_path / "run" / "checkpoints" / "embedding")
    assert "Warning" not in python("-m", *command, cwd=tmp_path, **home).stderr
    assert facejax.load_model(tmp_path / "run").size == 128


def test_a_compiled_program_that_was_cut_short_is_replaced(python, tmp_path):
    script = "import facejax, jax; facejax.speed_up(); print(jax.jit(lambda x: 2 * x)(21))"
    home = {"FACEJAX_HOME": str(tmp_path), "JAX_COMPILATION_CACHE_DIR": ""}
    python("-c", script, **home)
    (program,) = (tmp_path / "compiled").glob("*-cache")
    program.write_bytes(program.read_bytes()[:100])
    done = python("-c", script, **home)
    assert done.stdout == "42\n" and "Warning" not in done.stderr
    assert program.stat().st_size > 100


def test_a_choice_that_finds_the_disk_full_is_not_counted(rng, tmp_path):
    problem = Problem(rng.normal(size=(4, 3)), np.repeat(np.arange(4)[:, None], 2, 1), np.full(4, np.nan))
    session = Session(problem, [f"{name}.jpg" for name in "abcd"], tmp_path / "me.csv", goal=5)
    session.act(session.state()["turn"], "first")
    before, text, limits = session.state(), (tmp_path / "me.csv").read_text(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(text), limits[1]))
    try:
        with pytest.raises(OSError):
            session.act(before["turn"], "second")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (session.state(), (tmp_path / "me.csv").read_text()) == (before, text)
    assert session.act(before["turn"], "second") and session.state()["done"] == 2
