from types import SimpleNamespace

import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager
from scipy import ndimage

import facejax
from facejax.reports import fonts


@pytest.fixture
def system_fonts(tmp_path, monkeypatch):
    """A damaged font, and two that each draw one character as a solid square."""
    (tmp_path / "damaged.ttf").write_text("not a font")
    for character in "山क":
        pen = TTGlyphPen(None)
        pen.moveTo((100, 0))
        for corner in ((100, 800), (900, 800), (900, 0)):
            pen.lineTo(corner)
        pen.closePath()
        font = FontBuilder(1000)
        font.setupGlyphOrder([".notdef", "square"])
        font.setupCharacterMap({ord(character): "square"})
        font.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "square": pen.glyph()})
        font.setupHorizontalMetrics({".notdef": (1000, 0), "square": (1000, 100)})
        font.setupHorizontalHeader(ascent=900, descent=-100)
        font.save(tmp_path / f"{ord(character)}.ttf")
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: list(map(str, tmp_path.iterdir())))
    yield
    fonts._system_fonts.cache_clear()
    fonts.font_runs.cache_clear()


def squares_drawn(name):
    match = SimpleNamespace(name=name, box=(20, 20, 300, 200))
    white = np.asarray(facejax.annotate(np.zeros((300, 500, 3), np.uint8), [match])).min(2) > 200
    return ndimage.label(ndimage.binary_erosion(white, np.ones((9, 9))))[1]


@pytest.mark.parametrize(
    ("name", "squares"), [("Ada", 0), ("山山", 2), ("Ada 山 क", 2), ("a\n山", 1), ("W" * 20 + "山", 1)]
)
def test_each_character_is_drawn_in_a_font_that_has_it_and_inside_the_picture(system_fonts, name, squares):
    assert squares_drawn(name) == squares
