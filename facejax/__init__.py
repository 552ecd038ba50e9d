"""Face verification and recognition in JAX.

Names are imported on first use, so that `facejax --help` does not wait for JAX.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from facejax.errors import FacejaxError, PhotoError, TrainingError

if TYPE_CHECKING:
    from facejax import losses
    from facejax.detection.yunet import detect
    from facejax.io.images import read_image
    from facejax.preference.ranker import load_ranker, rank
    from facejax.preference.server import rating_server
    from facejax.process import speed_up
    from facejax.recognition.embedder import Embedder
    from facejax.recognition.evaluation import calibrate, evaluate, evaluate_identification
    from facejax.recognition.gallery import Gallery
    from facejax.recognition.photos import embed, verify
    from facejax.recognition.reconstruction import reconstruct
    from facejax.recognition.store import load_model, save_model
    from facejax.reports.annotate import annotate
    from facejax.style.transfer import stylize

_MODULES = {
    "detection.yunet": ["detect"],
    "io.images": ["read_image"],
    "preference.ranker": ["load_ranker", "rank"],
    "preference.server": ["rating_server"],
    "process": ["speed_up"],
    "recognition.embedder": ["Embedder"],
    "recognition.evaluation": ["calibrate", "evaluate", "evaluate_identification"],
    "recognition.gallery": ["Gallery"],
    "recognition.photos": ["embed", "verify"],
    "recognition.reconstruction": ["reconstruct"],
    "recognition.store": ["load_model", "save_model"],
    "reports.annotate": ["annotate"],
    "style.transfer": ["stylize"],
}
__all__ = [
    "Embedder", "FacejaxError", "Gallery", "PhotoError", "TrainingError", "annotate", "calibrate", "detect", "embed",
    "evaluate", "evaluate_identification", "load_model", "load_ranker", "losses", "rank", "rating_server", "read_image",
    "reconstruct", "save_model", "speed_up", "stylize", "verify",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name == "losses":
        return import_module("facejax.losses")
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"facejax.{module}"), name)
    raise AttributeError(f"module 'facejax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
