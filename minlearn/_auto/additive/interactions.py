"""Choosing the pairs of features that get a table in the additive model."""

from collections.abc import Callable

import numpy as np

from ..._model.gam import IRLSStep
from ..._model.tables import GAMBasis, Knots
from ..._numerics import Array, linalg

_KNOTS = 4  # along each side of a pair's table
_LEVELS = 6
_MOST_PAIRS = 16
_ROWS_PER_PAIR = 150
_MOST_FEATURES = 40  # whose pairs are tried: those with the largest main effects
_MOST_OUTPUTS = 4  # that judge them
_EVIDENCE = 3.0  # standard deviations


def coarse_side(V: Array, axis: Knots) -> Knots:
    """Return a feature's side of a pair's table."""
    return Knots.of(V, axis.feature, axis.categorical, _LEVELS if axis.categorical else _KNOTS)


def with_pairs(
    basis: GAMBasis, values: Array, V: Array, steps: list[IRLSStep], fitted: Array,
    side_of: Callable[[int], Knots],
) -> GAMBasis:  # fmt: skip
    """Add the pairs whose products best explain the loss's gradient after these steps.

    This is a score test, on the rows whose features are V. `side_of` gives a `coarse_side`.
    """
    sizes = np.add.reduceat(linalg.squared_norms(values), basis.edges[:-1]) / np.diff(basis.edges)
    leading = [basis.axes[1 + k] for k in np.argsort(-sizes[1:], kind="stable")[:_MOST_FEATURES]]
    coarse = [side for axis in leading if len((side := side_of(axis.feature)).values) > 1]
    if len(coarse) < 2:
        return basis
    C = np.hstack([side.read_contrasts(V) for side in coarse])
    widths = np.array([axis.n_cells - 1 for axis in coarse])
    starts = np.cumsum(widths) - widths

    weights = np.column_stack([step.rows.weights for step in steps])
    gradients = weights * (np.hstack([step.rows.Y for step in steps]) - fitted)
    variances = weights * np.sum(gradients**2, axis=0) / weights.sum(axis=0)
    statistics = []
    for gradient, variance in zip(gradients.T[:_MOST_OUTPUTS], variances.T, strict=False):
        root = C * C * np.sqrt((variance + gradient**2) / 2)[:, None]
        spread = linalg.mirror(linalg.add_gram(np.zeros((C.shape[1],) * 2), root.T)) + 1e-300
        statistics.append(linalg.matmul(C.T, C * gradient[:, None]) ** 2 / spread)
    first, second = np.triu_indices(len(coarse), 1)
    by_pair = np.add.reduceat(np.add.reduceat(sum(statistics), starts), starts, axis=1)
    chi_squares = by_pair[first, second]
    freedom = len(statistics) * widths[first] * widths[second]

    evidence = chi_squares - freedom - freedom * np.log(np.maximum(chi_squares / freedom, 1))
    count = min(_MOST_PAIRS, 2 + len(V) // _ROWS_PER_PAIR)
    best = np.argsort(-evidence.round(6), kind="stable")[:count]
    best = best[(chi_squares - freedom > _EVIDENCE * np.sqrt(2 * freedom))[best]]
    used, sides = np.unique(np.c_[first[best], second[best]], return_inverse=True)
    sides = np.r_[basis.sides, len(basis.axes) + sides.reshape(-1, 2)]
    return GAMBasis((*basis.axes, *(coarse[k] for k in used)), sides)
