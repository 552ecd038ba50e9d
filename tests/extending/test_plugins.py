import json
import sys
from pathlib import Path

import flax.linen as nn
import pytest

import facejax

pytestmark = pytest.mark.compiles
PLUGIN = """
import flax.linen as nn
import jax.numpy as jnp

import facejax
from facejax.data.demo import demo_source


@facejax.register_network("flat")
class Flat(nn.Module):
    @nn.compact
    def __call__(self, faces):
        return nn.Dense(16)((faces[:, ::4, ::4, 0] / 128 - 1).reshape(len(faces), -1))


@facejax.register_loss("contrastive")
def contrastive(embeddings, labels):
    unit = embeddings / jnp.linalg.norm(embeddings, axis=1, keepdims=True)
    value = jnp.mean((unit @ unit.T - (labels[:, None] == labels)) ** 2)
    return value, {"contrastive": value}


@facejax.register_source("first")
def first(count):
    return demo_source().photos[: 10 * int(count)]


@facejax.register_protocol("count")
def count(job):
    return {"rows": len(job.embed(job.source.photos).embeddings), "label": "mine"}


facejax.register_template("wide", facejax.crop_template("orl", (56, 46)))
"""


@pytest.mark.slow
def test_an_experiment_and_the_commands_use_each_kind_of_registration(python, tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    settings = {
        "data": "first:16",
        "template": "wide",
        "model.network": "flat",
        "train.loss": "contrastive",
        "train.steps": 60,
        "train.people": 6,
        "train.warm_start": 0,
        "pair_head.steps": 0,
    }
    flags = [f"--config.{key}={value}" for key, value in settings.items()]
    python("-m", "experiments.triplet", "--workdir=run", "--plugin=mine.py", *flags, cwd=tmp_path)
    first, *_, last = map(json.loads, (tmp_path / "run/checkpoints/embedding/metrics.jsonl").read_text().splitlines())
    assert last["contrastive"] < 0.7 * first["contrastive"]
    assert json.loads((tmp_path / "run/model/facejax.json").read_text())["network"] == {"kind": "flat"}
    command = ("evaluate", "first:3", "--model=run", "--protocol=count", "--template=wide", "--json")
    printed = python("-m", "facejax", *command, "--plugin=mine", cwd=tmp_path).stdout  # As a module, this time.
    assert json.loads(printed) == {"rows": 30, "label": "mine"}


def test_an_installed_package_registers_through_its_entry_point(python, tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    (tmp_path / "mine-1.0.dist-info").mkdir()
    (tmp_path / "mine-1.0.dist-info" / "METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1.0\n")
    (tmp_path / "mine-1.0.dist-info" / "entry_points.txt").write_text("[facejax.plugins]\nmine = mine\n")
    script = f"import sys; sys.path.append({str(tmp_path)!r}); import facejax; print(facejax.new_model('flat', 'wide'))"
    assert "flat on 56 × 46 faces" in python("-c", script).stdout


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x = 1\n1 / 0", "ZeroDivisionError: division by zero"),
        ("import no_such_package", "no_such_package"),
        ("import facejax\nfacejax.register_loss('triplet')(len)", "already a loss called 'triplet'"),
        ("import facejax\nfacejax.register_network('n')(len)", "flax.linen.Module"),
        ("import facejax\n@facejax.register_network\nclass N: pass", "needs a name"),
        (None, "broken.py"),
    ],
)
def test_a_broken_plugin_is_one_line(run, monkeypatch, text, cause):
    monkeypatch.setattr(sys, "path", list(sys.path))
    if text:
        Path("broken.py").write_text(text)
    (line,) = run("verify", "a.jpg", "b.jpg", "--plugin", "broken.py", status=2)[1].splitlines()
    assert cause in line


@pytest.mark.parametrize("option", ["--template", "--protocol"])
def test_an_unknown_name_is_told_beside_the_known_ones(run, orl, option):
    (line,) = run("evaluate", orl, option, "nothing", status=2)[1].splitlines()
    assert "'nothing'" in line and ("arcface" in line or "identification" in line)


def test_a_network_without_a_name_is_refused_before_anything_is_written(tmp_path):
    class Nameless(nn.Module):
        def __call__(self, faces):
            return faces.mean((1, 2))

    with pytest.raises(facejax.FacejaxError, match=r"Nameless .*register_network"):
        facejax.save_model(facejax.new_model(Nameless(), "arcface"), tmp_path / "model")
    assert not list(tmp_path.iterdir())
