"""The detector on all of LFW, beside an outside detector's list: python -m benchmarks.detector LFW lfw_detect.txt"""

import sys
from pathlib import Path

import numpy as np

from facejax.data.deepid_export import detected
from facejax.data.deepid_files import with_detections
from facejax.data.sources import open_source


def main(data, listed):
    plain = open_source(data).photos
    photos = with_detections(plain, Path(listed))
    ours, centre = {photo.name: photo.face for photo in detected(plain)}, np.array([125, 125])
    print(
        f"{sum(face.covers(centre) for face in ours.values())} of {len(photos)} chosen faces cover the image's centre"
    )
    print("others:", [name for name, face in ours.items() if not face.covers(centre)])
    both = [photo for photo in photos if photo.name in ours and photo.face.covers(centre)]
    errors = np.array(
        [np.linalg.norm(ours[photo.name].landmarks - photo.face.landmarks, axis=1).mean() for photo in both]
    )
    print(
        f"{len(both)} listed faces do. Mean landmark distance: median {np.median(errors):.2f} px, 99th "
        f"percentile {np.quantile(errors, 0.99):.2f} px"
    )
    print("over 20 px:", [photo.name for photo, error in zip(both, errors, strict=True) if error > 20])


if __name__ == "__main__":
    main(*sys.argv[1:])
