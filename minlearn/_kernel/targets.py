"""What least squares fits in place of the targets, and the way back.

RLS fits the targets themselves (`CenteredTargets`). The paper's MLM fits their distances to output
references (`OutputDistances`, the matrix Δ of Eq. 3), and decodes by multilateration (Eq. 6).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._caching import Cached, cached
from .._numerics import Array
from .._numerics.distances import distance_matrix
from .._numerics.multilateration import locator
from .._records import record


@dataclass(frozen=True)
class CenteredTargets:
    """The targets less a constant, which keeps a large offset out of the sums."""

    center: Array

    @property
    def attributes(self) -> dict[str, Any]:
        """What an estimator shows of them: nothing."""
        return {}

    def encode(self, Y: Array) -> Array:
        """Return the values to fit."""
        return Y - self.center

    def decode(self, T: Array) -> Array:
        """Return the (n, S) targets."""
        return T + self.center


@record("anchors", "points weights columns scale solver separate classes")
@dataclass(frozen=True)
class OutputDistances(Cached):
    """Distances to the output references; repeated references are fitted once."""

    points: Array  # (M, S) distinct references, in the targets' units
    weights: Array  # (M,) how much each counts in Eq. 6
    columns: Array  # for each output reference as the user sees them, its row of `points`
    scale: Array  # (S,) each target's unit of distance
    solver: str
    separate: bool = False  # each target is measured alone, against its own column of `points`
    classes: bool = False  # the points are one-hot codes

    @property
    def center(self) -> Array:
        """A zero for each column fitted, since distances need no centring."""
        return np.zeros(self.points.size if self.separate else len(self.points))

    @property
    def attributes(self) -> dict[str, Any]:
        """What an estimator shows of them."""
        return {"solver_": self.solver, "output_references_": self.points[self.columns]}

    def encode(self, Y: Array) -> Array:
        """Return the distances from targets to the points."""
        if self.separate or Y.shape[1] == 1:
            distances = np.abs(Y[:, :, None] - self.points.T) / self.scale[:, None]
            return distances.reshape(len(Y), self.points.size)
        return distance_matrix(Y / self.scale, self.points / self.scale)

    def decode(self, T: Array) -> Array:
        """Return the (n, S) targets, or a score for each class."""
        if self.classes and self.solver == "nearest":  # the same winner, but scores that vary
            closeness = 1 - T / np.sqrt(2)
            scores = np.repeat(closeness.min(axis=1, keepdims=True) - 1, self.scale.size, axis=1)
            scores[:, self.points.argmax(axis=1)] = closeness
            return scores
        pairs = zip(self._locators, np.hsplit(T, len(self._locators)), strict=True)
        return np.hstack([locate(part) for locate, part in pairs]) * self.scale

    @cached
    def _locators(self) -> list[Callable[[Array], Array]]:
        parts = np.hsplit(self.points / self.scale, self.scale.size if self.separate else 1)
        return [locator(points, self.weights, self.solver) for points in parts]

    def distances(self, T: Array) -> Array:
        """Return one column for each output reference, repeats included."""
        if self.separate:
            return T * np.repeat(self.scale, len(self.points))
        return T[:, self.columns]


Targets = CenteredTargets | OutputDistances


def mean_attributes(targets: list[Array], is_one_hot: bool) -> dict[str, Any]:
    """Return what an MLM shows that fits each of its models' targets as they are."""
    ends = np.hstack([[Y.min(axis=0), Y.max(axis=0)] for Y in targets])
    return {"solver_": "mean", "output_references_": np.eye(ends.shape[1]) if is_one_hot else ends}
