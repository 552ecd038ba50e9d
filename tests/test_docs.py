"""The manual's examples, run in order in a folder that holds what they name."""

import os
import re
import runpy
import shlex
import shutil
import socket
import subprocess
import sys
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import facejax
from benchmarks.video import write_video

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
NOT_RUN = ("pip ", ".ci/", "python -m benchmarks", "#SBATCH", "first=", "srun ")  # Those are CI itself, or need more.
SHORTER = {
    "experiments.deepid": "--config.model.patches=1 --config.train.steps=10 --config.verifier.steps=0",
    "experiments.triplet": "--config.train.steps=60 --config.train.people=8 --config.pair_head.steps=0",
    "experiments.preference": "--config.draws=1 --config.curve=false --config.cost=1",
    "facejax stylize": "--size 32 --steps 2",
    "facejax rate": "--no-browser",
}


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture
def folder(lfw, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("faces").mkdir()
    others = sorted(path.parent.name for path in lfw("x", 1).parent.parent.glob("B*/*_0003.jpg"))[:11]
    for name, person in {"Ada": "Abel_Pacheco", **{name: name for name in others}}.items():
        Path("people", name).mkdir(parents=True)
        for number in (1, 2):
            shutil.copy(shutil.copy(lfw(person, number), f"people/{name}/{number}.jpg"), f"faces/{name}{number}.jpg")
    shutil.copytree("people/Ada", "new-photos")
    for name, number in {"party": 3, "a": 1, "b": 1, "cat": 2, "painting": 4}.items():
        shutil.copy(lfw("Abel_Pacheco", number), f"{name}.jpg")
    Path("photos").mkdir()
    family = {"ada": ("Colin_Powell", 5), "bo": ("Serena_Williams", 4), "cy": ("Hugo_Chavez", 3)}
    for name, (person, count) in family.items():
        for number in range(1, count + 1):
            shutil.copy(lfw(person, number + 10), f"photos/{name}-{number}.jpg")
    wedding = np.hstack([facejax.read_image(lfw(person, 20)) for person in ("Colin_Powell", "Hugo_Chavez")])
    Image.fromarray(wedding).save("wedding.jpg")
    write_video("birthday.mp4", [wedding] * 4, 2)
    Path("me.csv").write_text(
        "first,second,choice\n" + "".join(f"{a},{b},0\n" for a, b in combinations(sorted(os.listdir("faces")), 2))  # noqa: PTH208
    )


def test_the_python_examples_run(folder):
    names = {}
    for example in (example for page in PAGES for example in examples(page, "python")):
        exec(example, names)
    assert names["verdict"] and names["matches"][0].name == "Ada"
    assert names["stats"]["triplets"] == 4


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page, "sh")], ids=lambda page: page.name)
def test_the_commands_run(page, folder, python, narrow_vgg):
    for line in "".join(examples(page, "sh")).replace(" && ", "\n").splitlines():
        if line.startswith((*NOT_RUN, "python -m pytest")) or "--process 1" in line:
            continue
        with socket.create_server(("127.0.0.1", 0)) as probe:  # One process stands for the two machines.
            line = re.sub(r"\S+:\d+ --processes 2", f"127.0.0.1:{probe.getsockname()[1]} --processes 1", line)
        if "--coordinator" in line and not socket.gethostbyname(socket.gethostname()).startswith("127."):
            continue
        extra = [flag for start, flags in SHORTER.items() if start in line for flag in flags.split()]
        extra += ["--weights", str(narrow_vgg["vgg16"])] * ("stylize" in line)
        words = [*shlex.split(re.sub("^facejax", "python -m facejax", line), comments=True)[1:], *extra]
        if "rate" not in words:
            python(*words)
            continue
        with subprocess.Popen([sys.executable, *words], stdout=subprocess.PIPE, text=True) as server:
            printed = server.stdout.readline()
            server.kill()
        assert "http://127.0.0.1" in printed
    if page.name == "albums.md":
        assert facejax.Gallery("family.db").people() == {"Ada": 4, "Bo Chen": 4, "Cy": 4}


def test_links_lead_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            text = target.read_text(encoding="utf-8").lower() if anchor else ""
            assert not anchor or f"# {anchor.replace('-', ' ')}\n" in text.replace("-", " ").replace(",", "")


def test_every_public_name_exists():
    assert all(getattr(facejax, name) for name in facejax.__all__)


def test_the_reference_is_what_the_docstrings_say():
    written = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    assert written == runpy.run_path(str(ROOT / "docs" / "make_reference.py"))["reference"]()
    assert all(f"### `facejax.{name}" in written for name in facejax.__all__ if name != "losses")
