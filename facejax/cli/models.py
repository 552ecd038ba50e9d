"""The commands that bring models in, write them out and set their thresholds."""

from argparse import Namespace
from pathlib import Path

import facejax
from facejax.errors import FacejaxError
from facejax.progress import printable


def calibrate(arguments: Namespace) -> None:
    """Save a copy of the model with thresholds from a labelled set."""
    _check_free(arguments.output)
    model = facejax.calibrate(arguments.data, arguments.model, aligned=arguments.aligned, detector=arguments.detector)
    facejax.save_model(model, arguments.output)
    print(f"Threshold {model.threshold:.4g}. Use it with --model {printable(arguments.output)}")


def export(arguments: Namespace) -> None:
    """Write a model as an ONNX file."""
    facejax.export_model(arguments.model, arguments.output)
    print(printable(arguments.output))


def import_(arguments: Namespace) -> None:
    """Save an ONNX network as a model, with the input that it expects."""
    _check_free(arguments.output)
    settings = {name: getattr(arguments, name) for name in ("mean", "std", "bgr", "crop")}
    model = facejax.save_model(facejax.import_model(arguments.file, **settings), arguments.output)
    mean, std = (",".join(f"{x:g}" for x in values) for values in (model.network.mean, model.network.deviation))
    print(
        f"It is given (pixel − {mean}) / {std}, as {'BGR' if arguments.bgr else 'RGB'} faces of {model.crop.height} × "
        f"{model.crop.width}. Use it with --model {printable(arguments.output)}"
    )


def _check_free(folder: Path) -> None:
    if folder.exists():
        raise FacejaxError(f"{folder}: already exists; choose a new folder for the model")
