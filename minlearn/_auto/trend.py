"""Trends: beyond a date's training range the other terms go flat, and this one takes over.

The history is cut into a dozen spans, and each span's level is the mean of what the seasons and
the other columns leave unexplained. The steps from level to level are then taken for a random walk
with a drift. A level or a wandering series has a drift within its standard error, and gets none.
"""

from dataclasses import dataclass

import numpy as np

from .._data.features import NUMBER, Features, reciprocal
from .._data.sample import Sample, numbered
from .._model.links import Identity, Link, Log
from .._model.terms import Batch, Stage, Term
from .._numerics import Array, threads
from .._progress import showing_progress
from .._records import record
from .additive import fitting as additive
from .additive.problem import AdditiveProblem
from .constraints import Constraints

_ROWS = 5000
_SPANS = 6, 12  # the fewest and the most
_DRIFT_EVIDENCE = 2.0, 3.5  # in standard errors: from chance to certainty
_CLOCK = 0.95  # a column so well correlated with a date, such as an ID, tells the same time
_DRIFT_CHANGE = 0.5  # of a drift, by which it is likely to change


@record("trend", "column first last span relative drift drift_error walk_std")
@dataclass(frozen=True)
class Trend(Term):
    """A drift and a random walk, in steps of `span` seconds from the nearer end of the data."""

    column: int
    first: float
    last: float
    span: float
    relative: bool  # whether the drift is a fraction of the prediction, or is added to it
    drift: Array  # (S,) for each step
    drift_error: Array  # (S,) its standard error, in y's units
    walk_std: Array  # (S,) after one step

    learns_from_batches = False

    @property
    def columns(self) -> Array:
        """The column of X that it reads."""
        return np.array([self.column])

    def describe(self, titles: Array) -> dict[str, str]:
        """Say what happens after the last date."""
        fate = "goes on" if self.drift.any() else "stays level"
        return {"Trend": f"{fate} beyond the last {titles[self.column]}"}

    def update(self, batch: Batch) -> tuple["Trend", Array]:
        """Stay as it is. It adds to no score, so it has learned no row by heart."""
        return self, np.empty((len(batch.held), 0))

    def _steps(self, X: Array) -> Array:
        times = X[:, self.columns]
        return np.nan_to_num(times - times.clip(self.first, self.last)) / self.span

    def extrapolate(self, X: Array, means: Array, direction: int) -> Array:
        """Carry (n, S) values on to the rows' dates; or back, with a `direction` of −1."""
        change = self._steps(X) * self.drift
        if not self.relative:
            return means + direction * change
        # A rise goes on in a straight line, and a fall levels off above 0.
        return means * np.where(change > 0, 1 + change, np.exp(change.clip(-50, 0))) ** direction

    def extra_variance(self, X: Array) -> Array:
        """Return the (n, S) variance that the horizon adds."""
        steps = np.abs(self._steps(X))
        return steps * self.walk_std**2 + (steps * self.drift_error) ** 2

    def clip(self, X: Array) -> Array:
        """Move later and earlier dates to the ends of the data."""
        X = X.copy()
        X[:, self.column] = X[:, self.column].clip(self.first, self.last)
        return X


def fit(sample: Sample, link: Link, kinds: Array, used: Array, signs: Array) -> Stage:
    """Find a trend for each date that is no copy of an earlier one. None may go against a sign."""
    stage = Stage((), sample.Y[:, :0])
    if "date" not in kinds:
        return stage
    features = additive.encode(sample, kinds, used, signs)
    clocks = np.zeros(len(kinds), dtype=bool)
    rows = sample.last(_ROWS)
    for column in np.flatnonzero(kinds == "date").tolist():
        dated = rows.where(~np.isnan(rows.X[rows.inverse, column]))
        own = (features.source == column) & (features.kind == NUMBER) & (features.gain > 0)
        if clocks[column] or not own.any() or len(np.unique(dated.X[:, column])) < _SPANS[0]:
            continue
        U = features(dated.X)
        U = (U - U.mean(axis=0)) * reciprocal(U.std(axis=0))
        alike = np.abs(np.mean(U * U[:, own], axis=0)) > _CLOCK
        clocks[features.source[alike]] = True
        time_first = features[np.r_[np.flatnonzero(own), np.flatnonzero(~alike)]]
        trend = _trend(dated, time_first, signs[column], link.is_multiplicative)
        if trend:
            stage += Stage.of(trend, stage.oof)
    return stage


