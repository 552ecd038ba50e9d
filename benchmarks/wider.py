"""The detector on group photographs: python -m benchmarks.wider FOLDER [DETECTOR]

The folder has WIDER FACE's photographs under `images/`, and `boxes.csv` with the columns image, x1, y1, x2, y2, easy,
medium and hard. A face is found at an IoU of 0.5, a box is false below 0.3 with every face, and a twin is a second box
on one face.
"""

import csv
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

import facejax

LEVELS = ("easy", "medium", "hard")


def overlaps(first, second):
    """The intersection over the union of every box of `first` with every box of `second`."""
    sides = np.minimum(first[:, None, 2:], second[:, 2:]) - np.maximum(first[:, None, :2], second[:, :2])
    shared = np.maximum(0, sides).prod(2)
    first_areas, second_areas = ((boxes[:, 2:] - boxes[:, :2]).prod(1) for boxes in (first, second))
    return shared / (first_areas[:, None] + second_areas - shared + 1e-9)


def main(folder, *detector):
    labelled = defaultdict(list)
    with Path(folder, "boxes.csv").open() as file:
        for row in csv.DictReader(file):
            labelled[row["image"]].append([float(row[key]) for key in ("x1", "y1", "x2", "y2", *LEVELS)])
    found, present, counts = np.zeros(3), np.zeros(3), Counter()
    for name, rows in labelled.items():
        truth, levels = np.hsplit(np.array(rows), [4])
        image = facejax.read_image(Path(folder, "images", name))
        started = time.perf_counter()
        faces = facejax.detect(image, *detector)
        counts["seconds"] += time.perf_counter() - started
        table = overlaps(np.reshape([face.box for face in faces], (-1, 4)), truth)
        found += (table >= 0.5).any(0) @ levels
        present += levels.sum(0)
        nearest = table.argmax(1)[table.max(1) >= 0.3]
        counts.update(boxes=len(faces), false=len(faces) - len(nearest), twins=len(nearest) - len(set(nearest)))
    print(", ".join(f"{level} {share:.1%}" for level, share in zip(LEVELS, found / present, strict=True)))
    print(f"{counts['false']} of {counts['boxes']} boxes are false, and {counts['twins']} are twins")
    print(f"{1000 * counts['seconds'] / len(labelled):.0f} ms a photograph")


if __name__ == "__main__":
    main(*sys.argv[1:])
