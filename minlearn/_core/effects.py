"""Effects: an additive model, written out as one small table for each feature or pair of them.

A number's table has a value at each of its knots, and is read by linear interpolation. A
category's has a value for each common level, and one for all the others.
"""

from dataclasses import dataclass

import numpy as np

from .._numerics import Array, tables
from . import Cached, cached
from .features import Features


@dataclass(frozen=True)
class Axis:
    """One side of a table."""

    feature: int
    knots: Array  # rising
    levels: bool  # whether the knots are a category's codes
    shares: Array  # of the training rows, in each cell
    sign: int = 0  # 1 if the table must rise along it, −1 if it must fall

    def positions(self, values: Array) -> Array:
        """Return where values lie along it, as `tables` has them."""
        if not self.levels:
            return np.interp(values, self.knots, np.arange(len(self.knots)))
        at = np.minimum(np.searchsorted(self.knots, values), len(self.knots) - 1)
        return np.where(self.knots[at] == values, at, len(self.knots))


POINT = Axis(0, np.zeros(1), False, np.ones(1))  # the second side of a table that has only one


@dataclass(frozen=True)
class Grid(Cached):
    """The shape of the tables. Axis 0 is the `POINT`, so the table (0, 0) is an intercept."""

    features: Features
    axes: tuple[Axis, ...]
    sides: Array  # (tables, 2) each table's two axes

    @cached
    def shapes(self) -> Array:
        """The (tables, 2) numbers of cells along those axes."""
        return np.array([len(axis.knots) + axis.levels for axis in self.axes])[self.sides]

    @cached
    def edges(self) -> Array:
        """Where each table's cells start, and where the last one's end."""
        return np.r_[0, np.cumsum(self.shapes.prod(axis=1))]

    @cached
    def layout(self) -> Array:
        """The tables, as `tables` has them."""
        return np.c_[self.edges[:-1], self.sides, self.shapes[:, 1]].astype(np.int64)

    @cached
    def columns(self) -> Array:
        """The column that each axis reads."""
        return self.features.source[[axis.feature for axis in self.axes]]

    def positions(self, X: Array) -> Array:
        """Return the (n, axes) positions of rows."""
        V, out = self.features(X).T.copy(), np.zeros((len(self.axes), len(X)))
        for place, axis in enumerate(self.axes[1:], 1):
            out[place] = axis.positions(V[axis.feature])
        return out.T.copy()


@dataclass(frozen=True)
class Effects:
    """The sum of what a row reads from each table."""

    grid: Grid
    values: Array  # (cells, outputs)
    penalties: Array  # (blocks, outputs) as `additive` found them, for later batches

    def __post_init__(self) -> None:
        # The compiled loops check no bounds, so the parts of a loaded model must fit together.
        sound = self.grid.sides.min() >= 0 and all(len(axis.knots) for axis in self.grid.axes)
        if not sound or len(self.values) != self.grid.edges[-1]:
            raise ValueError("The effects' values do not match their tables.")

    def read(self, positions: Array) -> Array:
        """Return the (n, outputs) sums at these positions."""
        return tables.read(positions, self.grid.layout, self.values)

    def __call__(self, X: Array, Z: Array) -> Array:
        """Return the (n, outputs) sums for these rows."""
        return self.read(self.grid.positions(X))
