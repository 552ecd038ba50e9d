"""A style transfer's images, at each of the sizes that it works through."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from facejax.errors import FacejaxError
from facejax.io import checkpoints
from facejax.io.images import Pixels, read_image
from facejax.ops.patches import to_grey
from facejax.progress import note
from facejax.style import optimisers
from facejax.style.settings import MAX_SIZE, Settings

_SMALLEST = 16  # VGG halves an image four times.
_COARSEST = 100


class Job:
    """One picture to paint: its inputs at each size, and the compiled step."""

    def __init__(self, content: Pixels, styles: list[Pixels], settings: Settings) -> None:
        self.content = content
        self.styles = styles
        self.settings = settings
        blend = settings.blend or (1.0,) * len(styles)
        if len(blend) != len(styles) or not sum(blend):
            raise FacejaxError(
                f"{len(styles)} styles need as many blend weights, not all zero; got {list(settings.blend)}"
            )
        self.blend = [weight / sum(blend) for weight in blend]
        size = np.array(content.shape[:2]) * ((settings.size or max(content.shape[:2])) / max(content.shape[:2]))
        if round(size.min()) < _SMALLEST or round(size.max() * max(1, settings.style_scale)) > MAX_SIZE:
            raise FacejaxError(
                f"{size[1]:.0f} × {size[0]:.0f} pixels at style scale {settings.style_scale}: sides run from "
                f"{_SMALLEST} to {MAX_SIZE}"
            )
        halved = [size / 2**times for times in range(min(settings.scales, 8) - 1, 0, -1)]
        sizes = [*(one for one in halved if one.max() >= _COARSEST and one.min() >= _SMALLEST), size]
        self.shapes = [(round(height), round(width)) for height, width in sizes]
        self.init = (
            {"content": content, "noise": None}[settings.init]
            if settings.init in ("content", "noise")
            else read_image(settings.init)
        )
        images = (image for image in (content, *styles, self.init) if image is not None)
        self.fingerprint = hashlib.sha256(
            repr(settings).encode() + b"".join(hashlib.sha256(image.tobytes()).digest() for image in images)
        ).hexdigest()

    def resume(self, folder: Path | None) -> tuple[int, np.ndarray, optimisers.Search, list[dict[str, float]]]:
        """The scale, its start image, the search and the history: from a checkpoint, or else new."""
        saved = checkpoints.saved_steps(folder) if folder else []
        latest = folder / str(saved[-1]) if folder and saved else None
        new: dict[str, Any] = {"job": self.fingerprint, "scale": 0, "history": []}
        stored = checkpoints.describe(latest) if latest else new
        if stored.get("job") != self.fingerprint:
            raise FacejaxError(f"{folder} holds a run with other images or settings; delete it, or choose another")
        shape = self.shapes[stored["scale"]]
        noise = np.random.default_rng(self.settings.seed).normal(0.5, 0.05, (*shape, 3)).astype(np.float32)
        start = noise if self.init is None else resized(self.init, shape)
        search = optimisers.begin(self.settings.optimiser, start)
        if latest:
            start, search = checkpoints.restore(latest, (start, search))
            note(f"Resuming at step {saved[-1]}")
        return stored["scale"], start, search, stored["history"]

    def percent_done(self, scale: int, history: list[dict[str, float]]) -> int:
        """Of the steps times their pixels, which time is proportional to."""
        steps = [self.settings.steps] * scale + [sum(entry["size"] == max(self.shapes[scale]) for entry in history)]
        pixels = np.prod(self.shapes, 1)
        return round(100 * np.dot(steps, pixels[: scale + 1]) / (self.settings.steps * pixels.sum()))

    def styles_at(self, shape: tuple[int, int]) -> list[Any]:
        """Each style with its longer side at style_scale times the picture's."""
        sizes = (
            np.array(style.shape[:2]) * (self.settings.style_scale * max(shape) / max(style.shape[:2]))
            for style in self.styles
        )
        return [
            resized(style, (max(_SMALLEST, round(h)), max(_SMALLEST, round(w))))
            for style, (h, w) in zip(self.styles, sizes, strict=True)
        ]

    def finish(self, picture: np.ndarray) -> Pixels:
        """At the full size and, if asked, with the content's chroma under its own brightness."""
        picture = resized(np.clip(picture, 0, 1), self.shapes[-1])
        if self.settings.original_colours:
            content = resized(self.content, self.shapes[-1])
            picture = content + np.asarray(to_grey(picture - content))[..., None]
        return np.rint(255 * np.clip(picture, 0, 1)).astype(np.uint8)


def resized(image: np.ndarray, shape: tuple[int, int]) -> Any:
    """As floats from 0 to 1."""
    if image.dtype == np.uint8:
        return np.asarray(Image.fromarray(image).resize(shape[::-1], Image.Resampling.LANCZOS), np.float32) / 255
    return np.dstack(
        [
            np.asarray(Image.fromarray(image[..., channel]).resize(shape[::-1], Image.Resampling.BICUBIC))
            for channel in range(3)
        ]
    )
