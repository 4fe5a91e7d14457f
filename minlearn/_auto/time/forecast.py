"""From backtests to a trend: how much of each drift to carry on, and how the errors grow.

There are two ways on from a history. One carries on the model's own predictions. The other, the
*baseline*, carries on each series' last level and usual seasons. It takes over where the model's
last state is not to be trusted, as after a dip that it has taken for a season.
"""

import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._data.features import reciprocal
from ..._model.losses import SQUARED_ERROR
from ..._model.stacking import Prior, stack
from ..._numerics import Array
from . import drift
from .drift import History, Movement, Scale
from .trend import DRIFT_CHANGE, Trend

Restriction = Callable[[Trend], Trend]  # takes out of a trend what it may not have

_SHARED_DRIFT = Prior(1.0, 0.15)  # it has been tested already, on the whole history
_OWN_DRIFT = Prior(0.3, 0.3)  # what sets a real series apart seldom lasts
_LEVEL = 0.2  # of a series' last level; the model has followed it most of the way already
_BLEND_DEVIATION = 0.35
_HANDICAP = 2.0  # the baseline knows no other column, so it starts level only if so much closer
_MOST_BASELINE = 0.9
_SEASON_MISS = 4.0  # of the baseline's errors; a season missed by so much is half left to it
_ROWS_PER_SERIES = 2  # for which its errors count, since they go together

_POWERS = 0.0, 0.5, 1.0
_POWER_DOUBT = 0.1  # a backtest spans few sizes, so the middle power stands unless clearly beaten
_SHAPES = np.array([[0.8, 0.2], [0.2, 0.8]])  # of the variance: on leaving the data, and each step
_MULTIPLES = 2.0 ** np.arange(-3.5, 2, 0.25)  # of the mean squared error, that are tried
_Z = 1.645  # deviations in half of a 90% interval
_CAUTION = 1.25  # the weights and the widths were chosen on the errors that they are judged by
_UNEXPLAINED = 0.5  # of a series' wandering, which other columns may no longer account for


