"""Turning each of the user's columns into features, before any is weighted.

| Column | Becomes |
|---|---|
| Numbers | Themselves; for a learned distance also an asinh copy, if they have a long tail |
| Placeholders and outliers | The nearest end of the other values, and how far beyond it they lie |
| Missing values | The median, and a flag |
| Categories | One code for the learned distance; otherwise an indicator for each common level |
| Dates | Time, sines and cosines of the cycles that the data spans, and the day of the month |
"""

from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np

from .._numerics import Array
from .._numerics.linalg import EPS
from .features import (
    ASINH,
    CODE,
    CODE_GAIN,
    CYCLE,
    DAY,
    DAY_OF_MONTH,
    LEVEL,
    MISSING,
    NUMBER,
    YEAR,
    Features,
    day_of_month,
    moments,
    reciprocal,
)
from .folds import capped
from .sample import Sample

_MOST_LEVELS = 100  # the commonest get an indicator, so memory never goes as rows × levels
_NO_LEVEL = -(2.0**53)  # the code of a missing value, which no real code will equal
MARGIN = 0.1  # of the training range; a little beyond it, numbers go flat
_BULK = 0.9  # of a column's distinct values
_SEPARATION = 10  # values beyond an empty stretch so many times as wide as the bulk are outliers
# Each cycle's period, and its harmonics: three of the week tell all seven days apart.
_CYCLES = ((DAY, 2), (7 * DAY, 3), (YEAR, 2))


def encode(sample: Sample, kinds: Array, scaling: str | None, codes: bool = False) -> Features:
    """Return the features; `scaling` is None, "standard", or one that also bounds them.

    With `codes`, each category is one feature, and those come first.
    """
    X = sample.X
    weights = sample.weights
    categorical = np.isin(kinds, ("category", "code"))
    is_number = ~categorical & (kinds != "excluded")
    numeric = np.flatnonzero(is_number)
    categories = np.flatnonzero(categorical)
    missing = np.isnan(X)
    fill = _medians(X[:, numeric])
    V = np.where(missing[:, numeric], fill, X[:, numeric])
    numbers = Features.of(numeric, fill=fill)
    if scaling == "robust":
        is_time = np.isin(kinds[numeric], ("date", "time"))  # a trend takes over at its very end
        numbers = _robust(numbers, V, sample, MARGIN * ~is_time, is_time)
    elif scaling == "like units":  # a graph's penalty holds a fit down only where there are rows
        numbers = _in_like_units(_robust(numbers, V, sample, 0.0))
    elif scaling or "date" in kinds:
        scaled = (kinds[numeric] == "date") | bool(scaling)  # no user chose seconds for a unit
        mean, deviation = moments(V, weights)
        center = np.where(scaled, mean, 0.0)
        gain = np.where(scaled, reciprocal(deviation), 1.0)
        numbers = replace(numbers, center=center, gain=gain)

    some_missing = missing.any(axis=0) & ~missing.all(axis=0)
    parts = [numbers, Features.of(np.flatnonzero(some_missing & is_number), MISSING)]
    parts += [_cycles(j, X[~missing[:, j], j]) for j in np.flatnonzero(kinds == "date").tolist()]
    if codes:
        parts.insert(0, Features.of(categories, CODE, fill=_NO_LEVEL, gain=CODE_GAIN))
    else:
        parts += [indicators(j, X[:, j]) for j in categories.tolist()]
    return replace(reduce(add, parts), scaling=scaling and "standard")


