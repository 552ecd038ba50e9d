"""The image reader: anything that holds a picture becomes upright 8-bit sRGB."""

import io
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Protocol

import numpy as np
import pillow_heif
from jaxtyping import UInt8
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from facejax.errors import PhotoError
from facejax.io.formats import bits_per_sample, has_every_scan, misread_kind, unread_kind, unread_message


class ArrayLike(Protocol):
    """A NumPy, JAX or PyTorch array."""

    def __array__(self) -> np.ndarray: ...


Pixels = UInt8[np.ndarray, "height width 3"]
ImageLike = str | os.PathLike | bytes | IO[bytes] | Image.Image | ArrayLike
Images = ImageLike | Iterable[ImageLike]

MAX_PIXELS = 260_000_000
_PILLOW_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "PPM", "GIF")
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*")
_END_OF_JPEG = b"\xff\xd9"
_SRGB = ImageCms.createProfile("sRGB")
_LOCK = threading.Lock()
_saved_limits: list[int | None] = []  # Pillow's limit, once for each thread that is decoding.


def is_array(value: object) -> bool:
    """Whether this is a NumPy, JAX or PyTorch array."""
    return hasattr(value, "__array__") and hasattr(value, "ndim")


def is_one_image(value: Any) -> bool:
    """Whether this is a single image or path, and not a collection of them."""
    if is_array(value):
        return value.ndim in (2, 3)
    return hasattr(value, "read") or isinstance(value, str | os.PathLike | bytes) or not isinstance(value, Iterable)


def path_of(image: ImageLike) -> Path | None:
    """The image's path, if it was given as one."""
    return Path(image) if isinstance(image, str | os.PathLike) else None


def describe(image: ImageLike, position: int | None = None) -> str:
    """What to call an image in a message: its file's name or else, among several, its position from 1."""
    name = path_of(image) or getattr(image, "name", None) or getattr(image, "filename", None)
    if isinstance(name, str | Path) and name:
        return str(name)
    return "image" if position is None else f"image {position}"


def read_image(image: ImageLike, name: str | None = None) -> Pixels:
    """Decode a photograph, upright and in sRGB.

    Args:
        image: A path, bytes, a file opened in binary mode, a PIL image, or one NumPy, JAX or PyTorch array. An array
            is height × width × channels (in PyTorch, channels may come first) and holds 8 or 16 bits, or floats from
            0 to 1 or to 255.
        name: What errors call it.

    Raises:
        PhotoError: It cannot be read, or not rightly.
    """
    name = name or describe(image)
    try:
        if isinstance(image, Image.Image):
            return _from_pil(image.copy(), _checked_depth(image, b""))
        if isinstance(image, bytes):
            return _from_file(io.BytesIO(image))
        if path := path_of(image):
            if kind := unread_kind(path):
                raise ValueError(unread_message(kind))
            with path.open("rb") as file:
                return _from_file(file if file.seekable() else io.BytesIO(file.read()))
        if hasattr(image, "read"):
            return _from_file(io.BytesIO(_whole_content(image)))
        return _from_pil(_from_array(_to_numpy(image)))
    except Image.DecompressionBombError:
        raise PhotoError(f"{name}: larger than the limit of {MAX_PIXELS // 10**6} megapixels") from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise PhotoError(f"{name}: {getattr(error, 'strerror', None) or error}") from error


def from_bgr(frame: np.ndarray) -> np.ndarray:
    """One of OpenCV's frames, or a stack of them, with red first, as every function here takes arrays.

    >>> from_bgr(np.uint8([[[1, 2, 3]]])).tolist()
    [[[3, 2, 1]]]
    """
    if not is_array(frame):
        raise PhotoError(f"expected an array from OpenCV, not {type(frame).__name__}; it may have failed to read one")
    if frame.ndim < 3 or frame.shape[-1] not in (3, 4):
        return frame
    return frame[..., [2, 1, 0, 3][: frame.shape[-1]]]


def white_level(array: np.ndarray) -> int:
    """The value that stands for white in these pixels: 1, 255 or 65,535. Raises `ValueError` if that is in doubt."""
    if array.dtype == np.uint8:
        return 255
    if array.dtype.kind not in "uif":
        raise ValueError(f"expected an array of numbers, not {array.dtype}")
    low = array.min()
    high = array.max()
    is_float = array.dtype.kind == "f"
    if array.dtype.name == "uint16":
        _check_sixteen_bits(high)
        return 65535
    white = 1 if is_float and high < 1.001 else 255
    overshot = is_float and 1.001 <= high < 8  # Neither 0-1 nor, plausibly, 0-255.
    if overshot or not -0.001 < low <= high < white + 0.001:
        raise ValueError(f"pixel values run from {low:.3g} to {high:.3g}; expected 0 to 1 or 0 to 255")
    return white


