"""The style transfer report."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from facejax.io.folders import list_images
from facejax.io.images import Pixels, read_image
from facejax.reports.figures import panels, picture_grid
from facejax.reports.page import Page
from facejax.style.transfer import Stylised


def write_report(folder: Path, content: Pixels, styles: Sequence[Pixels], result: Stylised) -> None:
    """Write a style run's `report.html`."""
    page = Page("Style transfer")
    page.section(
        "The result",
        f"{result.outcome.capitalize()} after {len(result.history)} steps.",
        picture_grid([result.image], [""], 1, 6),
    )
    page.section(
        "The inputs",
        figure=picture_grid([content, *styles], ["content", *["style"] * len(styles)], max(3, 1 + len(styles))),
    )
    if paths := list(list_images(folder / "steps")):
        paths = [paths[index] for index in np.unique(np.geomspace(1, len(paths), 10).round().astype(int) - 1)]
        page.section(
            "The progression",
            figure=picture_grid([read_image(path) for path in paths], [f"step {path.stem}" for path in paths], 5),
        )
    figure, (plot,) = panels(1)
    for name in ("loss", "content", "style", "total_variation"):
        plot.plot([entry[name] or np.nan for entry in result.history], label=name.replace("_", " "))
    plot.set(yscale="log", xlabel="step")
    plot.legend()
    page.section("The loss and its weighted terms", "Each jump is the start of a larger scale.", figure)
    page.write(folder / "report.html")
