"""The ArcFace experiment's report."""

from facejax.data.splits import Split
from facejax.evaluation.scorers import Assessment
from facejax.reports.figures import curves
from facejax.reports.opening import network_text
from facejax.reports.verification import VALIDATION_CURVE, verification_page
from facejax.runs.folder import Run
from facejax.training.log import read_history

MAIN_SETTINGS = ("train.loss", "train.scale", "train.batch_size", "train.optimiser", "train.learning_rate", "seed")


def write_report(run: Run, split: Split, assessment: Assessment) -> None:
    """Write an ArcFace run's `report.html`."""
    settings = run.config.model
    name = f"A new {settings.network}" + (f" ({settings.options})" if settings.options else "")
    page = verification_page(
        run, "Margin softmax", split, assessment, network_text(name, assessment.model), MAIN_SETTINGS
    )
    history = read_history(run.stage("embedding"))
    page.section(
        f"Training with the loss {run.config.train.loss}",
        f"{history[-1]['step']:,} steps. The loss may rise while its margin grows. Accuracy is the share of a batch "
        f"that lies nearest to its own person's centre; those people are trained on. {VALIDATION_CURVE}",
    )
    page.charts(curves(history, ["loss", "accuracy", "validation_accuracy"]))
    page.write(run.folder / "report.html")
