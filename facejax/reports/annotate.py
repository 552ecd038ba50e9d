"""Boxes, landmarks and names drawn on a photograph."""

from collections.abc import Iterable
from importlib import metadata
from typing import TYPE_CHECKING

from PIL import Image, ImageDraw, ImageFont

from facejax.detection.face import Face
from facejax.io.images import ImageLike, read_image

if TYPE_CHECKING:  # `facejax detect` does without JAX.
    from facejax.recognition.gallery import Match

_KNOWN = (0, 140, 70)
_UNKNOWN = (200, 60, 30)


def annotate(image: ImageLike, faces: Iterable["Face | Match"]) -> Image.Image:
    """An upright copy of the photograph with the results of `detect`, `faces` or `Gallery.identify` on it."""
    picture = Image.fromarray(read_image(image))
    draw = ImageDraw.Draw(picture)
    typeface = metadata.distribution("matplotlib").locate_file("matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf")
    for face in faces:
        assert face.box is not None
        x1, y1, x2, y2 = face.box
        line = max(2, round((x2 - x1) / 60))
        colour = _KNOWN if isinstance(face, Face) or face.name else _UNKNOWN
        draw.rectangle((x1, y1, x2, y2), outline=colour, width=line)
        if isinstance(face, Face):
            for x, y in face.landmarks:
                draw.circle((x, y), line, fill=colour)
            continue
        label = face.name or "unknown"
        font = ImageFont.truetype(str(typeface), max(12, round((x2 - x1) / 7)))
        width = font.getlength(label) + 2 * line
        height = 1.3 * font.size
        left = max(0, min(x1, picture.width - width))
        top = min(y2, picture.height - height)
        draw.rectangle((left, top, left + width, top + height), fill=colour)
        draw.text((left + line, top + height / 2), label, font=font, fill="white", anchor="lm")
    return picture
