import re
import shutil
from pathlib import Path

import facejax

ROOT = Path(__file__).parent.parent


def test_the_python_examples_run(lfw, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("people/Ada").mkdir(parents=True)
    for number, name in enumerate(("party.jpg", "people/Ada/1.jpg", "people/Ada/2.jpg"), 1):
        shutil.copy(lfw("Abel_Pacheco", number), name)
    names = {}
    for example in re.findall(
        r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(encoding="utf-8"), re.DOTALL
    ):
        exec(example, names)
    assert names["verdict"] and names["matches"][0].name == "Ada"
    assert names["stats"]["triplets"] == 4


def test_every_public_name_exists():
    assert all(getattr(facejax, name) for name in facejax.__all__)
