"""What the least-squares core fits in place of the targets, and the way back.

RLS fits the family's response itself (`Centered`). The paper's MLM fits its distances to output
references (`OutputDistances`, the matrix Δ of Eq. 3), and decodes by multilateration (Eq. 6). With
two references, at the ends of a target's range, those distances are linear in the target and
multilateration is exact; so the default `MLMRegressor` is `Centered` too.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._numerics import Array
from .._numerics.distances import distance_matrix
from .._numerics.multilateration import locator
from . import Cached, cached
from .families import Family


@dataclass(frozen=True)
class Centered:
    """The response less a constant, which keeps a large offset out of the sums."""

    family: Family  # gives the response that is encoded
    center: Array

    @property
    def width(self) -> int:
        """The number of columns fitted."""
        return len(self.center)

    def encode(self, Y: Array) -> Array:
        """Return the (n, width) values to fit."""
        return self.family.response(Y) - self.center

    def decode(self, T: Array) -> Array:
        """Return the (n, S) targets."""
        return T + self.center


@dataclass(frozen=True)
class OutputDistances(Cached):
    """Distances to the output references; repeated references are fitted once."""

    family: Family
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

    @property
    def knots(self) -> Array:
        """One target's points, and one beyond each end. Between two, every distance is linear."""
        points = np.sort(self.points[:, 0])
        return np.r_[points[0] - np.ptp(points), points, points[-1] + np.ptp(points)]

    def encode(self, Y: Array) -> Array:
        """Return the (n, width) values to fit."""
        return self.measure(self.family.response(Y))

    def measure(self, Y: Array) -> Array:
        """Return the distances from responses to the points."""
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

    @cached
    def _locators(self) -> list[Callable[[Array], Array]]:
        parts = np.hsplit(self.points / self.scale, self.scale.size if self.separate else 1)
        return [locator(points, self.weights, self.solver) for points in parts]

    def distances(self, T: Array) -> Array:
        """Return one column for each output reference, repeats included."""
        if self.separate:
            return T * np.repeat(self.scale, len(self.points))
        return T[:, self.columns]


Targets = Centered | OutputDistances
