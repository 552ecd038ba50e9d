"""The protocol folders of CFP, Celebrities in Frontal-Profile (Sengupta et al. 2016)."""

from pathlib import Path

import numpy as np

from facejax.data.photos import PhotoIndex
from facejax.errors import FacejaxError
from facejax.io.tables import Row, is_count, read_rows


def read_protocol(folder: Path, index: PhotoIndex) -> np.ndarray:
    """A row for each pair of `Protocol/Split/FF` or `FP`: its two photographs, 1 if of one person, and its fold."""
    folder = folder.resolve()
    folds = sorted(path.parent for path in folder.glob("*/same.txt"))
    if folder.name not in ("FF", "FP") or not folds:
        raise FacejaxError(f"{folder}: a folder of pairs is CFP's Protocol/Split/FF or Protocol/Split/FP")
    firsts, seconds = (_listed(folder.parent.parent / f"Pair_list_{pose}.txt") for pose in folder.name)
    pairs = []
    for number, fold in enumerate(folds):
        for same, name in enumerate(("diff.txt", "same.txt")):
            for row in read_rows(fold / name, lambda fields: True):
                if len(row.fields) != 2 or row.fields[0] not in firsts or row.fields[1] not in seconds:
                    raise row.error("expected `i,j`, the numbers of two lines in the lists of photographs")
                lines = firsts[row.fields[0]], seconds[row.fields[1]]
                pairs.append([*(index.by_path(line, line.fields[-1]) for line in lines), same, number])
    return np.array(pairs, int).reshape(-1, 4)


def _listed(path: Path) -> dict[str, Row]:
    """The lines `NUMBER PATH`, by number."""
    rows = [row.words() for row in read_rows(path, lambda fields: is_count(fields[0].split()[0]))]
    return {row.fields[0]: row for row in rows}
