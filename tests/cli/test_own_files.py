"""Nothing that facejax did not write is replaced, and what it writes about faces is private."""

import json
import shutil
from pathlib import Path

import pytest

import facejax
from experiments import eigenfaces
from facejax.runs.config import configure

pytestmark = pytest.mark.compiles
QUICK = ("crop=28,23", "components=4")


@pytest.mark.parametrize(
    "files",
    [
        {"config.json": '{"seed": 1}'},
        {"inputs.json": "[1, 2]"},
        {"config.json": '{"seed": 1}', "inputs.json": "{}"},
        {"config.json": configure(eigenfaces.KEYS, {}).to_json()},
        {"config.json": '{"seed": 1}', "results.json": "{}"},
        {"gallery.db": "mine"},
        {"report.html": "mine"},
    ],
    ids=",".join,
)
def test_a_workdir_with_the_users_own_files_is_refused(experiment, files):
    for name, text in files.items():
        Path(name).write_text(text)
    (line,) = experiment("eigenfaces", "--workdir=.", status=2).splitlines()
    assert "choose a new --workdir" in line
    assert {name: Path(name).read_text() for name in files} == files


def test_a_run_in_an_open_folder_is_private_and_keeps_what_the_user_adds(experiment):
    Path("run").mkdir(0o755)
    experiment("eigenfaces", "--workdir=run", *QUICK)
    assert not any(Path("run", name).stat().st_mode & 0o077 for name in ("report.html", "model", "gallery.db"))
    facejax.Gallery("run/gallery.db").forget("s7")
    Path("run/model/README").write_text("mine")
    experiment("eigenfaces", "--workdir=run", *QUICK)
    assert set(facejax.Gallery("run/gallery.db").people()) == {f"s{number}" for number in range(1, 41)} - {"s7"}
    assert Path("run/model/README").read_text() == "mine"


@pytest.mark.parametrize("name", ["config.json", "inputs.json"])
def test_an_emptied_record_is_one_line(experiment, finished_run, name):
    shutil.copytree(finished_run("eigenfaces"), "run")
    Path("run", name).write_text("")
    (line,) = experiment("eigenfaces", "--workdir=run", status=2).splitlines()
    assert f"{name} is damaged" in line


def test_checkpoint_seconds_does_not_change_the_default_workdir(experiment):
    for settings in (QUICK, (*QUICK, "checkpoint_seconds=5"), (*QUICK, "seed=1")):
        experiment("eigenfaces", *settings)
    assert sorted(json.loads(path.read_text())["seed"] for path in Path("runs").glob("*/config.json")) == [0, 1]


def test_outputs_that_the_user_did_not_name_replace_nothing(run, finished_run, orl):
    Path("6-reconstructed.png").write_text("mine")
    run("reconstruct", orl / "s1" / "6.pgm", "--model", finished_run("eigenfaces"), "--aligned")
    assert Path("6-reconstructed.png").read_text() == "mine" and Path("6-reconstructed-2.png").exists()


def test_lists_from_another_tool_are_kept(run, lfw):
    shutil.copytree(lfw("Abel_Pacheco", 1).parent, "people/Abel")
    Path("lfw_labels.txt").write_text("mine")
    assert "lfw_labels.txt: already exists" in run("lists", "people", "-o", ".", status=2)[1]
    assert Path("lfw_labels.txt").read_text() == "mine" and not Path("lfw_detect.txt").exists()
    for _ in range(2):
        run("lists", "people", "-o", "lists")
