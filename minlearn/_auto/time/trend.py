"""The trend as a term. Beyond the last time the other terms go flat, and this one takes over."""

from dataclasses import dataclass, replace

import numpy as np

from ..._data.encoding import robust_range
from ..._data.features import DAY, YEAR, calendar_days
from ..._model.terms import Batch, CommonTest, Term
from ..._numerics import Array
from ..._records import record
from ..additive.target_encoding import level_keys

HORIZON = 0.25  # of the times; a backtest predicts so far, and it is one step of a trend
DRIFT_CHANGE = 0.3  # of a drift, by which it is likely to change

_BEND = 0.5  # of a level; a fall goes on in a straight line until it has lost so much


def count_seasons(rising: Array, is_date: bool) -> int:
    """Return the number of `seasons` that suits these distinct times."""
    spacing = np.median(np.diff(rising))
    if not is_date or spacing > 100 * DAY:
        return 1
    return 372 if spacing < 2 * DAY else 12


def seasons(times: Array, count: int) -> Array:
    """Return each time's season among 1, 12 months, or the 372 places for a day of a month."""
    if count == 1:
        return np.zeros(len(times), dtype=np.intp)
    days = calendar_days(times)
    months = days.astype("M8[M]")
    of_year = months.astype(np.intp) % 12
    return of_year if count == 12 else 31 * of_year + (days - months).astype(np.intp)


