"""Backtests: fitting without the latest times, under the model's own distance, and predicting them.

Their errors say how much of each series' drift to carry on, how the intervals must grow with the
horizon and with the size of a series, and what error to expect on later rows. A backtest is one
exact solve on some hundreds of rows. It errs more than the model does, so only what it errs beyond
its own held-out error is put down to time.
"""

from dataclasses import replace

import numpy as np

from ..._data.data import map_rows
from ..._data.encoding import MARGIN, robust_range
from ..._data.features import ASINH, DAY, NUMBER, reciprocal
from ..._data.folds import capped
from ..._data.sample import Sample, sorted_order
from ..._model.model import Model
from ..._model.terms import WeightedTerm
from ..._numerics import Array, linalg, splines, threads
from ..additive.target_encoding import level_keys
from . import slopes
from .columns import FEWEST_TIMES, find_series
from .forecast import Backtest, Restriction, TimedRows, fit_trend
from .trend import Trend, count_seasons

_ORIGINS = 0.82, 0.66  # the fractions of the times that each backtest is fitted to
_BACKTEST_ROWS = 1200
_HISTORY_ROWS = 4000  # on which the final drifts are measured; or all, if they are in series
_CLOCK = 0.95  # a column so well correlated with the time, such as an ID, tells the same time
_SAME_CALENDAR = 1461 * 7 * DAY  # after so long, dates fall on the same weekdays


def with_trends(
    model: Model, sample: Sample, column: int, kinds: Array, free: Array, allowed: Restriction
) -> Model:
    """Add a trend for each target, as far as it is `allowed`, unless there are too few times.

    Only the `free` columns may tell series apart.
    """
    times = sample.X[:, column]
    dated = np.flatnonzero(~np.isnan(times))
    first, last = robust_range(np.sort(times[dated])) if len(dated) else (0, 0)
    dated = dated[(first <= times[dated]) & (times[dated] <= last)]
    distinct_times = np.unique(times[dated])
    if len(distinct_times) < FEWEST_TIMES:
        return model
    dated = dated[sorted_order(np.c_[times[dated], sample.X[dated]])]
    X = sample.X[dated]
    source = find_series(X, times[dated], kinds, free & (np.arange(len(kinds)) != column))
    keys = np.empty(0)
    series = np.zeros(len(X), dtype=np.intp)
    if len(source):
        keys, series = np.unique(level_keys(X, source), return_inverse=True)
    rows = TimedRows(X, sample.mean()[dated], capped(sample.weights[dated]), times[dated], series)

    is_date = kinds[column] == "date"
    empty = Trend.level(column, np.sort(times[~np.isnan(times)]), is_date)
    empty = allowed(empty.by_series(source, keys, count_seasons(distinct_times, is_date)))
    some = rows.thinned(_BACKTEST_ROWS)
    clocks = _clocks(some, kinds)
    ends = distinct_times[[max(int(origin * len(distinct_times)), 2) - 1 for origin in _ORIGINS]]
    found = threads.parallel_map(
        lambda end: _backtest(model, some, end, empty.span, clocks, kinds == "date"),
        np.unique(ends),
    )
    backtests = [each for each in found if each]
    if not backtests:
        return model
    rows = rows if len(keys) else rows.thinned(_HISTORY_ROWS)
    flat = map_rows(model.predict, _afterwards(rows, clocks, kinds == "date"), 512)
    trends = [
        fit_trend(empty, target, rows, flat, backtests, is_date, allowed)
        for target in range(rows.Y.shape[1])
    ]
    trends += slopes.before(model, sample, column, is_date)
    for other in np.setdiff1d(np.flatnonzero(kinds == "date"), [column, *clocks]).tolist():
        trends += slopes.fit(model, sample, other)
    return replace(model, terms=model.terms + tuple(WeightedTerm(t, np.empty(0)) for t in trends))


def _clocks(rows: TimedRows, kinds: Array) -> Array:
    """Return the time column, and any that rise with it."""
    X = np.c_[rows.times, rows.X]
    U = np.nan_to_num(X - np.nan_to_num(X[len(X) // 2]))
    U *= reciprocal(np.abs(U).max(axis=0))
    U = (U - U.mean(axis=0)) * reciprocal(U.std(axis=0))
    is_ranged = np.isin(kinds, ("date", "time", "number"))
    return np.flatnonzero((np.mean(U[:, :1] * U[:, 1:], axis=0) > _CLOCK) & is_ranged)


def _afterwards(rows: TimedRows, clocks: Array, is_date: Array) -> Array:
    """Return the rows as they would be after the last time, in the same seasons."""
    X = rows.X.copy()
    for column in clocks:
        values = X[:, column]
        end = np.fmax.reduce(values)
        laps = np.ceil((end - values + DAY) / _SAME_CALENDAR)
        X[:, column] = values + laps * _SAME_CALENDAR if is_date[column] else end
    return X


def _backtest(
    model: Model, rows: TimedRows, end: float, span: float, clocks: Array, is_date: Array
) -> Backtest | None:
    """Fit the rows up to `end`, and predict those of the next span."""
    earlier = rows.taking(rows.times <= end)
    later = rows.taking(rows.times > end)
    if len(np.unique(earlier.times)) < 2 or not len(later.X):
        return None
    later = later.taking(later.times <= max(end + span, later.times.min()))
    # Numbers go flat where the earlier rows end, as the model's do where all the rows do.
    features = model.basis.features
    low = np.fmin.reduce(earlier.X)[features.source]
    high = np.fmax.reduce(earlier.X)[features.source]
    is_exact = np.isin(features.source, clocks) | is_date[features.source]
    margin = np.where(is_exact, 0.0, MARGIN * (high - low))
    margin[~np.isin(features.kind, (NUMBER, ASINH))] = np.inf
    low = np.fmax(features.low, np.minimum(low - margin, features.high))
    high = np.fmin(features.high, np.maximum(high + margin, features.low))
    features = replace(features, low=low, high=high)

    kernel = model.basis.kernel
    link = model.link.of_least_squares
    Z = features(earlier.X)
    T = link.response(earlier.Y)
    spline = splines.solve(
        kernel.matrix(Z, Z, lower=True), model.training.alpha / earlier.weights, T
    )
    if spline is None:
        return None

    def predict(X: Array) -> Array:
        K = kernel.matrix(features(X), Z)
        return link.mean(linalg.matmul(K, spline.coef) + spline.intercept)

    held_out = link.mean(T - spline.coef / spline.pivots)
    flat = predict(_afterwards(earlier, clocks, is_date))
    return Backtest(earlier, held_out, flat, later, predict(later.X))