def _medians(X: Array) -> Array:
    """Return each column's middle value, among those present; 0 if it has no other."""
    rising = np.sort(X[-5000:], axis=0)
    known = np.count_nonzero(~np.isnan(X[-5000:]), axis=0)
    return np.nan_to_num(rising[(known - 1) // 2, np.arange(X.shape[1])])


def _robust(
    numbers: Features,
    V: Array,
    sample: Sample,
    margin: Array | float,
    is_time: Array | bool = False,
) -> Features:
    """Standardise so that no few values, now or later, can take over the distance.

    Outliers are pulled in. Where there are several, a further feature tells them apart.
    """
    rising = np.sort(V, axis=0)
    low, high = np.reshape([robust_range(column) for column in rising.T], (-1, 2)).T
    deviation = moments(V.clip(low, high), capped(sample.weights))[1]
    # Halfway to the range, so that a column which is seldom anything but zero does not tower.
    gain = reciprocal(np.sqrt(deviation) * np.sqrt((high - low) / 5))
    bounds = {"low": low - margin * (high - low), "high": high + margin * (high - low)}
    features = replace(numbers, center=numbers.fill.clip(low, high), gain=gain, **bounds)
    # The last few values of a long tail are only more of that tail.
    body = rising[-1 - len(V) // 20] - rising[len(V) // 20]
    fewest = np.where((body > 0) & (high - low > _SEPARATION * body), max(len(V) // 100, 2), 2)
    copies = np.bincount(sample.inverse, minlength=len(V))
    for edge, end, outlying in ((low, rising[0], low > V), (high, rising[-1], high < V)):
        at = np.flatnonzero(np.einsum("i,ij->j", copies, outlying) >= fewest)
        edge = np.where(is_time, (edge + end) / 2, edge)  # or next year would be a placeholder
        fields = {"low": np.minimum(edge, end), "high": np.maximum(edge, end), "center": edge}
        fields |= {"gain": gain, "weight": reciprocal(np.arcsinh(np.abs(end - edge) * gain))}
        features += Features.of(numbers.source, ASINH, fill=numbers.fill, **fields)[at]
    return features


def robust_range(rising: Array) -> tuple[float, float]:
    """Return a column's ends, short of any values that lie far apart from most of the others.

    Each value counts once, so a placeholder is one of a few, however many rows hold it.
    """
    values = rising[np.diff(rising, prepend=-np.inf) > 4 * EPS * np.abs(rising)]
    n = len(values)
    most = max(2, min(len(values) - 2, int(_BULK * len(values))))
    if n < 3 or len(rising) < 10:
        return rising[0], rising[-1]
    widths = values[most - 1 :] - values[: n - most + 1]
    first = int(np.argmin(widths))
    breaks = np.flatnonzero(np.diff(values) > _SEPARATION * widths[first])
    low = breaks[breaks < first].max(initial=-1) + 1
    high = breaks[breaks >= first].min(initial=n - 1)
    return values[low], rising[-1] if high == n - 1 else values[high]


def _in_like_units(features: Features) -> Features:
    """Give all numbers one unit if their ranges are alike: pixels and coordinates share one."""
    varies = (features.kind == NUMBER) & (features.gain > 0)
    ranges = (features.high - features.low)[varies]
    if not len(ranges) or ranges.max() >= 3 * np.quantile(ranges, 0.25, method="lower"):
        return features
    return replace(features, gain=np.where(varies, np.median(features.gain[varies]), features.gain))


def as_levels(codes: Array) -> Array:
    """Return a feature's codes as the column has them, with NaN for the missing value."""
    return np.where(codes == _NO_LEVEL, np.nan, codes)


def indicators(column: int, codes: Array, weight: float = 1.0) -> Features:
    """Return a feature for each of a category's common levels."""
    levels, counts = np.unique(np.where(np.isnan(codes), _NO_LEVEL, codes), return_counts=True)
    common = levels[np.argsort(-counts, kind="stable")[:_MOST_LEVELS]]
    source = np.full(len(common), column)
    return Features.of(source, LEVEL, fill=_NO_LEVEL, parameter=common, weight=weight)


def _cycles(column: int, times: Array) -> Features:
    """Return the harmonics and the day of the month, where they recur and the times vary."""
    first, last = robust_range(np.sort(times)) if len(times) else (0.0, 0.0)
    times = times[(first <= times) & (times <= last)]  # a placeholder spans no season
    span = last - first
    rates = [
        2 * np.pi * harmonic / period
        for period, count in _CYCLES
        for harmonic in range(1, count + 1)
        # Midnights that summer time moves by an hour are still one phase of the day.
        if span > 1.2 * period and abs(np.exp(2j * np.pi * times / period).mean()) < 0.98
    ]
    fields = {"gain": np.repeat(rates, 2), "parameter": np.tile([0, np.pi / 2], len(rates))}
    fill = times.min(initial=0.0)
    waves = Features.of(np.full(2 * len(rates), column), CYCLE, fill=fill, **fields)
    days = Features.of(np.array([column]), DAY_OF_MONTH, fill=fill, weight=2.5)
    return waves + days if span > 70 * DAY and day_of_month(times).std() > 0.1 else waves
