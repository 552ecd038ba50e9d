"""Neural style transfer.

    python -m experiments.style                                     a sample photograph, in a style drawn by the code
    python -m experiments.style --config.content=me.jpg --config.styles=wave.jpg,night.jpg
    python -m experiments.style --preset textbook --config.size=256     from noise, by gradient descent

The same command resumes an interrupted run.
"""

import math
from dataclasses import fields

from facejax.cli.experiment import main
from facejax.errors import TrainingError
from facejax.io.folders import as_list
from facejax.io.images import read_image
from facejax.io.outputs import check_output, write_image
from facejax.reports.style import write_report
from facejax.runs.config import CHECKPOINT_SECONDS, Key
from facejax.runs.folder import Run
from facejax.style.demo import demo_content, demo_style
from facejax.style.settings import PRESETS, Settings
from facejax.style.transfer import DIVERGED, stylize

KEYS = {
    "content": Key("", "the photograph; empty means a sample"),
    "styles": Key((), "the paintings, with commas between them; empty means one drawn by the code", item_like=""),
    **{
        setting.name: Key(setting.default, setting.metadata["help"], most=math.inf, item_like=0.0)
        for setting in fields(Settings)
    },
    "checkpoint_seconds": CHECKPOINT_SECONDS,
}


def recipe(run: Run) -> str:
    """Paint the content in the styles, and write the picture and its report."""
    settings = run.config.to_dict()
    content = settings.pop("content")
    styles = settings.pop("styles")
    check_output(run.folder / "result.png", [content, *as_list(styles), settings["init"]])
    content = read_image(content) if content else demo_content()
    styles = [read_image(style) for style in as_list(styles)] or [demo_style()]
    run.depends_on()
    result = stylize(
        content,
        styles,
        checkpoint=run.stage("pixels"),
        on_image=lambda step, pixels: write_image(run.folder / "steps" / f"{step}.jpg", pixels),
        image_every=10,
        **settings,
    )
    write_image(run.folder / "result.png", result.image)
    if result.outcome == "interrupted":
        raise KeyboardInterrupt
    if result.outcome == "diverged":
        raise TrainingError(f"{DIVERGED}. The best picture so far is {run.folder / 'result.png'}")
    write_report(run, content, styles, result)
    best = min(result.history, key=lambda entry: (-entry["size"], entry["loss"]))
    run.write_results({"outcome": result.outcome, "steps": len(result.history), **best})
    return f"{result.outcome.capitalize()} after {len(result.history)} steps: {run.folder / 'result.png'}"


if __name__ == "__main__":
    main("style", __doc__, KEYS, PRESETS, recipe, other_outputs=["result.png", "steps"])
