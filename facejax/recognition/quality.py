"""How the qualities of two faces govern the decision on them.

A poor face is far from good faces of strangers, but two poor faces resemble each other. If shares p and q of two
unit embeddings are damage, and only the rest tells who they are, their cosine distance shrinks by the factor 1 − pq.
The threshold shrinks with it, with 1 − quality as the share.
"""

import numpy as np
from numpy.typing import ArrayLike

LEAST_QUALITY = 0.3  # A poorer face is not enrolled, and never said to be somebody else.
UNSEEN_QUALITY = 0.6  # The most that is assumed of a stored face whose photograph was not judged.
_DRIFT = 0.5  # At quality 0, a face may lie beyond the threshold from its own person by this share of it.


def matches(distance: ArrayLike, threshold: float, floor: float, first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """Whether faces of the qualities `first` and `second` are one person.

    >>> matches([0.5, 0.5, 0.5], 0.6, 0, first=[1, 0.4, 0.4], second=[1, 1, 0.4]).tolist()
    [True, True, False]
    """
    shrinking = 1 - np.subtract(1, first) * np.subtract(1, second)
    return (np.asarray(distance) <= threshold - (1 - shrinking) * (threshold - floor)) & (shrinking > 0)


def undecided(distance: ArrayLike, threshold: float, floor: float, first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """Whether they do not match, but are too poor to be called two people."""
    poorer = np.minimum(first, second)
    in_reach = np.asarray(distance) <= threshold + _DRIFT * (1 - poorer) * (threshold - floor)
    return ~matches(distance, threshold, floor, first, second) & (in_reach | (poorer < LEAST_QUALITY))
