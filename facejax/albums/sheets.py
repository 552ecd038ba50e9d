"""The page of contact sheets."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from facejax.albums.album_file import AlbumFace
from facejax.io.images import Pixels
from facejax.io.video import clock
from facejax.reports.page import Page

_SHOWN_OF_EACH = 30
_MOST_SHOWN = 10_000  # Pictures on the page.
_SHOWN_ALONE = 200
_WIDTH = 76


def write_sheets(path: Path, faces: Sequence[AlbumFace], picture: Callable[[AlbumFace], Pixels], files: int) -> None:
    """Write a sheet for each group, the largest first, and one of the faces that are left alone."""
    groups = defaultdict(list)
    for face in faces:
        groups[face.group or 0].append(face)
    alone = sorted(groups.pop(0, []), key=lambda face: -face.quality)
    page = Page(
        "Faces by person",
        f"{len(faces):,} faces in {files:,} files: {len(faces) - len(alone):,} in {len(groups):,} groups, and "
        f"{len(alone):,} left alone.",
    )
    page.paragraph(
        "Each group runs from its most typical face to its least, so look for strangers at its end. One person may "
        "have several groups. To put groups into a gallery, give each its name:"
    )
    page.code(shlex.join(["facejax", "name", str(path.parent), "family.db", "1=Ada", "2=Bo Chen", "5=Ada"]))

    def add_sheet(title: str, shown: Sequence[AlbumFace], of: int) -> None:
        page.section(title, f"{of:,} faces" + (f", of which {len(shown)} are shown" if len(shown) < of else ""))
        captions = ([face.path.name, *([] if face.time is None else [clock(face.time)])] for face in shown)
        page.pictures(map(picture, shown), captions, _WIDTH)

    room = _MOST_SHOWN
    for group in sorted(groups):
        if room <= 0:
            page.paragraph(f"Groups {group:,} to {len(groups):,} are not shown. --json and --csv list every face.")
            break
        shown = _both_ends(groups[group])
        add_sheet(f"Group {group}", shown, len(groups[group]))
        room -= len(shown)
    if alone:
        add_sheet("Left alone: seen once, or too poor to tell", alone[:_SHOWN_ALONE], len(alone))
    page.write(path)


def _both_ends(faces: list[AlbumFace]) -> list[AlbumFace]:
    """The faces that are most like the others, and then those that are least."""
    embeddings = np.array([face.embedding for face in faces])
    ranked = [faces[row] for row in np.argsort(-embeddings @ embeddings.mean(0), kind="stable")]
    half = _SHOWN_OF_EACH // 2
    return ranked[:half] + ranked[half:][-half:]
