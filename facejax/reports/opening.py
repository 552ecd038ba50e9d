"""How every report begins: its result in a line, and what was run."""

from collections.abc import Sequence

import jax

from facejax.data.faceset import FaceSet
from facejax.recognition.embedder import Embedder
from facejax.reports.page import Page
from facejax.runs.config import flatten, setting_text
from facejax.runs.folder import Run


def open_page(
    run: Run, title: str, lead: str, *, data: str, split: str, network: str, baseline: str, settings: Sequence[str]
) -> Page:
    """A page that says what was run. `settings` names the config's main keys."""
    page = Page(title, lead)
    page.section("What was run")
    page.definitions({"Data": data, "Split": split, "Network": network, "Baseline": baseline})
    values = flatten(run.config.to_dict())
    rows = ([name, setting_text(values[name]), run.keys[name].help] for name in settings if name in values)
    page.table(["setting", "value", "meaning"], rows)
    page.paragraph("config.json has every setting. To repeat the run, give this command in the same folder:")
    page.code(run.command)
    return page


def data_text(run: Run) -> str:
    """The sets that the run's config names."""
    text = "The demo faces (ORL)" if run.config.data == "demo" else run.config.data
    if other := run.config.get("eval_data"):
        text += f", tested on {other}"
    if "eval_data" in run.config and (pairs := run.config.pairs):  # The preference experiment's `pairs` is a number.
        text += f", with the pairs in {pairs}"
    return text


def faces_text(faces: FaceSet) -> str:
    """How many photographs and people a set has."""
    return f"{len(faces):,} photographs of {faces.count_people():,} people"


def network_text(name: str, model: Embedder) -> str:
    """A network's size, and what it takes and gives."""
    weights = sum(leaf.size for leaf in jax.tree.leaves(model.variables["network"].get("params", {})))
    size = f", with {weights:,} weights" if weights else ""
    return (
        f"{name}{size}. It turns a face of {model.crop.height} × {model.crop.width} pixels into {model.size:,} numbers."
    )
