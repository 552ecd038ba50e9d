"""Finding, among the system's fonts, those that can show a name."""

from collections.abc import Iterator
from functools import cache, lru_cache
from importlib import metadata
from itertools import groupby

from matplotlib.ft2font import FT2Font

_OWN_FONT = "matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf"  # It has Latin, Greek and Cyrillic on every system.
_FANCY = ("bold", "black", "light", "thin", "medium", "italic", "oblique", "serif", "mono")


@lru_cache(1024)
def font_runs(text: str) -> list[tuple[str, str]]:
    """The text in pieces, each with the file of a font that has its characters. It stays whole if one font has all."""
    if font := _font_for(text):
        return [(text, font)]
    runs = groupby(text, lambda character: _font_for(character) or _own_font())
    return [("".join(characters), font) for font, characters in runs]


def _font_for(text: str) -> str | None:
    needed = set(map(ord, text))
    return next((font for font in _fonts() if _has(font, needed)), None)


def _own_font() -> str:
    return str(metadata.distribution("matplotlib").locate_file(_OWN_FONT))


def _fonts() -> Iterator[str]:
    yield _own_font()
    yield from _system_fonts()


@cache
def _system_fonts() -> list[str]:
    """The plainest first."""
    from matplotlib.font_manager import findSystemFonts  # Slow to import, and most names do without.

    return sorted(findSystemFonts(), key=lambda path: (sum(word in path.lower() for word in _FANCY), path))


def _has(path: str, characters: set[int]) -> bool:
    try:
        font = FT2Font(path)
    except OSError, RuntimeError:  # One damaged font must not stop the drawing.
        return False
    return font.scalable and all(font.get_char_index(character) for character in characters)
