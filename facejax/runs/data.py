"""The faces that a run's config names."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from facejax.data.deepid_files import with_detections
from facejax.data.faceset import FaceSet, prepare_source
from facejax.data.photos import Source
from facejax.data.sources import open_source, open_test_set
from facejax.data.splits import Split, pair_list, split_people
from facejax.detection.align import Crop, head_crop
from facejax.detection.detectors import DetectorLike
from facejax.detection.format_1 import Format1Detector
from facejax.detection.stream import Aligned
from facejax.detection.templates import UNNAMED, crop_template, precut_crop
from facejax.errors import FacejaxError
from facejax.progress import note
from facejax.runs.folder import Run
from facejax.runs.other_sets import people_in_other_sets


def open_sources(config: ConfigDict) -> tuple[Source, Source | None]:
    """The data, and any other data to evaluate on."""
    source = open_source(config.data)
    return source, open_test_set(config.eval_data, config.pairs) if config.eval_data else None


def aligned_as(config: ConfigDict) -> Aligned:
    """What the config says about ready-made crops."""
    return config.template or config.aligned


def detector_of(run: Run) -> DetectorLike:
    """What finds the run's faces."""
    return Format1Detector() if run.format == 1 else run.config.detector


def framing_of(run: Run, source: Source) -> str | None:
    """If the run's data are ready-made crops, their template; else None."""
    if run.config.template:
        return run.config.template
    found = (source.template or UNNAMED) if run.config.aligned else source.framing()
    if found and run.format == 1:  # Its checkpoints belong to the crop that it began with.
        return UNNAMED
    if found and not source.template:
        note(f"The images are taken for crops framed like {found}; if they are not, name their --config.template")
    return found


def configured_crop(config: ConfigDict, framing: str | None, by_eyes: bool = False) -> Crop:
    """The crop of the config's size: framed like the data if they are crops, and else by the config's zoom."""
    if len(config.crop) != 2:
        raise FacejaxError("crop is a height and a width")
    if config.template:
        return crop_template(config.template, config.crop)
    return precut_crop(framing, *config.crop) if framing else head_crop(*config.crop, by_eyes=by_eyes, zoom=config.zoom)


def load_split(
    run: Run, crop: Crop | None = None, sources: tuple[Source, Source | None] | None = None, **facts: Any
) -> Split:
    """Prepare and divide the data that the run's config names, and tie the run to it and to any other `facts`.

    Without a `crop`, the config's is framed to suit the photographs.
    """
    config = run.config
    source, other = sources or open_sources(config)
    listed, reserved = pair_list(other or source, config.pairs)
    crop = crop or configured_crop(config, framing_of(run, source))
    faces = faces_of(run, source, crop)
    evaluation = None
    if other:
        aligned = other.aligned or (not other.views and aligned_as(config))
        evaluation = prepare_source(other, crop, aligned, detector_of(run))
    split = split_people(
        faces,
        test_share=config.test_share,
        validation_share=config.validation_share,
        seed=config.seed if run.format == 1 else config.split_seed,
        evaluation=evaluation,
        listed=listed,
        reserved=reserved | people_in_other_sets(config),
        keep_copies=run.format == 1,  # Its checkpoints belong to the split that it began with.
    )
    run.depends_on(data=faces.fingerprint, eval_data=split.test.fingerprint, pairs=split.fingerprint(), **facts)
    sizes = (f"{name}: {n['photographs']} photographs of {n['people']} people" for name, n in split.summary().items())
    note("; ".join(sizes))
    return split


def faces_of(run: Run, source: Source, crop: Crop) -> FaceSet:
    """The faces of the config's `data`, which a file of detections may place."""
    config = run.config
    if config.detections:
        source = replace(source, photos=with_detections(source.photos, Path(config.detections)))
    return prepare_source(source, crop, aligned_as(config), detector_of(run))
