"""Photographs from TensorFlow Datasets, read without TensorFlow."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stdout
from functools import partial, reduce
from operator import getitem
from pathlib import Path
from typing import Any

from facejax.data.celeba import celeba_source
from facejax.data.photos import Source
from facejax.detection.photo import Photo
from facejax.errors import FacejaxError
from facejax.io.folders import natural_order

_FILE_FORMAT = "parquet" if sys.platform == "win32" else "array_record"  # ArrayRecord is not built for Windows.


def tfds_source(name: str) -> Source:
    """Every split of the TFDS set `name`, which needs an image and a label."""
    import tensorflow_datasets as tfds

    try:
        builder = tfds.builder(name)
        if not builder.is_prepared():
            if builder.name == "celeb_a":  # TFDS builds it from the same files, but only with TensorFlow.
                return celeba_source()
            builder = tfds.builder(name, file_format=_FILE_FORMAT)
        return Source(_builder_photos(builder))
    except FacejaxError:
        raise
    except Exception as error:  # A builder is anyone's code, and may raise anything.
        cause = str(error).strip().partition("\n")[0]
        raise FacejaxError(f"tfds:{name}: {type(error).__name__}: {cause}") from error


def _builder_photos(builder: Any) -> list[Photo]:
    import tensorflow_datasets as tfds

    image, label = _image_and_label(builder)
    label_feature = reduce(getitem, label, builder.info.features)
    if not builder.is_prepared():
        with redirect_stdout(sys.stderr):
            builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
    decoders = {image: tfds.decode.SkipDecoding()}

    def photos(split: str) -> Iterator[Photo]:
        if builder.info.file_format in (None, tfds.core.FileFormat.TFRECORD):
            decode = partial(builder.info.features.deserialize_example_np, decoders=decoders)
            records: Any = _TFRecords(builder.info.splits[split].filepaths, decode)
        else:
            records = builder.as_data_source(split, decoders=decoders)
        for index in range(len(records)):
            record = records[index]
            person = _text(reduce(getitem, label, record))
            if isinstance(label_feature, tfds.features.ClassLabel):
                if int(person) < 0:
                    continue  # Unlabelled.
                person = label_feature.int2str(int(person))
            name = _text(record["file_name"]) if "file_name" in record else f"{person}/{split}_{index}"
            yield Photo(name, person, partial(_image, records, index, image))

    found = [photo for split in builder.info.splits for photo in photos(split)]
    return sorted(found, key=lambda photo: (natural_order(photo.person), natural_order(photo.name)))


class _TFRecords:
    """A set as TensorFlow prepares it, which TFDS itself reads only through TensorFlow.

    A record is an 8-byte length, a 4-byte checksum, the data, and another checksum.
    """

    def __init__(self, files: Sequence[Any], decode: Callable[[bytes], Any]) -> None:
        self._decode = decode
        self._places: list[tuple[Path, int, int]] = []
        for path in map(Path, files):
            with path.open("rb") as file:
                while header := file.read(12):
                    length = int.from_bytes(header[:8], "little")
                    self._places.append((path, file.tell(), length))
                    file.seek(length + 4, os.SEEK_CUR)

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, index: int) -> Any:
        path, start, length = self._places[index]
        with path.open("rb") as file:
            file.seek(start)
            return self._decode(file.read(length))


def _image_and_label(builder: Any) -> tuple[str, tuple[str, ...]]:
    """The image's key, and the keys that lead to the person. A set may declare the two in either order."""
    import tensorflow_datasets as tfds

    features = builder.info.features
    if "identity" in features and "image" in features and isinstance(features["identity"], tfds.features.FeaturesDict):
        return "image", ("identity", "Identity_No")  # CelebA.
    declared = (builder.info.supervised_keys or ("image", "label"))[:2]
    keys = [key for key in declared if isinstance(key, str) and key in features]
    images = [key for key in keys if isinstance(features[key], tfds.features.Image)]
    labels = [key for key in keys if key not in images]
    if len(images) != 1 or len(labels) != 1:
        raise FacejaxError(f"tfds:{builder.name} needs an image and a label, but has {', '.join(features)}")
    return images[0], (labels[0],)


def _image(records: Any, index: int, key: str) -> bytes:
    return bytes(records[index][key])


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)
