"""Laying out the tables of the effects: one for each feature, and for the pairs that matter."""

from dataclasses import replace

import numpy as np

from .._core.effects import POINT, Axis, Grid
from .._core.features import ASINH, CODE, NUMBER, Features
from .._core.ramps import quantile_knots
from .._numerics import Array, linalg, tables
from .._solvers.additive import contrasts

# Cells, for one feature and for all. A round's time grows with the cube of their number.
_KNOTS, _ALL_KNOTS = (4, 24), 500
_LEVELS, _ALL_LEVELS = (4, 100), 800
_PAIRED_KNOTS, _PAIRED_LEVELS = 4, 6
_PAIRS, _ROWS_PER_PAIR = 16, 150
_PAIRED_FEATURES = 40
_PAIR_EVIDENCE = 3.0  # standard deviations


def _axis(feature: int, values: Array, levels: bool, count: int, sign: int) -> Axis:
    """Return an axis with about so many knots at the values' quantiles, or common levels."""
    axis = Axis(feature, quantile_knots(values, count, levels), levels, np.empty(0), sign)
    axis = replace(axis, knots=np.sort(axis.knots))
    positions = np.c_[np.zeros(len(values)), axis.positions(values)]
    ones, size = np.ones((len(values), 1)), len(axis.knots) + levels
    counts = tables.gather(positions, np.array([[0, 1, 0, 1]]), size, ones[:, 0], ones)[1]
    return replace(axis, shares=counts[:, 0] / len(values))


def singles(features: Features, X: Array, signs: Array) -> Grid:
    """Give a table to each feature that varies in X. `signs` has each column's rule."""
    V, is_code, ruled = features(X), features.kind == CODE, signs[features.source]
    low, high = V.min(axis=0), V.max(axis=0)
    varies, graded = low < high, np.any((low < V) & (high > V), axis=0)  # a flag has only two cells
    ruled = ruled * np.isin(features.kind, (NUMBER, ASINH))  # a gap has no place in the order
    most = _ALL_KNOTS / max(np.sum(graded & ~is_code), 1)
    # Few rows get few knots. But a ruled number has no distance to add detail, and cannot wiggle.
    knots = np.where(ruled, most, min(most, len(X) ** 0.5 / 3))
    levels = _ALL_LEVELS / max(is_code.sum(), 1)
    counts = np.where(is_code, np.clip(levels, *_LEVELS), np.clip(knots, *_KNOTS)).astype(int)
    axes = [
        _axis(j, V[:, j], bool(is_code[j]), counts[j], int(ruled[j]))
        for j in np.flatnonzero(varies).tolist()
    ]
    places = np.arange(len(axes) + 1)
    return Grid(features, (POINT, *axes), np.c_[places, 0 * places])


def with_pairs(grid: Grid, values: Array, X: Array, slopes: Array, variances: Array) -> Grid:
    """Add the pairs whose products best explain the likelihood's (n, outputs) slopes.

    `variances` are the slopes' own, and `values` tell which features lead, if they are too many.
    """
    sizes = np.add.reduceat(linalg.squared_norms(values), grid.edges[:-1]) / np.diff(grid.edges)
    leading = [grid.axes[1 + k] for k in np.argsort(-sizes[1:], kind="stable")[:_PAIRED_FEATURES]]
    V, cells = grid.features(X), {False: _PAIRED_KNOTS, True: _PAIRED_LEVELS}
    leading = [axis for axis in leading if np.ptp(V[:, axis.feature]) > 0]
    if len(leading) < 2:
        return grid
    coarse = [_axis(a.feature, V[:, a.feature], a.levels, cells[a.levels], a.sign) for a in leading]
    alone = np.array([[0, 1, 0, 1]])
    columns = [
        tables.read(np.c_[np.zeros(len(X)), a.positions(V[:, a.feature])], alone, contrasts(a))
        for a in coarse
    ]
    starts, C = np.cumsum([0, *(each.shape[1] for each in columns[:-1])]), np.hstack(columns)

    def by_pair(A: Array) -> Array:
        return np.add.reduceat(np.add.reduceat(A, starts, axis=0), starts, axis=1)

    squares, counts = np.zeros((2, len(coarse), len(coarse)))
    for slope, variance in zip(slopes.T, variances.T, strict=True):
        spread = C * C * np.sqrt((variance + slope**2) / 2)[:, None]
        spread = linalg.mirror(linalg.add_gram(np.zeros((C.shape[1],) * 2), spread.T)) + 1e-300
        squares += by_pair(linalg.matmul(C.T, C * slope[:, None]) ** 2 / spread)
        counts += by_pair(np.ones_like(spread))
    first, second = np.triu_indices(len(coarse), 1)
    squares, counts = squares[first, second], counts[first, second]
    evidence = squares - counts - counts * np.log(np.maximum(squares / counts, 1))
    best = np.argsort(-evidence.round(6), kind="stable")[
        : min(_PAIRS, 2 + len(X) // _ROWS_PER_PAIR)
    ]
    best = best[(squares - counts > _PAIR_EVIDENCE * np.sqrt(2 * counts))[best]]
    used, sides = np.unique(np.c_[first[best], second[best]], return_inverse=True)
    sides = np.r_[grid.sides, len(grid.axes) + sides.reshape(-1, 2)]
    return Grid(grid.features, (*grid.axes, *(coarse[k] for k in used)), sides)
