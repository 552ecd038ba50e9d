"""A model's crop and thresholds from the plain JSON values that files keep them as."""

from typing import Any

from facejax.detection.align import Crop
from facejax.recognition.calibration import Calibration


def crop_from(description: dict[str, Any]) -> Crop:
    """The crop that `describe_crop` described."""
    return Crop(**_with_tuples(description))


def calibration_described_by(description: dict[str, Any] | None) -> Calibration | None:
    """The calibration with these fields, if there are any."""
    return Calibration(**_with_tuples(description)) if description else None


def _with_tuples(value: Any) -> Any:
    """JSON's lists as tuples, since these settings are compared and hashed."""
    if isinstance(value, dict):
        return {key: _with_tuples(item) for key, item in value.items()}
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value
