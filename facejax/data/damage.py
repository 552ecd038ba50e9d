"""The ways in which photographs are poor, done on purpose.

Each takes an image, a face's five landmarks and a random generator. Sizes go by the distance between the eyes, so a
kind is as harsh on a crop as on a whole photograph.
"""

from collections.abc import Callable, Sequence
from functools import partial

import cv2
import numpy as np
from jaxtyping import Float
from numpy.random import Generator

from facejax.detection.align import mean_face, moved, resize, similarity
from facejax.io.images import Pixels

Landmarks = Float[np.ndarray, "5 2"]
Damage = Callable[[Pixels, Landmarks, Generator], Pixels]
_FRONTAL = mean_face(1, (0, 0))  # Shapes are drawn in these units: the eyes are at x = ±0.5, and the mouth at y = 1.


def eye_distance(landmarks: Landmarks) -> float:
    """In pixels, as it would be if the face looked at the camera."""
    return float(np.hypot(*similarity(_FRONTAL, landmarks)[0, :2]))


def blurred(image: Pixels, landmarks: Landmarks, rng: Generator, sigma: float) -> Pixels:
    """Out of focus."""
    return cv2.GaussianBlur(image, (0, 0), sigma * eye_distance(landmarks))


def shaken(image: Pixels, landmarks: Landmarks, rng: Generator, length: float, degrees: float) -> Pixels:
    """Smeared along a line, within 20° of this direction."""
    side = 2 * round(length * eye_distance(landmarks) / 2) + 1
    line = np.zeros((side, side), np.float32)
    line[side // 2] = 1
    turn = cv2.getRotationMatrix2D((side // 2, side // 2), degrees + rng.uniform(-20, 20), 1)
    kernel = cv2.warpAffine(line, turn, (side, side))
    return cv2.filter2D(image, -1, kernel / kernel.sum())


def doubled(image: Pixels, landmarks: Landmarks, rng: Generator, degrees: float | None = None) -> Pixels:
    """Exposed twice, a quarter of the distance between the eyes apart, in this direction or in any."""
    angle = rng.uniform(0, 2 * np.pi) if degrees is None else np.radians(degrees)
    shift = np.rint(eye_distance(landmarks) / 4 * np.array([np.sin(angle), np.cos(angle)])).astype(int)
    return cv2.addWeighted(image, 0.5, np.roll(image, shift.tolist(), (0, 1)), 0.5, 0)


def shrunk(image: Pixels, landmarks: Landmarks, rng: Generator, eyes: float) -> Pixels:
    """Made so small that the eyes are this many pixels apart, and enlarged again."""
    height, width = image.shape[:2]
    scale = min(1, eyes / eye_distance(landmarks))
    return resize(resize(image, round(height * scale), round(width * scale)), height, width)


def exposed(image: Pixels, landmarks: Landmarks, rng: Generator, gain: float = 1, noise: float = 0) -> Pixels:
    """Made darker or brighter, with a sensor's noise."""
    return np.clip(float(gain) * image + rng.normal(0.5, noise, image.shape), 0, 255).astype(np.uint8)


def faded(image: Pixels, landmarks: Landmarks, rng: Generator, contrast: float) -> Pixels:
    """Grey and pale, like an old print."""
    grey = image.mean(-1, keepdims=True).repeat(3, -1)
    return (contrast * grey + (1 - contrast) * rng.uniform(60, 200)).astype(np.uint8)


def compressed(image: Pixels, landmarks: Landmarks, rng: Generator, quality: int) -> Pixels:
    """Saved as a coarse JPEG."""
    file = cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return np.asarray(cv2.imdecode(file, cv2.IMREAD_COLOR))[..., ::-1]


def covered(image: Pixels, landmarks: Landmarks, outline: Sequence[tuple[float, float]], colour: np.ndarray) -> Pixels:
    """With a polygon drawn over the face."""
    points = moved(np.array(outline), similarity(_FRONTAL, landmarks))
    return cv2.fillPoly(image.copy(), [np.rint(points).astype(np.int32)], colour.tolist(), cv2.LINE_AA)


def masked(image: Pixels, landmarks: Landmarks, rng: Generator, shades: tuple[int, int] = (150, 250)) -> Pixels:
    """Wearing a mask over the nose and the mouth."""
    outline = [(-1.05, 0.4), (0, 0.25), (1.05, 0.4), (0.85, 1.4), (0, 1.85), (-0.85, 1.4)]
    return covered(image, landmarks, outline, rng.integers(*shades) + np.array([-20, 0, 5]))


def in_sunglasses(image: Pixels, landmarks: Landmarks, rng: Generator) -> Pixels:
    """With a dark lens before each eye."""
    angles = np.linspace(0, 2 * np.pi, 24)
    colour = np.full(3, rng.integers(30))
    for eye in (-0.5, 0.5):
        lens = list(zip(eye + 0.45 * np.cos(angles), 0.03 + 0.33 * np.sin(angles), strict=True))
        image = covered(image, landmarks, lens, colour)
    return image


def behind_band(image: Pixels, landmarks: Landmarks, rng: Generator, top: float, bottom: float) -> Pixels:
    """With a band of any colour across the face, such as a hat, a scarf or a censor's bar."""
    colour = np.clip(rng.integers(200) + rng.integers(-20, 20, 3), 0, 255)
    return covered(image, landmarks, [(-1.3, top), (1.3, top), (1.3, bottom), (-1.3, bottom)], colour)


def misframed(image: Pixels, landmarks: Landmarks, rng: Generator, degrees: float = 0, zoom: float = 1) -> Pixels:
    """Turned or magnified about the face, as after a wrong alignment."""
    matrix = cv2.getRotationMatrix2D(landmarks.mean(0).tolist(), degrees, zoom)
    return cv2.warpAffine(image, matrix, image.shape[1::-1], borderMode=cv2.BORDER_REFLECT)


def in_turn(*steps: Damage) -> Damage:
    """Several kinds, one after the other."""

    def damage(image: Pixels, landmarks: Landmarks, rng: Generator) -> Pixels:
        for step in steps:
            image = step(image, landmarks, rng)
        return image

    return damage


_SOFT = partial(blurred, sigma=0.09)
_DARK = partial(exposed, gain=0.08, noise=2)
_COARSE = partial(compressed, quality=4)
# What a face that resembles them is said to be, and the damage. Calibration measures each on aligned crops.
# Pixelation, a covered side and stripes are left out, to test how well the rest carry over.
KINDS: tuple[tuple[str, Damage], ...] = (
    *(("blurred", partial(blurred, sigma=sigma)) for sigma in (0.09, 0.14, 0.22)),
    *(("blurred", partial(shaken, length=0.5, degrees=degrees)) for degrees in (0, 90)),
    *(("blurred", partial(doubled, degrees=degrees)) for degrees in (0, 45, 90, 135)),
    ("blurred", partial(shrunk, eyes=5)),
    ("blurred", in_turn(_SOFT, _COARSE)),
    ("too dark", _DARK),
    ("too dark", in_turn(_SOFT, _DARK)),
    ("overexposed", partial(exposed, gain=3.5)),
    ("blank or faded", partial(faded, contrast=0.1)),
    ("blank or faded", partial(blurred, sigma=1)),
    ("noisy", partial(exposed, noise=60)),
    ("coarsely compressed", _COARSE),
    *(("partly hidden", partial(masked, shades=shades)) for shades in ((150, 250), (20, 60))),
    ("partly hidden", in_sunglasses),
    ("partly hidden", in_turn(masked, in_sunglasses)),
    ("partly hidden", in_turn(masked, _SOFT)),
    ("partly hidden", in_turn(in_sunglasses, _SOFT)),
    *(("partly hidden", partial(behind_band, top=top, bottom=end)) for top, end in ((-0.25, 0.25), (-1.5, 0.25))),
    *(("not upright", partial(misframed, degrees=degrees)) for degrees in (45, -45, 90, -90, 180)),
    *(("not framed as the model needs", partial(misframed, zoom=zoom)) for zoom in (0.5, 1.3, 1.6)),
)
