"""Boxes, landmarks and names drawn on a photograph."""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from facejax.detection.face import Face
from facejax.detection.subject import from_left
from facejax.io.images import ImageLike, read_image
from facejax.progress import printable

if TYPE_CHECKING:  # `facejax detect` does without JAX.
    from facejax.recognition.gallery import Match

Colour = tuple[int, int, int]
_LEAST_SIZE = 12
_KNOWN = (0, 140, 70)
_UNKNOWN = (200, 60, 30)


def annotate(image: ImageLike, faces: Iterable["Face | Match"]) -> Image.Image:
    """An upright copy of the photograph with the results of `detect`, `faces` or `Gallery.identify` on it."""
    picture = Image.fromarray(read_image(image))
    draw = ImageDraw.Draw(picture)
    faces = list(faces)
    detected = from_left([face for face in faces if isinstance(face, Face)])
    for face in faces:
        assert face.box is not None
        x1, y1, x2, y2 = face.box
        line = max(2, round((x2 - x1) / 60))
        colour = _KNOWN if isinstance(face, Face) or face.name else _UNKNOWN
        draw.rectangle((x1, y1, x2, y2), outline=colour, width=line)
        size = max(_LEAST_SIZE, round((x2 - x1) / 7))
        if not isinstance(face, Face):
            _draw_label(picture, printable(face.name or "unknown"), (x1, y2), size, colour)
            continue
        for x, y in face.landmarks:
            draw.circle((x, y), line, fill=colour)
        if len(detected) > 1:  # Its number for `enroll --face`.
            number = str(detected.index(face) + 1)
            draw.text(
                (x1 + 2 * line, y1 + line), number, "white", font_size=1.5 * size, stroke_width=line, stroke_fill=colour
            )
    return picture


def _draw_label(picture: Image.Image, text: str, corner: tuple[float, float], size: int, colour: Colour) -> None:
    """White on `colour`, moved and if need be shrunk so that all of it is in the picture."""
    from facejax.reports.fonts import font_runs  # `facejax detect` does without Matplotlib.

    runs = [(piece, ImageFont.truetype(font, size)) for piece, font in font_runs(text)]
    margin = size / 5
    width = sum(font.getlength(piece) for piece, font in runs) + 2 * margin
    label = Image.new("RGB", (math.ceil(width), math.ceil(1.4 * size)), colour)
    left = margin
    for piece, font in runs:
        ImageDraw.Draw(label).text((left, 1.05 * size), piece, font=font, fill="white", anchor="ls")
        left += font.getlength(piece)
    label.thumbnail(picture.size)
    x = np.clip(corner[0], 0, picture.width - label.width)
    y = np.clip(corner[1], 0, picture.height - label.height)
    picture.paste(label, (round(x), round(y)))
