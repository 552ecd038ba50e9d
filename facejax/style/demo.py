"""Pictures for the demo: a photograph that Matplotlib ships, and a style drawn here."""

import numpy as np
from matplotlib import cbook
from PIL import Image, ImageDraw

from facejax.io.images import Pixels, read_image

_PALETTE = np.array(
    [(18, 36, 84), (28, 84, 150), (70, 150, 190), (190, 215, 215), (245, 215, 110), (225, 130, 45), (120, 45, 40)]
)


def demo_content() -> Pixels:
    """Grace Hopper, in a public-domain photograph by the United States Navy."""
    return read_image(str(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)))


def demo_style(side: int = 1024) -> Pixels:
    """Short brush strokes that follow a swirling field."""
    rng = np.random.default_rng(0)
    canvas = Image.new("RGB", (side, side), tuple(_PALETTE[0].tolist()))
    draw = ImageDraw.Draw(canvas)
    waves = rng.normal(0, 7, (8, 2))
    phases = rng.uniform(0, 2 * np.pi, 8)
    for point in rng.random((9000, 2)):
        shade = 2.4 + 0.9 * np.sin(waves @ point + phases).sum() + rng.normal(0, 0.8)
        colour = _PALETTE[int(np.clip(shade, 0, len(_PALETTE) - 1))] + rng.normal(0, 12)
        path = [point]
        for _ in range(rng.integers(4, 9)):
            slope = np.cos(waves @ path[-1] + phases) @ waves
            path.append(path[-1] + 0.008 * slope[::-1] * (1, -1) / np.linalg.norm(slope))
        fill = tuple(np.clip(colour, 0, 255).astype(int).tolist())
        draw.line((np.array(path) * side).ravel().tolist(), fill, int(side * rng.uniform(0.005, 0.012)), "curve")
    return np.asarray(canvas)
