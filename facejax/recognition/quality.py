"""How the qualities of two faces govern the decision on them.

A poor face is far from strangers' good faces, but two poor faces resemble each other. If shares p and q of two unit
embeddings are damage, and only the rest tells who they are, their cosine distance shrinks by the factor 1 − pq. The
threshold shrinks with it, with 1 − quality as the share. It shrinks by a power of that factor, since what is left of
two faces also agrees by chance more often.
"""

from dataclasses import dataclass

import numpy as np

type Numbers = float | np.ndarray

LEAST_QUALITY = 0.3  # A poorer face is not enrolled, and never said to be somebody else.
UNSEEN_QUALITY = 0.6  # A stored face whose photograph was not judged may be as poor as the probe, down to this.
FRAGILITY = 5.0  # The power that dlib's network needs. It stands for any model that is not known to need less.
# At these qualities, a face may lie beyond the threshold from its own person by these shares of it.
_DRIFT = ((LEAST_QUALITY, 0.9), (0.55, 0))


@dataclass(frozen=True)
class Rule:
    """A threshold for two good faces, and what becomes of it for poorer ones.

    >>> Rule(0.6).matches(0.5, first=np.array([1, 0.4, 0.4]), second=np.array([1, 1, 0.4])).tolist()
    [True, True, False]
    """

    threshold: float
    floor: float = 0.0  # The least that the distance can be.
    fragility: float = FRAGILITY

    def matches(self, distance: Numbers, first: Numbers, second: Numbers) -> np.ndarray:
        """Whether faces at this distance, of the qualities `first` and `second`, are one person."""
        shared_damage = _shared_damage(first, second)
        lost = 1 - (1 - shared_damage) ** self.fragility
        return np.less_equal(distance, self.threshold - lost * abs(self.threshold - self.floor)) & (shared_damage < 1)

    def as_if_good(self, distance: Numbers, first: Numbers, second: Numbers) -> np.ndarray:
        """The distance at which two good faces would be as sure a match as these are at theirs."""
        kept = (1 - _shared_damage(first, second)) ** self.fragility
        return self.floor + np.subtract(distance, self.floor) / np.maximum(kept, 1e-9)

    def undecided(self, distance: Numbers, first: Numbers, second: Numbers) -> np.ndarray:
        """Whether they do not match, but are too poor to be called two people."""
        poorer = np.minimum(first, second)
        reach = self.threshold + np.interp(poorer, *_DRIFT) * abs(self.threshold - self.floor)
        return ~self.matches(distance, first, second) & (np.less_equal(distance, reach) | (poorer < LEAST_QUALITY))


def _shared_damage(first: Numbers, second: Numbers) -> np.ndarray:
    return (1 - np.asarray(first)) * (1 - np.asarray(second))
