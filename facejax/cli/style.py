"""`facejax stylize`."""

from argparse import Namespace
from dataclasses import fields

import numpy as np

from facejax.errors import FacejaxError, TrainingError
from facejax.io import checkpoints
from facejax.io.folders import as_list
from facejax.io.outputs import check_output, free_name, write_image
from facejax.progress import note, printable
from facejax.style import transfer
from facejax.style.settings import Settings


def stylize(arguments: Namespace) -> int:
    """Paint a picture. An interrupted run writes its best so far and keeps a checkpoint."""
    output = arguments.output
    given = vars(arguments)
    check_output(output, [*as_list([arguments.content, *arguments.styles]), arguments.init or ""])
    if not output.absolute().parent.is_dir():
        raise FacejaxError(f"{output.parent}: no such folder")
    checkpoint = output.with_name(f"{output.name}.resume")
    if checkpoint.is_file():
        raise FacejaxError(f"{checkpoint}: this name is needed for a folder of checkpoints; choose another output")

    def intermediate(step: int, pixels: np.ndarray) -> None:
        write_image(free_name(output.with_stem(f"{output.stem}-step{step}")), pixels)

    result = transfer.stylize(
        arguments.content,
        arguments.styles,
        preset=arguments.preset,
        checkpoint=checkpoint,
        on_image=intermediate if arguments.save_every else None,
        image_every=arguments.save_every,
        **{field.name: given[field.name] for field in fields(Settings) if given[field.name] is not None},
    )
    write_image(output, result.image)
    if result.outcome == "interrupted":
        note(f"Interrupted. The best picture so far is {output}; the same command goes on from here.")
        return 130
    checkpoints.remove_steps(checkpoint)
    if result.outcome == "diverged":
        raise TrainingError(f"{transfer.DIVERGED}. The best picture so far is {output}")
    print(f"{printable(output)}: {result.outcome} after {len(result.history)} steps")
    return 0
