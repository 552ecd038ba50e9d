"""From photographs to a stylised picture, coarse to fine."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import Any

import jax
import numpy as np

from facejax.errors import FacejaxError
from facejax.interrupts import deferred_interrupt
from facejax.io import checkpoints
from facejax.io.folders import as_list
from facejax.io.images import ImageLike, Pixels, describe, read_image
from facejax.models.vgg import VGG
from facejax.ops.compiling import jit_inference
from facejax.process import refuse_if_forked, release_memory
from facejax.progress import progress
from facejax.style import optimisers
from facejax.style.job import Job, resized
from facejax.style.memory import check_memory
from facejax.style.objective import Picture, Targets, load_network, make_targets, objective
from facejax.style.settings import PRESETS, Settings

DIVERGED = "the loss diverged; lower the learning rate or the weights"


@dataclass(frozen=True)
class Stylised:
    """What `stylize` made, and how it went."""

    image: Pixels
    outcome: str  # "converged", "finished", "interrupted" or "diverged". The image is the best so far in any case.
    history: list[dict[str, float]]  # For each step: its scale's size, the loss, and the loss's terms.


def stylize(
    content: ImageLike,
    styles: ImageLike | Sequence[ImageLike],
    *,
    preset: str = "default",
    checkpoint: str | os.PathLike[str] | None = None,
    checkpoint_seconds: float = 60,
    on_image: Callable[[int, Pixels], None] | None = None,
    image_every: int = 50,
    **settings: Any,
) -> Stylised:
    """Paint `content` in one style, or a blend. `settings` are those of `facejax.style.settings.Settings`.

    With a `checkpoint` folder the same call resumes. `on_image(step, pixels)` gets the best picture so far every
    `image_every` steps.
    """
    refuse_if_forked()
    if preset not in PRESETS:
        raise FacejaxError(f"the preset is {' or '.join(PRESETS)}, not {preset!r}")
    job = Job(
        read_image(content),
        [read_image(style, describe(style, number)) for number, style in enumerate(as_list(styles), 1)],
        Settings(**{**PRESETS[preset], **settings}),
    )
    options = job.settings
    folder = Path(checkpoint) if checkpoint else None
    network, variables = load_network(options)
    check_memory(network, job.shapes[-1], options)
    first, start, search, history = job.resume(folder)
    outcome = "finished"
    last_saved = monotonic()

    def best() -> np.ndarray:
        return np.asarray(_picture(options.optimiser, start, search.best))

    def save() -> None:
        if folder:
            jax.block_until_ready(search)
            release_memory()
            description = {"job": job.fingerprint, "scale": scale, "history": history}
            checkpoints.save_step(folder, len(history), (start, search), description)

    with progress("Painting", 100, job.percent_done(first, history)) as show, deferred_interrupt() as interrupted:
        for scale, shape in list(enumerate(job.shapes))[first:]:
            if scale > first:
                start = resized(best(), shape)
                search = optimisers.begin(options.optimiser, start)
            targets = make_targets(
                network, variables, resized(job.content, shape), job.styles_at(shape), job.blend, options
            )
            jax.block_until_ready(targets)
            release_memory()
            while not (outcome := _outcome(history, max(shape), shape == job.shapes[-1], options)):
                (loss, terms), gradient = _evaluate(
                    network, options.tv_power, options.optimiser, variables, targets, start, search.point
                )
                search = optimisers.advance(options.optimiser, search, loss, gradient, options.learning_rate)
                history.append(
                    {"size": max(shape), "loss": float(loss), **{name: float(term) for name, term in terms.items()}}
                )
                show(job.percent_done(scale, history), f"{max(shape)} px, loss {history[-1]['loss']:.4g}")
                if on_image and len(history) % image_every == 0:
                    on_image(len(history), job.finish(best()))
                if interrupted.is_set():
                    save()
                    return Stylised(job.finish(best()), "interrupted", history)
                if monotonic() - last_saved > checkpoint_seconds:
                    save()
                    last_saved = monotonic()
            if outcome == "diverged":
                break
        save()
    return Stylised(job.finish(best()), outcome, history)


def _outcome(history: list[dict[str, float]], size: int, full_size: bool, settings: Settings) -> str:
    """Why to leave the scale of this size, or nothing."""
    losses = np.nan_to_num([entry["loss"] for entry in history if entry["size"] == size], nan=np.inf, posinf=np.inf)
    if not len(losses):
        return ""
    if np.isinf(losses[0]) or losses[-5:].min() > 100 * losses[0]:
        return "diverged"
    if full_size and settings.target_loss:
        converged = losses[-1] <= settings.target_loss
    else:
        earlier = losses[:-10].min(initial=np.inf)
        converged = len(losses) > 20 and earlier < losses[0] and losses.min() > (1 - settings.tolerance) * earlier
    return "converged" if converged else "finished" if len(losses) >= settings.steps else ""


@jax.jit(static_argnums=0)
def _picture(optimiser: str, start: Picture, point: jax.Array) -> Picture:
    return start + (optimisers.precondition(point) if optimiser == "lbfgs" else point)


@jit_inference(static_argnums=(0, 1, 2))
def _evaluate(
    network: VGG, tv_power: int, optimiser: str, variables: Any, targets: Targets, start: Picture, point: jax.Array
) -> Any:
    return jax.value_and_grad(
        lambda point: objective(network, tv_power, variables, targets, _picture(optimiser, start, point)), has_aux=True
    )(point)
