"""Photographs from TensorFlow Datasets, read without TensorFlow."""

import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from functools import partial
from typing import Any

from facejax.data.photos import Photo
from facejax.errors import FacejaxError
from facejax.io.images import natural_order


def named_photos(name: str) -> list[Photo]:
    """Every split of the TFDS set `name`, which needs an image and a label."""
    import tensorflow_datasets as tfds

    try:
        return builder_photos(tfds.builder(name, file_format="array_record"))
    except FacejaxError:
        raise
    except Exception as error:  # A builder is anyone's code, and may raise anything.
        raise FacejaxError(f"tfds:{name}: {type(error).__name__}: {str(error).strip().splitlines()[0]}") from error


def builder_photos(builder: Any) -> list[Photo]:
    import tensorflow_datasets as tfds

    features = builder.info.features
    keys = builder.info.supervised_keys or ("image", "label")
    image, label = keys[:2]
    if not (isinstance(image, str) and image in features and label in features):
        raise FacejaxError(f"tfds:{builder.name} needs an image and a label, but has {', '.join(features)}")
    with redirect_stdout(sys.stderr):
        builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))

    def photos(split: str) -> Iterator[Photo]:
        records = builder.as_data_source(split, decoders={image: tfds.decode.SkipDecoding()})
        for index in range(len(records)):
            record = records[index]
            person = _text(record[label])
            if isinstance(features[label], tfds.features.ClassLabel):
                if int(person) < 0:
                    continue  # Unlabelled.
                person = features[label].int2str(int(person))
            name = _text(record["file_name"]) if "file_name" in record else f"{person}/{split}_{index}"
            yield Photo(name, person, partial(_image, records, index, image))

    found = [photo for split in builder.info.splits for photo in photos(split)]
    return sorted(found, key=lambda photo: (natural_order(photo.person), natural_order(photo.name)))


def _image(records: Any, index: int, key: str) -> bytes:
    return bytes(records[index][key])


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)
