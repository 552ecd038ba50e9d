"""A TFDS builder for Labeled Faces in the Wild that keeps file names and needs no TensorFlow."""

import tarfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from facejax.errors import FacejaxError
from facejax.io.images import is_image, list_images


class FacejaxLfw(tfds.core.GeneratorBasedBuilder):
    """LFW from `origin`, a tar archive or a folder, plain or funneled. Both views are lists of these names."""

    VERSION = tfds.core.Version("1.0.0")

    def __init__(self, *, origin: Path, **options: Any) -> None:
        self._origin = origin
        super().__init__(file_format="array_record", **options)

    def _info(self) -> tfds.core.DatasetInfo:
        return tfds.core.DatasetInfo(
            builder=self,
            description="Labeled Faces in the Wild (Huang, Ramesh, Berg and Learned-Miller 2007).",
            features=tfds.features.FeaturesDict(
                {"image": tfds.features.Image(encoding_format="jpeg"), "label": np.str_, "file_name": np.str_}
            ),
            supervised_keys=("image", "label"),
        )

    def _split_generators(self, dl_manager: Any) -> dict[str, Any]:
        return {"full": self._generate_examples()}

    def _generate_examples(self) -> Iterator[tuple[str, dict[str, Any]]]:
        for path, data in self._files():
            name = f"{path.parent.name}/{path.name}"
            yield name, {"image": data, "label": path.parent.name, "file_name": name}

    def _files(self) -> Iterator[tuple[PurePosixPath | Path, bytes]]:
        if self._origin.is_dir():
            yield from ((path, path.read_bytes()) for path in list_images(self._origin))
            return
        try:
            with tarfile.open(self._origin) as archive:  # Read in memory: nothing is extracted to disk.
                for member in archive:
                    if member.isfile() and is_image(Path(member.name)) and (file := archive.extractfile(member)):
                        yield PurePosixPath(member.name), file.read()
        except (tarfile.TarError, EOFError):
            raise FacejaxError(f"{self._origin}: not a whole tar archive") from None
