"""The style transfer report."""

from collections.abc import Sequence

import numpy as np

from facejax.io.folders import list_images
from facejax.io.images import Pixels, read_image
from facejax.reports.figures import chart
from facejax.reports.opening import open_page
from facejax.runs.folder import Run
from facejax.style.transfer import Stylised

_MAIN_SETTINGS = ("size", "content_weight", "style_weight", "tv_weight", "init", "optimiser", "steps")
_TERMS = {
    "Content": "How far the network's view of the picture is from its view of the photograph, times α.",
    "Style": "How far the picture's textures, as Gram matrices, are from the painting's, times β.",
    "Total variation": "How much neighbouring pixels differ, times its weight.",
    "Loss": "The sum of the three, which each step tries to lower.",
}


def write_report(run: Run, content: Pixels, styles: Sequence[Pixels], result: Stylised) -> None:
    """Write a style run's `report.html`."""
    config = run.config
    height, width = result.image.shape[:2]
    losses = [entry["loss"] for entry in result.history if entry["size"] == result.history[-1]["size"]]
    page = open_page(
        run,
        "Style transfer",
        f"{result.outcome.capitalize()} after {len(result.history)} steps, at {width} × {height} pixels.",
        data=f"Content: {config.content or 'a sample photograph'}. "
        f"Style: {', '.join(config.styles) or 'a pattern drawn by the code'}.",
        split="None: only the picture's pixels are optimised, and nothing is tested.",
        network=f"{config.network}, with {config.weights or 'ImageNet weights'}. It compares content at "
        f"{', '.join(config.content_layers) or 'no layer'}, and style at {', '.join(config.style_layers)}.",
        baseline=f"The picture that the full size began with had a loss of {losses[0]:.4g}. The result has "
        f"{np.nanmin(losses):.4g}.",
        settings=_MAIN_SETTINGS,
    )
    page.section("The result")
    page.pictures([result.image], [["result.png"]], 480)
    page.section("The inputs")
    page.pictures([content, *styles], [["content"], *[["style"]] * len(styles)], 160)
    if paths := list(list_images(run.folder / "steps")):
        paths = [paths[index] for index in np.unique(np.geomspace(1, len(paths), 10).round().astype(int) - 1)]
        page.section("The progression")
        page.pictures(map(read_image, paths), ([f"step {path.stem}"] for path in paths), 160)
    figure, plot = chart("step", "loss")
    for name in ("loss", "content", "style", "total_variation"):
        plot.plot([entry[name] or np.nan for entry in result.history], label=name.replace("_", " "))
    plot.set(yscale="log")
    plot.legend()
    page.section("The loss and its weighted terms", "Each jump is the start of a larger scale.")
    page.charts({"The loss and its weighted terms": figure})
    page.definitions(_TERMS)
    page.write(run.folder / "report.html")
