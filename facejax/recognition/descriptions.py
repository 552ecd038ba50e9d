"""A model's crop and calibration, to and from the plain JSON values that files keep them as."""

from dataclasses import asdict
from typing import Any

from facejax.detection.align import Crop
from facejax.recognition.calibration import Calibration
from facejax.recognition.flaws import Flaws


def crop_from(description: dict[str, Any]) -> Crop:
    """The crop that `describe_crop` described."""
    return Crop(**_with_tuples(description))


def describe_calibration(calibration: Calibration | None) -> dict[str, Any] | None:
    """Its fields, without those that are empty."""
    return calibration and {key: value for key, value in asdict(calibration).items() if value is not None}


def calibration_described_by(description: dict[str, Any] | None) -> Calibration | None:
    """The calibration with these fields, if there are any."""
    if not description:
        return None
    fields = _with_tuples(description)
    return Calibration(**fields | {"flaws": Flaws(**fields["flaws"]) if "flaws" in fields else None})


def _with_tuples(value: Any) -> Any:
    """JSON's lists as tuples, since these settings are compared and hashed."""
    if isinstance(value, dict):
        return {key: _with_tuples(item) for key, item in value.items()}
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value
