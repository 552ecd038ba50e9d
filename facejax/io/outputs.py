"""Writing pictures without replacing anything that the user did not name."""

from collections.abc import Iterable
from itertools import count
from pathlib import Path

import numpy as np
from PIL import Image

from facejax.errors import FacejaxError
from facejax.io.atomic import staged
from facejax.io.images import ImageLike, path_of

_WRITTEN = (".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".bmp", ".pgm", ".ppm")


def check_output(path: Path, inputs: Iterable[ImageLike]) -> None:
    """Refuse, before the work is done, a picture's path that could not be written or that is one of the inputs."""
    if path.suffix.lower() not in _WRITTEN:
        raise FacejaxError(f"{path}: the output's name must end in an image type, such as .png")
    if path.is_dir():
        raise FacejaxError(f"{path}: is a folder")
    if path.exists() and any(source and source.exists() and path.samefile(source) for source in map(path_of, inputs)):
        raise FacejaxError(f"{path}: writing there would destroy an input")


def free_name(path: Path) -> Path:
    """`path` or, if that is taken, the first free one of `NAME-2`, `NAME-3` and so on."""
    names = (path.with_stem(f"{path.stem}-{number}") if number > 1 else path for number in count(1))
    return next(name for name in names if not name.exists() and not name.is_symlink())


def write_image(path: Path, pixels: np.ndarray) -> None:
    """Write 8-bit pixels, whole or not at all, in the format that the name ends in."""
    with staged(path) as draft:
        Image.fromarray(pixels).save(draft, quality=95)
