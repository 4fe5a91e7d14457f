"""Targets so far from all the others that they must be slips, or codes such as −999 for a gap."""

from dataclasses import replace
from functools import partial

import numpy as np

from .._core import lazy
from .._core.data import Data
from .._core.sample import Sample, distinct
from .._numerics import Array
from .._warnings import warn

_MOST = 0.02  # of the rows; more than that are a kind of row, not slips
_FAR = 10  # times the range of all the others


def _outside(low: Array, high: Array, X: Array, Y: Array) -> Array:
    return np.flatnonzero(((low > Y) | (high < Y)).any(axis=1))


def without_typos(data: Data, sample: Sample) -> Data | None:
    """Warn of wild targets, and return the data with those at zero weight; None if it has none."""
    rising = np.sort(sample.Y[distinct(np.c_[sample.place, sample.Y])[0]], axis=0)
    if (n := len(rising)) < 10:
        return None
    low, high = rising[int(_MOST * n) + 1], rising[-2 - int(_MOST * n)]
    lower, median, upper = rising[[n // 10, n // 2, -1 - n // 10]]
    # In a long tail, as of wages or claims, the largest value may well be many times the next.
    tails = np.array([median - low, high - median]) * 4 / np.maximum(high - low, 1e-300)
    reach = np.where(upper > lower, _FAR * (high - low), np.inf) * np.where(tails > 3, 100, 1)
    fences = partial(_outside, low - reach[0], high + reach[1])
    rows = sample.rows[fences(sample.X, sample.Y)] if sample.whole else data.find(fences)
    if not len(rows):
        return None
    X, Y, _ = data[rows[:1000]].read()
    others = sample.X[sample.place[~np.isin(sample.rows, rows)]]
    least, most = others.min(axis=0), others.max(axis=0)
    apart = (X.min(axis=0) > most) | (X.max(axis=0) < least)
    if np.any(apart if len(rows) > 1 else apart & (least == most)):  # a column explains them
        return None
    more = f", with {len(rows) - 1} more" if len(rows) > 1 else ""
    warn(
        f"y is {', '.join(f'{v:g}' for v in Y[0])} at row {rows[0]}, far beyond all its other "
        f"values. That row is left out as a slip{more}. Correct or drop such rows; to keep them, "
        "give alpha a value, or a list of them."
    )
    kept = np.ones(len(data), dtype=bool)
    kept[rows] = False
    kept = lazy.alongside(kept, data.X)
    return replace(data, weights=kept if data.weights is None else data.weights * kept)