@showing_progress(False)
@threads.one_blas_thread()
def _levels(rows: Sample, features: Features, spans: Array, relative: bool) -> tuple[Array, Array]:
    """Return each span's level, and the variance that noise gives it."""
    no_rules = np.zeros(rows.X.shape[1], dtype=int)
    problem = AdditiveProblem.of(
        rows, Log() if relative else Identity(), features, Constraints(no_rules)
    )
    model = problem.fit(problem.weights > 0, features.source >= 0, pairs=False)[0]
    at_end = model.at_the_end(rows.X[rows.inverse], 0)  # the time moves, and the seasons stay
    weights = rows.row_weights[:, None]
    if relative:  # each row then tells of the level in proportion to its size
        sizes = np.exp(at_end) / np.average(np.exp(at_end), 0, rows.row_weights)
        Y = rows.Y / sizes
        weights = weights * sizes
    else:
        Y = rows.Y - at_end
    levels = []
    noise = []
    for inside in (spans == k for k in range(spans.max() + 1)):
        fractions = weights[inside] / weights[inside].sum(axis=0)
        levels.append(np.sum(fractions * Y[inside], axis=0))
        noise.append(np.sum((fractions * (Y[inside] - levels[-1])) ** 2, axis=0))
    return np.array(levels), np.mean(noise, axis=0)


def _trend(rows: Sample, features: Features, sign: int, relative: bool) -> Trend | None:
    """Fit the trend along the first feature, unless its times fill too few spans."""
    column = int(features.source[0])
    first = features.low[0]
    last = features.high[0]
    times = rows.X[rows.inverse, column].clip(first, last) - first
    count = int(np.clip(len(np.unique(times)) // 3, *_SPANS))
    span = (last - first) / count
    spans = numbered((times / span).astype(int).clip(max=count - 1))
    if spans.max() + 1 < _SPANS[0]:
        return None
    levels, noise = _levels(rows, features, spans, relative)
    lengths = np.diff(np.bincount(spans, times) / np.bincount(spans))[:, None] / span
    steps = np.diff(levels, axis=0)
    overall = steps.sum(axis=0) / lengths.sum()
    scatter = np.sum((steps - overall * lengths) ** 2 / lengths, axis=0) / (len(steps) - 1)
    # Noise makes a step vary as a walk does, but it cancels between one step and the next.
    walk = np.maximum(scatter - 2 * noise, scatter / 4)
    error = np.sqrt(walk / lengths.sum() + (scatter - walk) / lengths.sum() ** 2)
    trust = np.interp(np.abs(overall) * reciprocal(error), _DRIFT_EVIDENCE, (0, 1))
    # The latest third says how fast it goes now, which may be not at all.
    late = slice(-max(len(steps) // 3, 2), None)
    recent = steps[late].sum(axis=0) / lengths[late].sum()
    drift = trust * np.sign(overall) * np.sqrt((recent * overall).clip(0))
    drift = np.where(sign * drift < 0, 0.0, drift)
    error = np.hypot(error, _DRIFT_CHANGE * drift)
    if relative:
        drift *= reciprocal(np.maximum(levels[-1] + drift / 2, np.abs(drift)))
    # The means of a walk's spans differ by only two thirds of its variance (Working, 1960).
    return Trend(column, first, last, span, relative, drift, error, np.sqrt(1.5 * walk))
