"""What the least-squares core fits in place of the targets, and the way back.

RLS fits the targets themselves (`Centered`). The MLM fits their distances to output references
(`OutputDistances`, the matrix Δ of the paper's Eq. 3), and decodes by multilateration (Eq. 6).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._numerics import Array, linalg, sparse
from .._numerics.distances import distance_matrix
from .._numerics.multilateration import locator
from . import Cached

_DENSE_COLUMNS = 64  # up to so many, the plain product is the faster way to gather


class Targets(Cached):
    """Encodes and decodes, and gathers TᵀWΦ in `n_sums` rows that `finish` completes."""

    @property
    def width(self) -> int:
        """The number of columns fitted."""
        raise NotImplementedError

    def decode(self, T: Array) -> Array:
        """Return the (n, S) targets, or a score for each class."""
        raise NotImplementedError

    def encode(self, Y: Array) -> Array:
        """Return the (n, width) values to fit."""
        raise NotImplementedError

    def decode_known(self, T: Array) -> Array:
        """Decode held-out values, keeping NaN for the cases that could not be left out."""
        known = np.isfinite(T).all(axis=1, keepdims=True)
        return np.where(known, self.decode(np.where(known, T, 0.0)), np.nan)

    @property
    def n_sums(self) -> int:
        """The number of rows that `add_products` writes."""
        return self.width

    def add_products(self, Y: Array, weights: Array, Phi: Array, out: Array) -> None:
        """Add one block's share to `out`."""
        linalg.matmul((self.encode(Y) * weights[:, None]).T, Phi, add_to=out)

    def finish(self, sums: Array) -> Array:
        """Return TᵀWΦ."""
        return sums


@dataclass(frozen=True)
class Centered(Targets):
    """The targets less a constant, which keeps a large offset out of the sums."""

    center: Array

    @property
    def width(self) -> int:
        """The number of columns fitted."""
        return len(self.center)

    def encode(self, Y: Array) -> Array:
        """Return the (n, width) values to fit."""
        return Y - self.center

    def decode(self, T: Array) -> Array:
        """Return the (n, S) targets."""
        return T + self.center


@dataclass(frozen=True)
class OutputDistances(Targets):
    """Distances to the output references; repeated references are fitted once."""

    points: Array  # (M, S) distinct references, in the targets' units
    weights: Array  # (M,) how much each counts in Eq. 6
    columns: Array  # for each output reference as the user sees them, its row of `points`
    scale: Array  # (S,) each target's unit of distance
    solver: str
    separate: bool = False  # each target is measured alone, against its own column of `points`
    classes: bool = False  # the points are one-hot codes

    @property
    def width(self) -> int:
        """The number of columns fitted."""
        return self.points.size if self.separate else len(self.points)

    def encode(self, Y: Array) -> Array:
        """Return the (n, width) values to fit."""
        if self.separate or Y.shape[1] == 1:
            return (np.abs(Y[:, :, None] - self.points.T) / self.scale[:, None]).reshape(len(Y), -1)
        return distance_matrix(Y / self.scale, self.points / self.scale)

    def decode(self, T: Array) -> Array:
        """Return the (n, S) targets, or a score for each class."""
        if self.classes and self.solver == "nearest":  # the same winner, but scores that vary
            closeness = 1 - T / np.sqrt(2)
            scores = np.repeat(closeness.min(axis=1, keepdims=True) - 1, self.scale.size, axis=1)
            scores[:, self.points.argmax(axis=1)] = closeness
            return scores
        parts = T.reshape(len(T), len(self._locators), -1).swapaxes(0, 1)
        found = [locate(part) for locate, part in zip(self._locators, parts, strict=True)]
        return np.concatenate(found, axis=1) * self.scale

    @cached_property
    def _locators(self) -> list[Callable[[Array], Array]]:
        parts = np.hsplit(self.points / self.scale, self.scale.size if self.separate else 1)
        return [locator(points, self.weights, self.solver) for points in parts]

    def distances(self, T: Array) -> Array:
        """Return one column for each output reference, repeats included."""
        if self.separate:
            return T * np.repeat(self.scale, len(self.points))
        return T[:, self.columns]

    # On a line, |y − t| is piecewise linear in y with its kinks at the references. So a row of
    # distances blends the rows of the two nearest knots, and gathering costs O(K) a row, not O(KM).

    @property
    def _knots(self) -> Array | None:
        if self.points.shape[1] > 1 or self.width <= _DENSE_COLUMNS:
            return None
        knots = np.sort(self.points[:, 0])
        return np.r_[knots[0] - np.ptp(knots), knots, knots[-1] + np.ptp(knots)]

    @property
    def n_sums(self) -> int:
        """The number of rows that `add_products` writes."""
        return self.width if self._knots is None else self.width + 2

    def add_products(self, Y: Array, weights: Array, Phi: Array, out: Array) -> None:
        """Add one block's share to `out`."""
        if (knots := self._knots) is None:
            return super().add_products(Y, weights, Phi, out)
        from scipy.sparse import csc_matrix

        left = (np.searchsorted(knots, Y[:, 0]) - 1).clip(0, len(knots) - 2)
        share = (Y[:, 0] - knots[left]) / (knots[left + 1] - knots[left])
        values, places = np.c_[1 - share, share] * weights[:, None], np.c_[left, left + 1]
        entries = (values.ravel(), places.ravel(), 2 * np.arange(len(Y) + 1))
        sparse.add_product(csc_matrix(entries, (len(knots), len(Y))).tocsr(), Phi, out)

    def finish(self, sums: Array) -> Array:
        """Return TᵀWΦ."""
        knots = self._knots
        return sums if knots is None else linalg.matmul(self.encode(knots[:, None]).T, sums)
