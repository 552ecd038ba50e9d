"""How a model's poor faces differ from its good ones, which gives a face's quality from its embedding.

Damage moves every face the same way, whoever it shows, and so strangers come to match. For each kind of damage,
Fisher's linear discriminant measures how far a face has gone that way. Many networks also give a poor face shorter
features. Only these statistics of many people are kept, and nobody's embedding.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float, UInt8

from facejax.data.damage import KINDS
from facejax.detection.align import Crop
from facejax.detection.appearance import Quality, worst

Embeddings = Float[np.ndarray, "n d"]
Lengths = Float[np.ndarray, " n"]

# Distances from the mean good face in standard deviations, and the qualities that they give.
_BY_DISCRIMINANT = ((2.3, 6.6), (1, 0))
_BY_SHORTNESS = ((1.2, 4.6), (1, 0))
_PLAIN = 4.5  # Below this, the likeliest kind of damage is a guess, and is not named.
_FACES_OF_A_KIND = 96
_PLAINLY_POOR = 0.75
_RIDGE = 0.5  # Added to every variance, as a share of the mean variance.
_TELLING = 1.5  # Lengths count if damage shortens them by this many standard deviations on average.


@dataclass(frozen=True)
class Flaws:
    """A discriminant for each kind of damage, scaled to a mean of 0 and a standard deviation of 1 on good faces."""

    names: tuple[str, ...]
    weights: tuple[tuple[float, ...], ...]
    biases: tuple[float, ...]
    length: tuple[float, ...] = ()  # The mean and the standard deviation of good faces' lengths, if those count.

    def judge(self, embeddings: Embeddings, lengths: Lengths | None = None) -> list[Quality]:
        """Each face's quality. A gallery's vectors no longer have their lengths."""
        scores = embeddings @ self._matrix + self.biases
        values = np.interp(scores.max(1), *_BY_DISCRIMINANT)
        if self.length and lengths is not None:
            mean, deviation = self.length
            values = np.minimum(values, np.interp((mean - lengths) / deviation, *_BY_SHORTNESS))
        names = [self.names[row.argmax()] if row.max() > _PLAIN else "hard to recognise" for row in scores]
        return [worst(Quality(*face)) for face in zip(values.tolist(), names, strict=True)]

    @cached_property
    def _matrix(self) -> Float[np.ndarray, "d kinds"]:
        return np.array(self.weights, np.float32).T


def combined(by_pixels: Quality, by_model: Quality) -> Quality:
    """The lower of the two judgements of a face. A flaw that the pixels plainly show is the surer reason."""
    lower = worst(by_pixels, by_model)
    return lower._replace(flaw=by_pixels.flaw) if by_pixels.value < _PLAINLY_POOR else lower


def measure_flaws(
    embed: Callable[[np.ndarray], tuple[Embeddings, Lengths]],
    crops: UInt8[np.ndarray, "people height width 3"],
    crop: Crop,
) -> Flaws:
    """Damage these good faces, one of each person, in every way, and see where `embed` puts them."""
    rng = np.random.default_rng(0)
    good, lengths = embed(crops)
    fitted = np.arange(len(crops)) % 2 == 0  # The others give the scale, since fitted faces lie closer than new ones.
    shifts = []
    damaged_lengths = []
    for _, damage in KINDS:
        chosen = rng.permutation(np.flatnonzero(fitted))[:_FACES_OF_A_KIND]
        poor, poor_lengths = embed(np.array([damage(face, np.array(crop.landmarks), rng) for face in crops[chosen]]))
        shifts.append(poor.mean(0) - good[fitted].mean(0))
        damaged_lengths.append(poor_lengths.mean())

    directions = _discriminants(good[fitted], np.array(shifts))
    scores = good[~fitted] @ directions.T
    scales = scores.std(0) + 1e-12
    spread = float(lengths.std())
    telling = lengths.mean() - np.mean(damaged_lengths) > _TELLING * spread > 1e-3 * lengths.mean()
    return Flaws(
        names=tuple(name for name, _ in KINDS),
        weights=tuple(_rounded(row) for row in directions / scales[:, None]),
        biases=_rounded(-scores.mean(0) / scales),
        length=_rounded(np.array([lengths.mean(), spread])) if telling else (),
    )


def _discriminants(good: Embeddings, shifts: Float[np.ndarray, "kinds d"]) -> Float[np.ndarray, "kinds d"]:
    """(Σ + λI)⁻¹ · shift, up to a factor. It goes by Σ's axes, since there may be far more dimensions than faces."""
    _, singular_values, axes = np.linalg.svd(good - good.mean(0), full_matrices=False)
    variances = singular_values**2
    ridge = _RIDGE * variances.mean() + 1e-12
    return shifts - (shifts @ axes.T * variances / (variances + ridge)) @ axes


def _rounded(values: np.ndarray) -> tuple[float, ...]:
    return tuple(float(f"{value:.4g}") for value in values)
