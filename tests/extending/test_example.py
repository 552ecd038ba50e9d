"""docs/examples/own_network.py, as a user runs it: outside the checkout, in processes of its own."""

import ast
import json
import shutil
from pathlib import Path

import pytest

import facejax

pytestmark = pytest.mark.compiles
EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "own_network.py"


def test_it_is_short_and_uses_only_public_names():
    text = EXAMPLE.read_text(encoding="utf-8")
    nodes = list(ast.walk(ast.parse(text)))
    used = {node.attr for node in nodes if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "facejax"}
    assert len(text.splitlines()) <= 80
    assert "from facejax" not in text and "import facejax." not in text
    assert {"train", "save_model"} < used <= set(facejax.__all__)


@pytest.mark.slow
@pytest.mark.parametrize(("devices", "whole_photographs"), [(1, True), (4, False)])
@pytest.mark.long
def test_it_trains_a_model_that_the_commands_use(python, orl, tmp_path, request, devices, whole_photographs):
    if whole_photographs:
        request.getfixturevalue("real")  # For the detector.
    people, crops = (orl, []) if whole_photographs else ("demo", ["--template", "orl"])
    shutil.copy(EXAMPLE, tmp_path)
    python("own_network.py", people, "out", cwd=tmp_path, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES=str(devices))

    def command(*words, status=0, plugin=("--plugin", "own_network.py")):
        done = python("-m", "facejax", *words, *crops, "--model", "out", *plugin, "--json", cwd=tmp_path, status=status)
        return json.loads(done.stdout) if done.stdout else done.stderr

    first, second, stranger = orl / "s5" / "1.pgm", orl / "s5" / "5.pgm", orl / "s14" / "1.pgm"
    assert command("verify", first, second)["same"]
    assert not command("verify", first, stranger, status=1)["same"]
    assert command("enroll", "g.db", first, "--name", "Ada")["added"] == 1
    assert command("identify", "g.db", second)["faces"][0]["name"] == "Ada"
    assert command("evaluate", orl)["accuracy"] > 0.9
    (line,) = command("verify", first, second, status=2, plugin=()).splitlines()
    assert "'small_cnn'" in line and "--plugin" in line