def _check_sixteen_bits(brightest: int) -> None:
    if 0 < brightest < 1 << 12:
        raise ValueError("expected 16 bits, but the values fit in 12, so it would be nearly black; rescale it")


def _whole_content(file: Any) -> bytes:
    if isinstance(file, io.TextIOBase):
        raise ValueError('open the file in binary mode, with "rb"')
    with _LOCK:  # The same file may be given twice.
        if getattr(file, "seekable", bool)():
            file.seek(0)
        return file.read()


def _to_numpy(array: Any) -> np.ndarray:
    if hasattr(array, "detach"):  # PyTorch, whose images usually have their channels first.
        tensor = array.detach().cpu()
        pixels = np.asarray(tensor.float() if tensor.is_floating_point() else tensor)
        channels_first = pixels.ndim == 3 and pixels.shape[0] <= 4 < pixels.shape[2]
        return np.moveaxis(pixels, 0, 2) if channels_first else pixels
    pixels = np.asarray(array)
    return pixels.astype(np.float32) if pixels.dtype.name == "bfloat16" else pixels


def _from_file(file: IO[bytes]) -> Pixels:
    header = file.read(4096)
    with _our_pixel_limit(), _open(file, header) as image:
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        depth = _checked_depth(image, header)
        try:
            image.load()
        except OSError:
            if image.format in ("JPEG", "MPO") and (whole := _with_end_marker(file)):
                return _from_pil(whole)
            raise
        return _from_pil(image, depth)


def _open(file: IO[bytes], header: bytes) -> Image.Image:
    file.seek(0)
    if pillow_heif.get_file_mimetype(header).startswith("image/hei"):
        return pillow_heif.HeifImageFile(file)
    try:
        return Image.open(file, formats=_PILLOW_FORMATS)
    except UnidentifiedImageError:
        if header.startswith(_TIFF_SIGNATURES):
            raise ValueError(unread_message("floating-point or 12-bit colour TIFF, RAW or damaged TIFF")) from None
        raise ValueError("not an image, or not in a format that facejax reads") from None


@contextmanager
def _our_pixel_limit() -> Iterator[None]:
    """Pillow's limit, which is one for the whole process, is below the 200 megapixels of some phones."""
    with _LOCK:
        _saved_limits.append(Image.MAX_IMAGE_PIXELS)
        Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
    try:
        yield
    finally:
        with _LOCK:
            Image.MAX_IMAGE_PIXELS = _saved_limits.pop()


def _checked_depth(image: Image.Image, header: bytes) -> int:
    if kind := misread_kind(image, header):
        raise ValueError(unread_message(kind))
    return bits_per_sample(image, header)


def _with_end_marker(file: IO[bytes]) -> Image.Image | None:
    """A JPEG that lacks only its end marker. If the picture is whole, what stands before the marker does not matter."""
    file.seek(0)
    data = file.read().rstrip(b"\xff")
    plain = Image.open(io.BytesIO(data + _END_OF_JPEG))
    if plain.info.get("progressive") and not has_every_scan(data, len(plain.getbands())):
        return None
    padded = Image.open(io.BytesIO(data + b"\xb7" * 4096 + _END_OF_JPEG))
    return plain if plain.tobytes() == padded.tobytes() else None


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))):
        raise ValueError(f"expected an array of height × width × 1, 3 or 4, not {array.shape}")
    if array.dtype != np.uint8:
        white = white_level(array)
        array = np.rint(array * np.float32(255 / white)).astype(np.uint8)
    return Image.fromarray(array)


def _from_pil(image: Image.Image, depth: int = 8) -> Pixels:
    ImageOps.exif_transpose(image, in_place=True)
    profile = image.info.get("icc_profile")
    if image.mode.startswith("I"):  # Pillow's own conversion would clip 16 bits to white.
        image = _from_array(_deep_grey(np.asarray(image), depth))
    elif image.mode == "F":
        image = _from_array(np.asarray(image))
    elif depth == 16:  # Pillow has kept only the upper eight bits of each colour.
        _check_sixteen_bits(int(np.asarray(image.convert("RGB")).max()) << 8)
    if image.has_transparency_data:
        backdrop = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(backdrop, image.convert("RGBA")).convert("RGB")
    if profile:
        with suppress(ImageCms.PyCMSError):  # Viewers show a picture whose profile is broken, too.
            image = ImageCms.profileToProfile(image, io.BytesIO(profile), _SRGB, outputMode="RGB") or image
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _deep_grey(values: np.ndarray, depth: int) -> np.ndarray:
    if depth == 12:
        return values / 4095
    if values.min() < 0 or values.max() > 65535:
        raise ValueError(unread_message("signed or 32-bit integer"))
    return values if values.dtype.itemsize == 4 and values.max() < 256 else values.astype(np.uint16)
