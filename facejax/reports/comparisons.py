"""The reports that set several short trainings side by side."""

from collections.abc import Mapping
from typing import Any

from facejax.data.splits import Split
from facejax.evaluation.intervals import interval_text
from facejax.recognition.embedder import Embedder
from facejax.reports import deepid, triplet
from facejax.reports.verification import TERMS, split_page
from facejax.runs.folder import Run

_ONE_SEED = "Each was trained once, and another seed may order close rows differently."


def write_mining_report(run: Run, split: Split, model: Embedder, rows: Mapping[str, dict[str, Any]]) -> str:
    """Write the report of `experiments.mining`, and return its table as text."""
    header = ["mining", "accuracy (95% interval)", "AUC", "active", "steps", "seconds"]
    table = []
    for name, row in rows.items():
        if "failed" in row:
            table.append([name, row["failed"]])
        else:
            figures = [f"{row['auc']:.1%}", f"{row['active']:.0%}", str(row["step"]), f"{row['seconds']:.0f}"]
            table.append([name, _accuracy(row), *figures])
    lead = f"One network, trained from the same start with {len(rows)} ways to choose its triplets. {_ONE_SEED}"
    network = triplet.network_of(run, model)
    page = split_page(run, "Mining strategies at equal compute", lead, split, network, triplet.MAIN_SETTINGS)
    page.section("Results on the test pairs")
    page.table(header, table)
    terms = {term: TERMS[term] for term in ("Accuracy", "95% interval", "AUC")}
    terms["Active"] = "The share of the mined triplets that still had a positive loss at the end."
    terms["Steps, seconds"] = "Of training. Offline mining pays for its extra passes with fewer steps."
    page.definitions(terms)
    page.write(run.folder / "report.html")
    return _as_text(header, table)


def write_ablation_report(run: Run, split: Split, model: Embedder, rows: Mapping[str, dict[str, Any]]) -> str:
    """Write the report of `experiments.ablation`, and return its table as text."""
    header = ["change", "test accuracy (95% interval)", "validation accuracy (95% interval)"]
    table = [[name, _accuracy(row["test"]), _accuracy(row["validation"])] for name, row in rows.items()]
    lead = f"Short trainings of DeepID, each with one thing changed. {_ONE_SEED}"
    page = split_page(run, "Ablations of DeepID", lead, split, deepid.network_of(model), deepid.MAIN_SETTINGS)
    checked = rows["unchanged"]["validation"]
    page.section(
        "Results",
        f"The validation column is on {checked['pairs']:,} pairs of the {checked['people']:,} validation people whom "
        "the verifier did not learn from. Rows without the verifier compare faces by cosine distance.",
    )
    page.table(header, table)
    page.definitions({term: TERMS[term] for term in ("Accuracy", "95% interval")})
    page.write(run.folder / "report.html")
    return _as_text(header, table)


def _accuracy(figures: Mapping[str, Any]) -> str:
    return f"{figures['accuracy']:.1%} ({interval_text(figures)})"


def _as_text(header: list[str], rows: list[list[str]]) -> str:
    """The table for a terminal. A row's last cell may run on."""
    widths = [2 + max((len(row[i]) for row in (header, *rows) if row[i + 1 :]), default=0) for i in range(len(header))]
    return "\n".join("".join(map(str.ljust, row, widths, strict=False)).rstrip() for row in (header, *rows))
