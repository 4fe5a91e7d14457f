"""A fitted model: prediction = inverse link(intercept + Σ terms)."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._numerics import Array, threads
from .._numerics.memory import blocks, dense
from .basis import Basis
from .effects import Effects
from .families import Family, Gaussian, Logistic, Scores
from .intervals import Residuals
from .kernels import Learned
from .sample import Kept
from .terms import Expansion, LevelEffects, Term
from .trend import Trend


@dataclass(frozen=True)
class Model:
    """All that prediction needs, as plain arrays."""

    family: Family
    expansion: Expansion  # the first term: the intercept, and the distances to the references
    corrections: tuple[Term, ...] = ()  # each fitted to what the terms before it got wrong
    linked: tuple[Term, ...] = ()  # terms on the link's scale, fitted under the family's loss
    errors: Any = None  # a regressor's `Residuals`, unless none was held out; or a file's `spread`
    calibrated_on: Array | None = None  # the least and greatest targets that `calibrate` was given
    # Under monotone rules, the terms above `linked` are fitted to its residuals, and join it with
    # this weight.
    stacked: float = 0.0
    trends: tuple[Trend, ...] = ()
    kept: Kept | None = None  # older files have none, and an empty report
    report: dict[str, Any] = field(default_factory=dict)  # the route, and the held-out error

    @property
    def basis(self) -> Basis:
        """The features, the kernel and the references."""
        return self.expansion.basis

    @property
    def effects(self) -> Effects | None:
        """The tables of single features and of pairs, if the model has any."""
        return next((term for term in self.linked if isinstance(term, Effects)), None)

    @property
    def spread(self) -> Any:
        """A regressor's fitted error bars: a `Spread`, or what an old file holds in its place."""
        if self.errors is None:
            raise ValueError(
                "There are no out-of-sample errors to build an interval from, because no row could "
                "be left out. Fit on more distinct rows, or with alpha above 0."
            )
        return self.errors.spread if isinstance(self.errors, Residuals) else self.errors

    @property
    def columns(self) -> Array:
        """The columns that any term reads."""
        read: list[Any] = [term.columns for term in self.linked if isinstance(term, LevelEffects)]
        read += [self.effects.grid.columns[1:]] if self.effects else []
        return np.unique(np.hstack([self.basis.features.source, *read]))

    def summed(self, plain: list[Array], linked: list[Array]) -> Scores:
        """Add up the values of the two kinds of term."""
        total = sum(plain[1:], plain[0])
        linked = [*linked, self.stacked * total] if self.stacked else linked or [total[:, :0]]
        return Scores(total, sum(linked[1:], linked[0]))

    def scores(self, X: Array) -> Scores:
        """Add up the terms for these rows."""
        with threads.one_blas_thread(len(X) > 256 and isinstance(self.basis.kernel, Learned)):
            Z = self.basis.features(X)
            plain = [self.expansion(X, Z), *(term(X, Z) for term in self.corrections)]
            scores = self.summed(plain, [term(X, Z) for term in self.linked])
        if not scores.known.all():
            raise ValueError(
                "A prediction overflowed, because a row of X is astronomically far from the "
                "training rows. Check the units of X."
            )
        return scores

    def scores_in_blocks(self, X: Any) -> Scores:
        """Do as `scores` does, for any number of rows."""
        parts = [self.scores(dense(X[rows])) for rows in blocks(X.shape[0], max(X.shape[1], 512))]
        return Scores(*map(np.vstack, zip(*parts, strict=True)))

    def carried_on(self, X: Array, values: Array, direction: int = 1) -> Array:
        """Apply the dates' trends to the family's estimates, or take them off targets."""
        for trend in self.trends:
            values = trend(X, values, direction)
        if self.trends and direction > 0 and isinstance(self.family, Gaussian):
            return self.family.within(values)
        return values

    def predict(self, X: Array) -> Array:
        """Predict the (n, S) targets, or an estimate of each class's one-hot code."""
        return self.carried_on(X, self.family.estimate(self.scores(X)))

    def response(self, X: Array, scores: Scores | None = None) -> Array:
        """Return what explanations add up to: the targets, log odds, or log probabilities."""
        means = self.family.mean(self.scores(X) if scores is None else scores)
        if not isinstance(self.family, Logistic):
            return self.carried_on(X, means)
        logs = np.log(means)
        if self.family.multilabel:
            return logs - np.log((1 - means).clip(1e-16))
        return logs[:, 1:] - logs[:, :1] if logs.shape[1] == 2 else logs

    def doubt(self, X: Array) -> Array:
        """Return the variance that dates beyond the data add to the predictions."""
        return sum((trend.doubt(X) for trend in self.trends), np.zeros((len(X), 1)))

    def at_the_edge(self, X: Array) -> Array:
        """Move later and earlier dates to the ends of the data; `doubt` covers the way there."""
        X = X.copy() if self.trends else X
        for trend in self.trends:
            X[:, trend.column] = X[:, trend.column].clip(trend.first, trend.last)
        return X

    def quantiles(self, X: Array, levels: Array, doubt: Array) -> Array:
        """Return a regressor's (n, S, Q) quantiles; `doubt` is a further variance for each row."""
        assert isinstance(self.family, Gaussian)
        means = self.predict(X)
        values = self.spread.quantiles(self.at_the_edge(X), means, levels, doubt)
        ends = self.calibrated_on
        bounds = self.family if ends is None else self.family.admitting(ends)
        return np.swapaxes(bounds.quantiles(values.swapaxes(1, 2), means, levels), 1, 2)
