"""Outliers of y: targets so far from the others that they may be mistyped, or codes such as −999.

Such rows are real if they have something in common: a level, or a narrow stretch of a column.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from .._data import lazy
from .._data.data import Data
from .._data.sample import Sample, distinct
from .._numerics import Array
from .._warnings import warn

_MOST = 0.02  # of the rows; more than that are a kind of row, not outliers
_SUSPECT = 4  # times the range of all the others: worth a warning
_EXTREME = 10  # and beyond doubt
# In a long tail, as of wages or claims, the largest value may well be many times the next.
_NO_SKEW = 1.5  # one side's length over the other's
_LONG_TAIL = 100  # the most by which a long side's reach is multiplied
_PLAUSIBLE = 0.05  # the probability that mistyped rows would have so much in common
_CERTAIN = 1e-4
_EXAMINED = 40  # of the far rows


def _outside(low: Array, high: Array, X: Array, Y: Array) -> Array:
    return np.flatnonzero(((low > Y) | (high < Y)).any(axis=1))


def without_outliers(data: Data, sample: Sample) -> Data | None:
    """Warn of far targets that no column explains. Return the data without the farthest of them."""
    rising = np.sort(sample.Y[distinct(np.c_[sample.inverse, sample.Y])[0]], axis=0)
    n = len(rising)
    if n < 10:
        return None
    low = rising[int(_MOST * n) + 1]
    high = rising[-2 - int(_MOST * n)]
    lower, median, upper = rising[[n // 10, n // 2, -1 - n // 10]]
    sides = np.array([median - low, high - median])
    skew = sides / np.maximum(sides[::-1], 1e-3 * sides + 1e-300)
    allowance = ((skew / _NO_SKEW) ** 4).clip(1, _LONG_TAIL)
    below, above = np.where(upper > lower, high - low, np.inf) * allowance
    for reach in (_EXTREME, _SUSPECT):
        fences = partial(_outside, low - reach * below, high + reach * above)
        rows = sample.rows[fences(sample.X, sample.Y)] if sample.is_full_data else data.find(fences)
        if len(rows) or not sample.is_full_data:  # among so many rows, a nearer one does no harm
            break
    if not len(rows):
        return None
    X, Y, _ = data[rows[:1000]].read()
    others = sample.X[sample.inverse[~np.isin(sample.rows, rows)]]
    chance = _coincidence(X[:_EXAMINED], others)
    if chance < _CERTAIN:
        return None
    found = f"y is {', '.join(f'{v:g}' for v in Y[0])} at row {rows[0]}"
    found += f" (and like it in {len(rows) - 1} more)" * (len(rows) > 1)
    if chance < _PLAUSIBLE or reach != _EXTREME:
        warn(
            f"{found}, far beyond all its other values. That is kept; if it is mistyped, "
            "correct it."
        )
        return None
    warn(
        f"{found}, far beyond all its other values. That is left out as an outlier. Correct or "
        "drop such rows; to keep them, give alpha a value, or a list of them."
    )
    kept = np.ones(len(data), dtype=bool)
    kept[rows] = False
    kept = lazy.alongside(kept, data.X)
    return replace(data, weights=kept if data.weights is None else data.weights * kept)


def _coincidence(far: Array, others: Array) -> float:
    """Return about how often rows at random would crowd together in some column as these do."""
    from scipy.special import bdtrc

    first, last = np.triu_indices(len(far), 1)
    least = 1.0
    for ours, rest in zip(np.sort(far.T), np.sort(others.T), strict=True):
        between = np.searchsorted(rest, ours, "right")[last] - np.searchsorted(rest, ours)[first]
        fraction = (between + last - first) / (len(rest) + len(far))
        least = min(least, bdtrc(last - first - 1, len(far) - 1, fraction).min(initial=1.0))
        if rest[0] == rest[-1] and np.all(ours != rest[0]):  # a flag that only they raise
            return 0.0
    return least * far.shape[1] * len(far)
