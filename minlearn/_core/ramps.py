"""Columns for an additive model: a ramp between each two knots, and an indicator for each level.

With independent coefficients whose variances follow their widths, the ramps of one feature are a
random walk along it. That is the additive term of the learned distance, written out.
"""

from dataclasses import dataclass

import numpy as np

from .._numerics import Array


def quantile_knots(column: Array, count: int, is_code: bool) -> Array:
    """Return the ends of at most `count` stretches between quantiles, or the commonest codes."""
    values, sizes = np.unique(column, return_counts=True)
    if is_code:
        return values[np.argsort(-sizes, kind="stable")[:count]]
    # Values that differ only by rounding are one, or a ramp between them would read it.
    firsts = np.flatnonzero(np.diff(values, prepend=-np.inf) > 1e-9 * np.ptp(values))
    values, sizes = values[firsts], np.add.reduceat(sizes, firsts)
    if len(values) <= count:
        return values
    # Halfway between the quantiles of the rows and of the values, so that a value which most rows
    # share does not take all the knots.
    mass = np.cumsum(sizes / len(column) + 1 / len(values)) / 2
    inner = np.searchsorted(mass, np.arange(1, count) / count - 1e-9)
    return values[np.unique(np.r_[0, inner, len(values) - 1])]


@dataclass(frozen=True)
class Ramps:
    """Each column rises from 0 to 1 over `width` from `start`; a width of 0 marks one level."""

    feature: Array
    start: Array
    width: Array

    @classmethod
    def at_quantiles(cls, Z: Array, counts: Array, codes: Array) -> "Ramps":
        """Give each feature at most its count: between quantiles, or for its commonest codes."""
        found = [np.empty((3, 0))]
        for j in np.flatnonzero(counts):
            knots = quantile_knots(Z[:, j], counts[j], codes[j])
            start, width = (knots, 0 * knots) if codes[j] else (knots[:-1], np.diff(knots))
            found.append(np.array([np.full(len(start), j), start, width]))
        feature, start, width = np.hstack(found)
        return cls(feature.astype(np.intp), start, width)

    def __add__(self, other: "Ramps") -> "Ramps":
        return Ramps(*(np.r_[mine, getattr(other, name)] for name, mine in vars(self).items()))

    def __len__(self) -> int:
        return len(self.feature)

    def __call__(self, Z: Array) -> Array:
        """Return the (n, ramps) columns."""
        V, levels = Z.take(self.feature, axis=1), self.width == 0
        V -= self.start
        matches = V[:, levels] == 0
        V /= np.where(levels, 1.0, self.width)
        np.minimum(np.maximum(V, 0, out=V), 1, out=V)
        V[:, levels] = matches
        return V


NO_RAMPS = Ramps(np.arange(0), np.empty(0), np.empty(0))
