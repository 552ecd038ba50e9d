"""DeepID's report."""

import jax
import jax.numpy as jnp
import numpy as np

from facejax.data.splits import Split
from facejax.evaluation.scorers import Assessment
from facejax.ops.patches import cut
from facejax.recognition.embedder import Embedder
from facejax.reports.figures import PERCENT, chart, curves
from facejax.reports.opening import network_text
from facejax.reports.verification import VALIDATION_CURVE, verification_page
from facejax.runs.folder import Run
from facejax.training.log import read_history

MAIN_SETTINGS = (
    "train.loss",
    "train.identity_weight",
    "train.steps",
    "train.batch_size",
    "train.optimiser",
    "train.learning_rate",
    "verifier.steps",
    "seed",
)
_LOGGED = {
    "identity_loss": "How badly a network tells the training people apart.",
    "accuracy": "The share of a batch that it gets right: faces for a softmax, or else pairs. It knows these people.",
    "stage_loss": "The identity loss of the earlier layers.",
    "similarity_loss": "DeepID2's loss, which draws one person's faces together.",
    "similarity_margin": "The distance beyond which that loss leaves two people alone.",
}


def network_of(model: Embedder) -> str:
    """The patch networks in a line."""
    return network_text(f"DeepID on {len(model.network.boxes)} of the 27 patches", model)


def write_report(run: Run, split: Split, assessment: Assessment) -> None:
    """Write a DeepID run's `report.html`."""
    model = assessment.model
    results = assessment.results
    page = verification_page(run, "DeepID", split, assessment, network_of(model), MAIN_SETTINGS)
    names = list(results["patches"])
    face = jnp.asarray(split.test.pixels(slice(1)).transpose(3, 1, 2, 0), jnp.float32)
    patches = jax.jit(jax.vmap(lambda box: cut(face, box, model.network.patch_size)))(jnp.array(model.network.boxes))
    page.section("The patches of a face", "Each has a network of its own, and is named by its place and its scale.")
    page.pictures(np.asarray(patches)[..., 0].transpose(0, 2, 3, 1), ([name] for name in names), 100)

    figure, plot = chart("accuracy on the test pairs", "", 1 + 0.18 * len(names))
    plot.barh(names, list(results["patches"].values()))
    plot.axvline(results["scorers"]["cosine"]["accuracy"], color="black", linestyle="--")
    plot.set(xlim=(0.5, 1), ylim=(len(names) - 0.4, -0.6))
    plot.xaxis.set_major_formatter(PERCENT)
    page.section("Accuracy of each patch", "By cosine distance. The line is all patches together.")
    page.charts({"Accuracy of each patch": figure})

    history = read_history(run.stage("patches"))
    page.section(
        "Training the patch networks",
        f"{history[-1]['step']:,} steps. The mean over the networks, on training batches. {VALIDATION_CURVE}",
    )
    page.charts(curves(history, [*_LOGGED, "validation_accuracy"]))
    page.definitions({key.replace("_", " ").capitalize(): text for key, text in _LOGGED.items() if key in history[0]})
    if history := read_history(run.stage("verifier")):
        page.section("Training the verifier", "On the pairs of validation people that it learns from.")
        page.charts(curves(history, ["loss", "accuracy"]))
    page.write(run.folder / "report.html")
