"""A self-contained HTML page. Everything put on it is escaped."""

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

from matplotlib.figure import Figure

from facejax.io.atomic import write_text

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 64rem; margin: 2rem auto; padding: 0 1rem; color: #222 }
img { max-width: 100% } table { border-collapse: collapse } h2 { margin-top: 2.5rem }
td, th { padding: .25rem .9rem .25rem 0; text-align: left; border-bottom: 1px solid #ddd }
"""


class Page:
    """An HTML page that holds its pictures. All text given to it is escaped."""

    def __init__(self, title: str) -> None:
        self._parts = [f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{escape(title)}</title>']
        self._parts.append(f"<style>{_STYLE}</style><h1>{escape(title)}</h1>")

    def section(self, title: str, text: str = "", figure: Figure | None = None) -> None:
        """Add a heading, a paragraph and perhaps a figure."""
        self._parts.append(f"<h2>{escape(title)}</h2><p>{escape(text)}</p>")
        if figure is not None:
            png = io.BytesIO()
            figure.savefig(png, format="png")
            self._parts.append(
                f'<img alt="{escape(title)}" src="data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}">'
            )

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """Add a table."""

        def line(tag: str, cells: Sequence[object]) -> str:
            return "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"

        self._parts.append("<table>" + line("th", header) + "".join(line("td", row) for row in rows) + "</table>")

    def write(self, path: Path) -> None:
        """Write the page, for its owner's eyes only."""
        write_text(path, "\n".join(self._parts) + "\n</html>\n", private=True)  # It shows faces and names.


def write_table(folder: Path, title: str, header: list[str], rows: list[list[str]]) -> str:
    """Write a report that is one table, and return the table as text."""
    page = Page(title)
    page.table(header, rows)
    page.write(folder / "report.html")
    # A row's last cell may run on.
    widths = [2 + max((len(row[i]) for row in (header, *rows) if row[i + 1 :]), default=0) for i in range(len(header))]
    return "\n".join("".join(map(str.ljust, row, widths)).rstrip() for row in (header, *rows))
