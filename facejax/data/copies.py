"""Copies of one photograph, which would make a model look better than it is.

A copy may have been resized, recompressed or saved in another format. One that was cropped or retouched is not found.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Int, UInt8

from facejax.progress import note

Signatures = UInt8[np.ndarray, "n 16 16"]

# Grey levels by which any cell of a copy may differ. Halving and recompressing moves one by up to 3. Two different
# photographs from one sitting of the ORL set differ by at least 23.
_TOLERANCE = 4
_SHARE_OF_CONTRAST = 0.15  # Less in a dark or flat picture, since all of those are within a few levels.


def find_originals(signatures: Signatures) -> Int[np.ndarray, " n"]:
    """For each photograph, the first one that it is a copy of, or else its own index."""
    from scipy.spatial import KDTree  # Slow to import.

    cells = np.ascontiguousarray(signatures).reshape(len(signatures), 256)
    _, first, inverse = np.unique(cells.view("V256").ravel(), return_index=True, return_inverse=True)
    originals = np.arange(len(cells))
    distinct = np.sort(first)
    # Means over 4 × 4 cells find the few photographs that are worth comparing in full.
    coarse = cells[distinct].reshape(-1, 4, 4, 4, 4).mean((2, 4)).reshape(-1, 16)
    tree = KDTree(coarse)
    to_second_nearest = tree.query(coarse, [2], p=np.inf, distance_upper_bound=_TOLERANCE)[0][:, 0]
    for row in np.flatnonzero(np.isfinite(to_second_nearest)):
        photo = distinct[row]
        if originals[photo] == photo:
            near = distinct[tree.query_ball_point(coarse[row], _TOLERANCE, p=np.inf)]
            near = near[(near > photo) & (originals[near] == near)]
            differences = np.abs(cells[near].astype(np.int16) - cells[photo]).max(1)
            originals[near[differences <= min(_TOLERANCE, _SHARE_OF_CONTRAST * cells[photo].std())]] = photo
    return originals[first[inverse]]


def counted_once(signatures: Signatures, names: Sequence[str] | np.ndarray, known: int = 0) -> Bool[np.ndarray, " n"]:
    """Which photographs are not copies of an earlier one. Each copy is reported, unless among the first `known`."""
    originals = find_originals(signatures)
    is_original = originals == np.arange(len(originals))
    for copy in (known + np.flatnonzero(~is_original[known:])).tolist():
        note(f"Counted once: {names[copy]} is a copy of {names[originals[copy]]}")
    return is_original