@record(
    "trend",
    "column target first last earliest limit span source keys drifts offsets baseline_drifts "
    "baselines baseline_weights relative bend power variances later_excess",
)
@dataclass(frozen=True)
class Trend(Term):
    """One target's drift and its uncertainty, in steps of `span` beyond the data."""

    column: int
    target: int
    first: float
    last: float
    earliest: float  # times before this are placeholders, such as 1900-01-01 or the year 0
    limit: float  # and so are those from here on, such as 9999-12-31
    span: float
    source: Array  # the columns whose levels are the series
    keys: Array  # (series,) rising
    drifts: Array  # (series + 1,) for each step; the last serves new series
    offsets: Array  # (series + 1, seasons) from where the other terms leave off
    baseline_drifts: Array  # (series,)
    baselines: Array  # (series, seasons) forecasts that owe nothing to the other terms
    baseline_weights: Array  # (series, seasons)
    relative: bool  # whether drifts and offsets are fractions of a prediction, or add to it
    bend: float  # the fraction lost at which a fall begins to level off
    power: float  # of the prediction, to which the error's deviation is in proportion
    variances: Array  # (3,) on leaving the data, for each step, and for each squared step
    later_excess: float | None = None

    learns_from_batches = False
    name = "the trend"

    @classmethod
    def level(cls, column: int, times: Array, is_date: bool) -> "Trend":
        """Return a trend that stays level beyond these rising times, placeholders aside."""
        first, last = robust_range(times)
        usual = np.unique(times[(first <= times) & (times <= last)])
        span = HORIZON * (last - np.quantile(usual, 0.02, method="lower"))
        limit = times[times > last].min(initial=last + max(400 * span, is_date * 200 * YEAR))
        earliest = times[0] - max(8 * span, is_date * 20 * YEAR)  # nobody looks back further
        nothing = np.zeros((1, 1))
        return cls(
            column, 0, float(times[0]), float(last), float(earliest), float(limit), float(span),
            np.arange(0), np.empty(0), nothing[0], nothing, nothing[0], nothing, nothing, False,
            _BEND, 0.0, np.zeros(3),
        )  # fmt: skip

    def by_series(self, source: Array, keys: Array, n_seasons: int) -> "Trend":
        """Serve only later times, with a place for each of these series and seasons."""
        offsets = np.zeros((1, n_seasons))
        return replace(self, first=-np.inf, source=source, keys=keys, offsets=offsets)

    @property
    def columns(self) -> Array:
        """The columns of X that it reads."""
        return np.r_[self.column, self.source].astype(np.intp)

    def describe(self, titles: Array) -> dict[str, str]:
        """Say what happens after the last time, and to which series."""
        if self.last == np.inf:  # it serves only the times before the first
            return {}
        fate = "goes on" if self.drifts.any() or self.baseline_drifts.any() else "stays level"
        lines = {"Trend": f"{fate} beyond the last {titles[self.column]}"}
        if len(self.source):
            lines["Series"] = f"{len(self.keys):,}, by {' × '.join(titles[self.source])}"
        return lines

    def update(self, batch: Batch) -> tuple["Trend", Array]:
        """Stay as it is. It adds to no score, so it has learned no row by heart."""
        return self, np.empty((len(batch.held), 0))

    def without_rare(self, is_common: CommonTest) -> "Trend":
        """Leave out the rare series; and the baselines, which may be single targets."""
        kept = np.ones(len(self.keys) + 1, dtype=bool)
        if len(self.keys):
            kept[:-1] = is_common(self.source, self.keys)
        nothing = np.zeros_like(self.baselines[:1])
        return replace(
            self, keys=self.keys[kept[:-1]], drifts=self.drifts[kept], offsets=self.offsets[kept],
            baseline_drifts=np.zeros(1), baselines=nothing, baseline_weights=nothing,
        )  # fmt: skip

    def steps(self, X: Array) -> Array:
        """Return how far beyond the data each row lies."""
        times = X[:, self.column]
        return np.nan_to_num(times - self._clipped(times)) / self.span

    def _clipped(self, times: Array) -> Array:
        is_time = (self.earliest <= times) & (times < self.limit)
        return np.where(is_time, times.clip(self.first, self.last), times)

    def series(self, X: Array) -> Array:
        """Return each row's place among the keys, or the place after them."""
        if not len(self.keys):
            return np.zeros(len(X), dtype=np.intp)
        keys = level_keys(X, self.source)
        at = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.where(self.keys[at] == keys, at, len(self.keys))

    def extrapolate(self, X: Array, means: Array) -> Array:
        """Carry (n, S) values on to the rows' times."""
        steps = self.steps(X)
        if not steps.any():
            return means
        series = self.series(X)
        season = seasons(X[:, self.column], self.offsets.shape[1])
        offset = (steps > 0) * self.offsets[series, season]
        gain, shift = self._growth(steps * self.drifts[series])
        if self.relative:
            gain *= 1 + offset
        else:
            shift += offset

        known = np.minimum(series, len(self.baselines) - 1)
        weight = self.baseline_weights[known, season] * (steps > 0) * (series == known)
        own_gain, own_shift = self._growth(steps * self.baseline_drifts[known])
        gain *= 1 - weight
        shift += weight * (own_gain * self.baselines[known, season] + own_shift - shift)
        means = means.copy()
        means[:, self.target] = gain * means[:, self.target] + shift
        return means

    def _growth(self, change: Array) -> tuple[Array, Array]:
        """Return a factor and an addend. A relative fall levels off above 0."""
        if not self.relative:
            return np.ones(len(change)), change
        rest = 1 - self.bend
        tail = rest * np.exp(((change + self.bend) / rest).clip(-50, 0))
        return np.where(change > -self.bend, 1 + change, tail), np.zeros(len(change))

    def extra_variance(self, X: Array, means: Array) -> Array:
        """Return the (n, S) variance that the horizon adds."""
        out = np.zeros_like(means)
        out[:, self.target] = self._variance(X) * np.abs(means[:, self.target]) ** (2 * self.power)
        return out

    def _variance(self, X: Array) -> Array:
        steps = np.abs(self.steps(X))
        return (steps > 0) * np.polynomial.polynomial.polyval(steps, self.variances).clip(0)

    def calibrated(self, X: Array) -> "Trend":
        """Widen only beyond the horizon of these rows."""
        return replace(self, variances=self.variances - [self._variance(X).mean(), 0, 0])

    def clip(self, X: Array) -> Array:
        """Move later and earlier times to the ends of the data."""
        X = X.copy()
        X[:, self.column] = self._clipped(X[:, self.column])
        return X
