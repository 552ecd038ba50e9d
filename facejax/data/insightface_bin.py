"""InsightFace's verification sets, such as `lfw.bin`: a pickle of encoded crops and of flags, two crops for each flag.

A pickle can name any function to be called. Here no name is ever imported: the few that these files use stand for
functions of this module, which only keep bytes, and any other is refused.
"""

import io
import pickle
import pickletools
from pathlib import Path
from typing import Any

import numpy as np

from facejax.data.pairs import FOLDS
from facejax.data.photos import Source
from facejax.detection.photo import Photo
from facejax.errors import FacejaxError

MAX_BYTES = 4 << 30
_MEMO_WRITES = ("PUT", "BINPUT", "LONG_BINPUT")


def bin_source(path: Path) -> Source:
    """Its crops, each once however often it stands in the file, and its pairs in ten consecutive folds."""
    images, flags = _read(path)
    numbers = {image: number for number, image in enumerate(dict.fromkeys(images))}
    indices = np.reshape([numbers[image] for image in images], (-1, 2))
    folds = np.arange(len(flags)) * FOLDS // len(flags)
    names = [f"{path.name}/{number}" for number in numbers.values()]
    # The file does not say who anybody is, so each crop is a person of its own until a pair joins it to another.
    photos = [
        Photo(name, name, image.__bytes__, template="arcface") for name, image in zip(names, numbers, strict=True)
    ]
    return Source(photos, pairs=np.column_stack([indices, flags, folds]))


def _read(path: Path) -> tuple[list[bytes], list[bool]]:
    if path.stat().st_size > MAX_BYTES:
        raise FacejaxError(f"{path}: a .bin file has at most {MAX_BYTES >> 30} GB")
    data = path.read_bytes()
    try:
        _check_sizes(data)
        images, flags = _Unpickler(io.BytesIO(data), encoding="bytes").load()
        images = [_bytes_of(image) for image in _as_list(images)]
        flags = [_flag_of(flag) for flag in (flags.data if isinstance(flags, _Array) else _as_list(flags))]
    except Exception as error:  # A damaged pickle can raise anything.
        raise FacejaxError(f"{path}: not an InsightFace verification set ({str(error)[:200]})") from None
    if len(images) != 2 * len(flags) or not flags:
        raise FacejaxError(f"{path}: it has {len(images)} images for {len(flags)} pairs")
    return images, flags


def _check_sizes(data: bytes) -> None:
    """The unpickler reserves memory for whatever size a file claims. This walk reads only what is there."""
    for opcode, argument, _ in pickletools.genops(data):
        if opcode.name in (*_MEMO_WRITES, "FRAME") and isinstance(argument, int) and argument > len(data):
            raise ValueError("a size in it is larger than the file")


class _Array:
    """Stands for a NumPy array, its type or a scalar, and keeps only the bytes that it is given."""

    data = b""

    def __init__(self, *arguments: Any) -> None:
        self.__setstate__(arguments)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.data = next((bytes(part) for part in reversed(state) if isinstance(part, bytes | bytearray)), b"")


def _latin_1(text: str, encoding: str) -> bytes:
    """Python 3 writes bytes for Python 2 as such text."""
    return text.encode("latin-1")


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in (
            "ndarray",
            "dtype",
            "scalar",
            "_reconstruct",
            "_frombuffer",
        ):
            return _Array
        if (module, name) == ("_codecs", "encode"):
            return _latin_1
        raise ValueError(f"it asks to run {module}.{name}")


def _as_list(value: Any) -> list[Any]:
    if not isinstance(value, list | tuple):
        raise ValueError("expected a list of images and a list of flags")
    return list(value)


def _bytes_of(image: Any) -> bytes:
    if not isinstance(image, _Array | bytes | bytearray):
        raise ValueError("an image is not an encoded file")
    return image.data if isinstance(image, _Array) else bytes(image)


def _flag_of(flag: Any) -> bool:
    value = int.from_bytes(flag.data, "little") if isinstance(flag, _Array) else flag
    if value not in (0, 1):
        raise ValueError("a flag is neither true nor false")
    return bool(value)