class TimedRows(NamedTuple):
    """Rows that have a time."""

    X: Array
    Y: Array
    weights: Array
    times: Array
    series: Array

    def taking(self, rows: Array) -> "TimedRows":
        """Keep some of the rows."""
        return TimedRows(*(values[rows] for values in self))

    def thinned(self, most: int) -> "TimedRows":
        """Keep whole series if there are many, and otherwise rows from all over each."""
        rng = np.random.default_rng(0)
        n_series = self.series.max() + 1
        wanted = max(n_series * most // len(self.X), 8)
        rows = np.flatnonzero(rng.permutation(n_series)[self.series] < wanted)
        return self.taking(np.sort(rng.permutation(rows)[:most]))

    def history(self, flat: Array, target: int) -> History:
        """Set one target beside a model's flat predictions."""
        times = self.times - self.times.max()
        return History(times, self.series, self.Y[:, target], flat[:, target], self.weights)


class Backtest(NamedTuple):
    """A fit to the earlier rows, and what it predicted for the later ones."""

    earlier: TimedRows
    held_out: Array  # the earlier rows' leave-one-out predictions
    flat: Array  # and their predictions as if they came after the last of them
    later: TimedRows
    predicted: Array


def fit_trend(
    empty: Trend, target: int, rows: TimedRows, flat: Array, backtests: list[Backtest],
    is_date: bool, allowed: Restriction,
) -> Trend:  # fmt: skip
    """Weigh the parts of one target's forecast by the backtests, and fit its errors."""
    trend = replace(empty, target=target, relative=bool(rows.Y[:, target].min() >= 0))
    final = _Forecast.of(trend, rows, flat, is_date)
    tested = [_Forecast.of(trend, each.earlier, each.flat, is_date) for each in backtests]
    later = TimedRows(*map(np.concatenate, zip(*(each.later for each in backtests), strict=True)))
    y = later.Y[:, target]

    def forecasts(weights: Array) -> Array:
        pairs = zip(tested, backtests, strict=True)
        found = [allowed(f.trend(weights)).extrapolate(b.later.X, b.predicted) for f, b in pairs]
        return np.vstack(found)[:, target]

    # The shared drift, then each series' own, and then the baseline beside the model.
    weights = np.array([0.0, 0.0, final.baseline_share])
    for k, prior in enumerate((_SHARED_DRIFT, _OWN_DRIFT, Prior(weights[2], _BLEND_DEVIATION))):
        weights[k] = 0.0
        base = forecasts(weights)
        change = forecasts(weights + np.eye(3)[k]) - base
        weights[k] = _weight(y, later, base, change, prior, trend.relative)
    weights[2] = min(weights[2], _MOST_BASELINE)
    trend = allowed(final.trend(weights))
    means = forecasts(weights)
    steps = np.hstack([b.later.times - b.earlier.times.max() for b in backtests]) / trend.span
    latest = backtests[-1]
    recent = latest.earlier.times >= np.median(latest.earlier.times)
    held_out = latest.held_out[recent, target]
    own = latest.earlier.Y[recent, target] - held_out
    power, variances = _spread(y - means, means, steps, own, held_out, trend.relative)
    # A backtest or two can be lucky, but the whole history shows how far a level may wander.
    size = np.median(np.abs(means)) ** (2 * (trend.relative - power))
    change = DRIFT_CHANGE * np.median(np.abs(trend.drifts))
    of_drift = (change**2 + (final.of_model.shared_error * trend.span) ** 2) * size
    variances = np.append(variances, of_drift)
    walk = max(final.of_model.walk, _UNEXPLAINED * final.of_baseline.walk)
    variances[1] += max(walk * trend.span * size - variances.sum(), 0)

    excess = max(np.average((y - means) ** 2, 0, later.weights) - np.mean(own**2), 0)
    return replace(trend, power=power, variances=variances, later_excess=float(excess))


class _Forecast(NamedTuple):
    """Two ways on from a history: from the model's predictions, and from each series' own past."""

    empty: Trend
    of_model: Movement
    of_baseline: Movement
    starts: Array  # (series,) of the baseline

    @classmethod
    def of(cls, trend: Trend, rows: TimedRows, flat: Array, is_date: bool) -> "_Forecast":
        last = float(rows.times.max())
        n_series = max(len(trend.keys), 1)
        scale = Scale(n_series, trend.offsets.shape[1], trend.relative, last if is_date else None)
        history = rows.history(flat, trend.target)
        starts = drift.flat_baseline(history, scale)
        of_baseline = drift.measure(history._replace(flat=starts[rows.series]), scale)
        return cls(replace(trend, last=last), drift.measure(history, scale), of_baseline, starts)

    @property
    def baseline_share(self) -> float:
        """The weight that the baseline would get for how closely it follows the history."""
        ours = self.of_model.scatter
        theirs = _HANDICAP * self.of_baseline.scatter
        return 1 / (1 + min(theirs / ours, 1e3) ** 4) if ours else 0.0

    @property
    def mistrust(self) -> Array:
        """For each series and season, how badly the model has it or its neighbours wrong."""
        misses = self.of_model.seasons * (np.median(self.starts) if self.empty.relative else 1)
        squares = np.max([np.roll(misses, k, axis=1) ** 2 for k in (-1, 0, 1)], axis=0)
        usual = _SEASON_MISS * self.of_baseline.scatter
        return _MOST_BASELINE * squares * reciprocal(squares + usual**2)

    def trend(self, weights: Array) -> Trend:
        """Weigh the shared drift, each series' own, and the baseline."""
        trend = self.empty
        ours = self.of_model
        theirs = self.of_baseline
        spare = len(trend.keys) + 1 - len(ours.level)  # a place for new series
        drifts = weights[0] * ours.shared + np.pad(weights[1] * ours.own, (0, spare))
        level = _LEVEL * ours.level[:, None]
        if trend.relative:
            offsets = ((1 + ours.seasons) * (1 + level) - 1).clip(-0.98)
            baselines = self.starts[:, None] * (1 + theirs.seasons) * (1 + theirs.level[:, None])
        else:
            offsets = ours.seasons + level
            baselines = (self.starts + theirs.level)[:, None] + theirs.seasons
        return replace(
            trend,
            drifts=trend.span * drifts,
            offsets=np.pad(offsets, ((0, spare), (0, 0))),
            baseline_drifts=trend.span * (weights[0] * theirs.shared + weights[1] * theirs.own),
            baselines=baselines,
            baseline_weights=weights[2] + (1 - weights[2]) * self.mistrust,
        )


def _weight(
    y: Array, later: TimedRows, base: Array, change: Array, prior: Prior, relative: bool
) -> float:
    """Weigh a change to a forecast, by the errors of the later rows."""
    n_rows = len(y) / (_ROWS_PER_SERIES * len(np.unique(later.series)))
    prior = prior._replace(deviation=prior.deviation / np.sqrt(max(n_rows, 1)))
    sizes = 1 + relative * np.abs(base) / (np.abs(base).mean() or 1.0)
    y, base, change = (values[:, None] for values in (y, base, change))
    return stack(SQUARED_ERROR, y, later.weights / sizes, base, [change], prior)[0]


def _spread(
    errors: Array, means: Array, steps: Array, own: Array, held_out: Array, relative: bool
) -> tuple[float, Array]:
    """Return the power and the variances whose 90% intervals would have had the best score.

    `own` holds the errors of the `held_out` predictions, which owe nothing to the horizon.
    """
    found = []
    floor = np.abs(means).mean() / 100 or 1.0
    sizes = np.maximum(np.abs(means), floor)
    weights = sizes ** (-relative / 2)  # so that small series have some say
    for power, shape in itertools.product(_POWERS if relative else _POWERS[:1], _SHAPES):
        growth = shape[0] + shape[1] * steps
        noise = np.quantile(np.abs(own) / np.maximum(np.abs(held_out), floor) ** power, 0.9) / _Z
        variances = _MULTIPLES * np.mean((errors / sizes**power) ** 2) / growth.mean()
        widths = _Z * sizes**power * np.sqrt(noise**2 + np.outer(variances, growth))
        scores = np.average(widths + 10 * (np.abs(errors) - widths).clip(0), 1, weights)
        scores *= 1 + _POWER_DOUBT * abs(power - 0.5)
        found.append((scores.min(), power, _CAUTION**2 * variances[scores.argmin()] * shape))
    least = min(score for score, _, _ in found)
    return next(each[1:] for each in found if each[0] <= least * (1 + 1e-6))
