"""What the user may require of a model: its loss, monotone columns, and no interactions."""

from typing import NamedTuple

import numpy as np

from .._core.sample import Sample
from .._numerics import Array

_MANY_ZEROS = 0.2  # of the rows
_LEAST_SKEW = 0.4  # of a count; one with less is so far from 0 that the link hardly matters
_PILE = 0.01  # of the rows; when so many share the greatest target, it is a bound


class Rules(NamedTuple):
    """The parameters of those names, with a sign for each column of the matrix."""

    loss: str = "squared_error"
    signs: Array | None = None
    interactions: str | None = None

    @property
    def binding(self) -> bool:
        """Whether the effects must give the prediction its whole shape."""
        return self.signs is not None or self.interactions is not None

    def poisson(self, sample: Sample) -> bool:
        """Say whether to take the log link. Unasked, it is for counts and for many zeros."""
        if self.loss != "auto":
            return self.loss == "poisson"
        y = sample.Y[:, 0]
        if sample.Y.shape[1] > 1 or y.min() < 0 or len(np.unique(y)) < 3:
            return False
        u = y / y.max() - np.mean(y / y.max())
        skewed = np.mean(u**3) > _LEAST_SKEW * np.mean(u**2) ** 1.5
        capped = np.sum(y == y.max()) > max(_PILE * len(y), 4)
        counts = y.min() <= 1 and not np.any(y % 1)
        return bool(skewed and not capped and (counts or np.mean(y == 0) >= _MANY_ZEROS))
