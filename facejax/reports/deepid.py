"""DeepID's report."""

import jax
import jax.numpy as jnp
import numpy as np

from facejax.data.splits import Split
from facejax.evaluation.scorers import Assessment
from facejax.ops.patches import cut
from facejax.reports.figures import curves, panels, picture_grid
from facejax.reports.verification import verification_page
from facejax.runs.folder import Run
from facejax.training.loop import read_history


def write_report(run: Run, split: Split, assessment: Assessment) -> None:
    """Write a DeepID run's `report.html`."""
    page = verification_page("DeepID", split, assessment)
    model = assessment.model
    results = assessment.results
    names = list(results["patches"])
    accuracies = list(results["patches"].values())
    face = jnp.asarray(split.test.pixels(slice(1)).transpose(3, 1, 2, 0), jnp.float32)
    patches = jax.jit(jax.vmap(lambda box: cut(face, box, model.network.patch_size)))(jnp.array(model.network.boxes))
    images = list(np.asarray(patches)[..., 0].transpose(0, 2, 3, 1))
    page.section(f"The {len(names)} patches of a face", figure=picture_grid(images, names, 9))

    figure, (plot,) = panels(1, 1 + 0.18 * len(names))
    plot.barh(names, accuracies)
    plot.axvline(results["scorers"]["cosine"]["accuracy"], color="black", linestyle="--")
    plot.set(xlim=(0.5, 1), ylim=(len(names) - 0.4, -0.6), xlabel="accuracy")
    page.section("Accuracy of each patch", "By cosine distance. The line is all patches together.", figure)

    history = read_history(run.stage("patches"))
    shown = ["identity_loss", "accuracy", "stage_loss", "similarity_loss", "similarity_margin"]
    page.section(
        "Training the patch networks", "The mean over the networks, on training batches.", curves(history, shown)
    )
    if history := read_history(run.stage("verifier")):
        page.section("Training the verifier", figure=curves(history, ["loss", "accuracy"]))
    page.write(run.folder / "report.html")
