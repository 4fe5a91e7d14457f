"""The one additive basis: a small table of values for each feature, or pair of features.

A number's table has a value at each of its knots, and is read by linear interpolation. A
category's has a value for each common level, and one for all the others.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._caching import Cached, cached
from .._numerics import Array, tables
from .._records import record

INTERCEPT, LINE, STEPS, LEVELS, PAIR = range(5)  # the kinds of block, among a table's columns
Blocks = list[tuple[int, Array]]  # the kind and the columns of each

_FEW_KNOTS = 10  # so few come of few rows, which cannot tell two lines apart
_ALONE = np.array([[0, 1, 0, 1]])  # the layout of one table of one axis


@record("axes", "feature knots categorical fractions")
@dataclass(frozen=True)
class Knots(Cached):
    """One side of a table."""

    feature: int
    values: Array  # rising
    categorical: bool  # whether the values are a category's codes
    fractions: Array  # of the training rows, in each cell

    @classmethod
    def of(
        cls, V: Array, feature: int, categorical: bool, count: int, spacing: float = 0.0
    ) -> "Knots":
        """Take about so many of a feature's quantiles, at least `spacing` apart, or its levels."""
        column = V[:, feature]
        values = _commonest(column, count) if categorical else _quantiles(column, count)
        if spacing:
            values = values[0] + spacing * np.unique(np.round((values - values[0]) / spacing))
        knots = cls(feature, values, categorical, np.empty(0))
        past, cell = np.modf(knots.positions(column))
        cells = np.r_[cell, cell + 1].astype(np.intp)
        counts = np.bincount(cells, np.r_[1 - past, past], knots.n_cells + 1)
        return replace(knots, fractions=counts[:-1] / len(V))

    @property
    def n_cells(self) -> int:
        """The length of a table along it."""
        return len(self.values) + self.categorical

    def positions(self, column: Array) -> Array:
        """Return where values lie along it: i + t is the fraction t of the way past knot i."""
        if not self.categorical:
            return np.interp(column, self.values, np.arange(len(self.values), dtype=float))
        at = np.minimum(np.searchsorted(self.values, column), len(self.values) - 1)
        return np.where(self.values[at] == column, at, len(self.values))

    @cached
    def main_effect(self) -> Blocks:
        """The columns that make up a table along it alone."""
        size = self.n_cells
        fractions = self.fractions
        if self.categorical:
            return [(LEVELS, unit_variance(np.eye(size), fractions))]
        # In a line along the knots' ranks, a long tail has no more say than other rows. One along
        # their values lets a risk keep falling where there were no events.
        lines = unit_variance(np.c_[np.arange(size)], fractions)
        if size > _FEW_KNOTS:
            lines = np.c_[lines, unit_variance(self.values[:, None], fractions)] / np.sqrt(2)
        steps = unit_variance(np.tri(size, size - 1, -1), fractions)
        return [(LINE, lines), (STEPS, steps)] if size > 2 else [(LINE, lines)]

    @cached
    def contrasts(self) -> Array:
        """Columns that span its functions of mean 0, and are uncorrelated over the rows."""
        root = np.sqrt(self.fractions + 0.01)
        # A Householder reflection of `root` onto the last cell; eigenvectors hang on rounding.
        normal = np.r_[root[:-1], root[-1] + np.linalg.norm(root)]
        reflection = np.eye(len(root)) - 2 * np.outer(normal, normal) / np.sum(normal**2)
        vectors = reflection[:, :-1] / root[:, None]
        return vectors - np.einsum("i,ij->j", self.fractions, vectors)

    def read_contrasts(self, V: Array) -> Array:
        """Return the values that the `contrasts` take in rows whose features are V."""
        positions = np.c_[np.zeros(len(V)), self.positions(V[:, self.feature])]
        return tables.read(positions, _ALONE, self.contrasts)


POINT = Knots(0, np.zeros(1), False, np.ones(1))  # the second side of a table that has only one


def unit_variance(T: Array, fractions: Array) -> Array:
    """Centre columns over the rows, and scale them so that their variances sum to 1."""
    T = T - np.einsum("i,ij->j", fractions, T)
    return T / (np.sqrt(np.einsum("i,ij,ij->", fractions, T, T)) or 1.0)


def _commonest(codes: Array, count: int) -> Array:
    levels, sizes = np.unique(codes, return_counts=True)
    return np.sort(levels[np.argsort(-sizes, kind="stable")[:count]])


def _quantiles(column: Array, count: int) -> Array:
    """Return the ends of at most `count` stretches between quantiles."""
    values, sizes = np.unique(column, return_counts=True)
    # Values that differ only by rounding are one, or the stretch between them would read it.
    firsts = np.flatnonzero(np.diff(values, prepend=-np.inf) > 1e-9 * np.ptp(values))
    values = values[firsts]
    if len(values) <= count:
        return values
    # Halfway between the quantiles of the rows and of the values, so that a value which most rows
    # share does not take all the knots.
    mass = np.cumsum(np.add.reduceat(sizes, firsts) / len(column) + 1 / len(values)) / 2
    inner = np.searchsorted(mass, np.arange(1, count) / count - 1e-9)
    return values[np.unique(np.r_[0, inner, len(values) - 1])]


@record("grid", "axes sides")
@dataclass(frozen=True)
class GAMBasis(Cached):
    """The shape of the tables. Axis 0 is the `POINT`, so the table (0, 0) is an intercept."""

    axes: tuple[Knots, ...]
    sides: Array  # (tables, 2) each table's two axes

    @classmethod
    def of(cls, axes: list[Knots]) -> "GAMBasis":
        """Give a table to each of these that has more than one cell, beside the intercept."""
        axes = [POINT, *(axis for axis in axes if len(axis.values) > 1)]
        return cls(tuple(axes), np.outer(np.arange(len(axes)), [1, 0]))

    @cached
    def shapes(self) -> Array:
        """The (tables, 2) numbers of cells along those axes."""
        return np.array([axis.n_cells for axis in self.axes])[self.sides]

    @cached
    def edges(self) -> Array:
        """Where each table's cells start, and where the last one's end."""
        return np.r_[0, np.cumsum(self.shapes.prod(axis=1))]

    @cached
    def layout(self) -> Array:
        """The tables, as the compiled loops take them."""
        return np.c_[self.edges[:-1], self.sides, self.shapes[:, 1]].astype(np.int64)

    def positions(self, V: Array) -> Array:
        """Return the (n, axes) positions of rows whose features are V."""
        columns = V.T.copy()
        out = np.zeros((len(self.axes), len(V)))
        for k, axis in enumerate(self.axes[1:], 1):
            out[k] = axis.positions(columns[axis.feature])
        return out.T.copy()

    def read(self, positions: Array, values: Array, quadratic: bool = False) -> Array:
        """Return the sums of the cells' values that rows read; or each row's quadratic form."""
        # The compiled loop checks no bounds, so the parts of a loaded model must fit together.
        if len(values) != self.edges[-1] or self.sides.min() < 0:
            raise ValueError("The additive model's values do not match its tables.")
        return tables.read(positions, self.layout, values, quadratic)
