"""The image reader: anything that holds a picture becomes upright 8-bit sRGB."""

import io
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pi_heif
from jaxtyping import UInt8
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from facejax.errors import FacejaxError, PhotoError
from facejax.io.atomic import staged

Pixels = UInt8[np.ndarray, "height width 3"]
ImageLike = str | os.PathLike | bytes | Image.Image | np.ndarray
Images = ImageLike | Iterable[ImageLike]

MAX_PIXELS = 260_000_000
_FORMATS = ("JPEG", "PNG", "WEBP", "HEIF", "AVIF", "TIFF", "BMP", "PPM", "GIF")
_SUFFIXES = re.compile(r"\.(jpe?g|jpe|jfif|png|webp|hei[cf]|avif|tiff?|bmp|p[pgn]m|gif)", re.IGNORECASE)
_SRGB = ImageCms.createProfile("sRGB")

pi_heif.register_heif_opener()
if Image.MAX_IMAGE_PIXELS is not None:  # Pillow's own limit is below the 200 megapixels of some phones.
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)


def path_of(image: ImageLike) -> Path | None:
    return Path(image) if isinstance(image, str | os.PathLike) else None


def describe(image: ImageLike) -> str:
    """What to call an image in a message."""
    return str(path_of(image) or "image")


def read_image(image: ImageLike, name: str | None = None) -> Pixels:
    """Decode a path, bytes, a PIL image or an RGB array. Errors call it `name`."""
    name = name or describe(image)
    try:
        if isinstance(image, Image.Image):
            return _from_pil(image.copy())
        if not isinstance(image, str | os.PathLike | bytes):
            return _from_pil(_from_array(np.asarray(image)))
        with Image.open(io.BytesIO(image) if isinstance(image, bytes) else image, formats=_FORMATS) as opened:
            if opened.width * opened.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            return _from_pil(opened)
    except Image.DecompressionBombError:
        raise PhotoError(f"{name}: larger than the limit of {MAX_PIXELS // 10**6} megapixels") from None
    except UnidentifiedImageError:
        raise PhotoError(f"{name}: not an image, or not in a format that facejax reads") from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise PhotoError(f"{name}: {getattr(error, 'strerror', None) or error}") from error


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))):
        raise ValueError(f"expected an array of height × width × 1, 3 or 4, not {array.shape}")
    if array.dtype.kind not in "uif":
        raise ValueError(f"expected an array of numbers, not {array.dtype}")
    if array.dtype != np.uint8:
        low, high = array.min(), array.max()
        white = 65535 if array.dtype.name == "uint16" else 1 if array.dtype.kind == "f" and high < 1.001 else 255
        overshot = array.dtype.kind == "f" and 1.001 <= high < 8  # Neither 0-1 nor, plausibly, 0-255.
        if overshot or not -0.001 < low <= high < white + 0.001:
            raise ValueError(f"pixel values run from {low:.3g} to {high:.3g}; expected 0 to 1 or 0 to 255")
        array = np.rint(array * np.float32(255 / white)).astype(np.uint8)
    return Image.fromarray(array)


def _from_pil(image: Image.Image) -> Pixels:
    ImageOps.exif_transpose(image, in_place=True)
    profile = image.info.get("icc_profile")
    if image.mode.startswith("I"):  # Pillow's own conversion would clip 16 bits to white.
        deep = np.asarray(image)
        image = _from_array(deep if image.mode == "I" and deep.max() < 256 else deep.astype(np.uint16))
    elif image.mode == "F":
        image = _from_array(np.asarray(image))
    if image.has_transparency_data:
        backdrop = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(backdrop, image.convert("RGBA")).convert("RGB")
    if profile:
        with suppress(ImageCms.PyCMSError):  # Viewers show a picture whose profile is broken, too.
            image = ImageCms.profileToProfile(image, io.BytesIO(profile), _SRGB, outputMode="RGB") or image
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def check_output(path: Path, inputs: Iterable[ImageLike]) -> None:
    """Refuse, before the work is done, an output that could not be written or that is one of the inputs."""
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".bmp", ".pgm", ".ppm"):
        raise FacejaxError(f"{path}: the output's name must end in an image type, such as .png")
    if path.is_dir():
        raise FacejaxError(f"{path}: is a folder")
    if path.exists() and any(source and source.exists() and path.samefile(source) for source in map(path_of, inputs)):
        raise FacejaxError(f"{path}: writing there would destroy an input")


def write_image(path: Path, pixels: np.ndarray) -> None:
    with staged(path) as draft:
        Image.fromarray(pixels).save(draft, quality=95)


def is_image(path: Path) -> bool:
    return _SUFFIXES.fullmatch(path.suffix) is not None and not path.name.startswith(".")


def natural_order(text: str) -> list[str | int]:
    """A sort key that puts `2.pgm` before `10.pgm`."""
    return [int(part) if odd % 2 else part for odd, part in enumerate(re.split(r"([0-9]+)", text))]


def list_images(folder: Path, _above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """The photographs in a folder and below it, in natural order, passing over hidden and other files."""
    real = folder.resolve()
    if real in _above:
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: (natural_order(entry.name), entry.name)):
        path = folder / entry.name
        if not entry.is_dir():
            if is_image(path):
                yield path
        elif not entry.name.startswith((".", "__MACOSX", "@eaDir")):
            yield from list_images(path, _above | {real})


def expand_folders(images: Iterable[ImageLike]) -> list[ImageLike]:
    """Replace each folder by the photographs in it."""
    found: list[ImageLike] = []
    for image in images:
        if (path := path_of(image)) and path.is_dir():
            inside = list(list_images(path))
            if not inside:
                raise FacejaxError(f"{path}: no photographs in this folder")
            found += inside
        else:
            found.append(image)
    return found


def as_list(images: Images) -> list[ImageLike]:
    """One image, a folder, or several of either, as a list of images."""
    if isinstance(images, np.ndarray) and images.ndim == 4:
        return list(images)
    return expand_folders([images] if isinstance(images, ImageLike) else images)
