"""`facejax compare`."""

from argparse import Namespace

import facejax
from facejax.cli.output import emit
from facejax.progress import note


def compare(arguments: Namespace) -> None:
    """Print a line for each config."""
    rows = facejax.compare(arguments.runs)
    for row in rows:
        spread = "" if row["deviation"] is None else f" ± {row['deviation']:.2%} over {len(row['runs'])} seeds"
        settings = [f"{name}={value}" for name, value in row["settings"].items()]
        emit(arguments, row, "  ".join([f"{row['accuracy']:.2%}{spread}", *settings, f"({', '.join(row['runs'])})"]))
    if not all(row["same_test"] for row in rows):
        note("These runs were not all tested on the same pairs")
