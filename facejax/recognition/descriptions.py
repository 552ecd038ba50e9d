"""A model's crop and calibration, to and from the plain JSON values that files keep them as."""

from dataclasses import asdict
from typing import Any

from facejax.detection.align import Crop
from facejax.recognition.calibration import Calibration
from facejax.recognition.flaws import Flaws
from facejax.recognition.quality import FRAGILITY


def crop_from(description: dict[str, Any]) -> Crop:
    """The crop that `describe_crop` described."""
    return Crop(**_with_tuples(description))


def describe_calibration(calibration: Calibration | None) -> dict[str, Any] | None:
    """Its fields. One that format 1 lacks is left out at its default."""
    if calibration is None:
        return None
    defaults = {"flaws": None, "fragility": FRAGILITY}
    return {key: value for key, value in asdict(calibration).items() if key not in defaults or value != defaults[key]}


def calibration_described_by(description: dict[str, Any] | None) -> Calibration | None:
    """The calibration with these fields, if there are any."""
    if not description:
        return None
    flaws = flaws_from(description["flaws"]) if "flaws" in description else None
    return Calibration(**_with_tuples({**description, "flaws": flaws}))


def flaws_from(description: dict[str, Any]) -> Flaws:
    """The statistics of poor faces with these fields."""
    return Flaws(**_with_tuples(description))


def _with_tuples(value: Any) -> Any:
    """JSON's lists as tuples, since these settings are compared and hashed."""
    if isinstance(value, dict):
        return {key: _with_tuples(item) for key, item in value.items()}
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value
