"""A self-contained HTML page. Everything put on it is escaped."""

import base64
import io
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from facejax.io.atomic import write_text
from facejax.progress import printable

_CHART_DPI = 160
_SHARPNESS = 2.5  # A picture keeps at most this many pixels for each pixel of its width on the page.
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 64rem; margin: 1.5rem auto; padding: 0 1rem; color: #222;
  background: white; overflow-wrap: break-word }
h1, h2 { line-height: 1.25 } h2 { margin: 2.2rem 0 .5rem; font-size: 1.25rem }
p { max-width: 48rem } .lead { font-size: 1.15rem }
dl { display: grid; grid-template-columns: fit-content(14rem) minmax(0, 1fr); gap: .3rem 1.2rem }
dt { font-weight: 600 } dd { margin: 0 }
code { display: block; background: #f2f2f0; padding: .5rem .7rem; white-space: pre-wrap; user-select: all }
.table { overflow-x: auto } table { border-collapse: collapse }
td, th { padding: .25rem 1rem .25rem 0; text-align: left; vertical-align: top; border-bottom: 1px solid #ddd }
.chart { width: min(100%, 21rem); vertical-align: top } .chart.large { width: min(100%, 30rem) }
.pictures { display: grid; gap: 1rem .6rem; margin: 1rem 0 }
figure { margin: 0 } figure img { display: block; width: 100% }
figcaption { font-size: .85rem; line-height: 1.3; margin-top: .25rem; overflow-wrap: anywhere }
.legend { list-style: none; padding: 0; display: flex; flex-wrap: wrap; gap: .2rem 1.2rem; overflow-wrap: anywhere }
@media (max-width: 36rem) {
  dl { display: block } dd { margin-bottom: .5rem }
  table { font-size: .85rem } td, th { padding-right: .5rem } .chart { width: 100% }
}
"""


class Page:
    """An HTML page that holds its pictures. All text given to it is escaped."""

    def __init__(self, title: str, lead: str) -> None:
        self._parts = [
            '<!doctype html><html lang="en"><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{_text(title)}</title><style>{_STYLE}</style>",
            f'<h1>{_text(title)}</h1><p class="lead">{_text(lead)}</p>',
        ]

    def section(self, title: str, text: str = "") -> None:
        """Add a heading and perhaps a paragraph."""
        self._parts.append(f"<h2>{_text(title)}</h2>")
        if text:
            self.paragraph(text)

    def paragraph(self, text: str) -> None:
        """Add a paragraph."""
        self._parts.append(f"<p>{_text(text)}</p>")

    def code(self, text: str) -> None:
        """Add a line to copy."""
        self._parts.append(f"<code>{_text(text)}</code>")

    def definitions(self, meanings: Mapping[str, str]) -> None:
        """Add terms, each beside its text."""
        items = (f"<dt>{_text(term)}</dt><dd>{_text(meaning)}</dd>" for term, meaning in meanings.items())
        self._parts.append(f"<dl>{''.join(items)}</dl>")

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """Add a table. The last cell of a short row runs on to the end."""
        lines = ["".join(f"<th>{_text(cell)}</th>" for cell in header)]
        for *cells, last in rows:
            start = "".join(f"<td>{_text(cell)}</td>" for cell in cells)
            lines.append(f'{start}<td colspan="{len(header) - len(cells)}">{_text(last)}</td>')
        self._parts.append(f'<div class="table"><table><tr>{"</tr><tr>".join(lines)}</tr></table></div>')

    def charts(self, figures: Mapping[str, Figure]) -> None:
        """Add charts, by what each shows. They stand side by side where there is room."""
        kind = "chart" if len(figures) > 2 else "chart large"
        for description, figure in figures.items():
            png = io.BytesIO()
            figure.savefig(png, format="png", dpi=_CHART_DPI)
            self._parts.append(f'<img class="{kind}" alt="{_text(description)}" src="{_address(png, "png")}">')

    def legend(self, colours: Mapping[str, str]) -> None:
        """Add each name after a dot of its colour."""
        items = (
            f'<li><span style="color: {_text(colour)}">●</span> <bdi>{_text(name)}</bdi></li>'
            for name, colour in colours.items()
        )
        self._parts.append(f'<ul class="legend">{"".join(items)}</ul>')

    def pictures(self, images: Iterable[np.ndarray], captions: Iterable[Sequence[str]], width: int) -> None:
        """Add grey or RGB images from 0 to 255, each at least `width` pixels wide and above its lines of caption."""
        figures = []
        for pixels, lines in zip(images, captions, strict=True):
            image = Image.fromarray(np.clip(pixels, 0, 255).astype(np.uint8))
            image.thumbnail((round(_SHARPNESS * width), image.height))
            jpeg = io.BytesIO()
            image.save(jpeg, "JPEG", quality=92)
            caption = "".join(f'<div dir="auto">{_text(line)}</div>' for line in lines)
            figures.append(
                f'<figure><img alt="" src="{_address(jpeg, "jpeg")}"><figcaption>{caption}</figcaption></figure>'
            )
        columns = f"grid-template-columns: repeat(auto-fill, minmax(min({width}px, 100%), 1fr))"
        self._parts.append(f'<div class="pictures" style="{columns}">{"".join(figures)}</div>')

    def write(self, path: Path) -> None:
        """Write the page, for its owner's eyes only."""
        write_text(path, "\n".join(self._parts) + "\n</html>\n", private=True)  # It shows faces and names.


def _text(text: object) -> str:
    return escape(printable(text))


def _address(file: io.BytesIO, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
