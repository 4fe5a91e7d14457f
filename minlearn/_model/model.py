"""A fitted model: prediction = inverse link(Σ weight × term)."""

from dataclasses import dataclass

import numpy as np

from .._caching import cached
from .._data.data import map_rows
from .._numerics import Array, threads
from .._records import record
from .basis import Basis
from .intervals import ResidualScale, Uncertainty
from .links import Link
from .paths import Paths
from .terms import WeightedTerm
from .training import TrainingRows


@record("report", "errors constant n_rows groups")
@dataclass(frozen=True)
class Report:
    """The out-of-fold error at fit."""

    errors: dict[str, float]  # by name
    constant: dict[str, float]  # those of the targets' mean
    n_rows: int
    groups: bool  # whether they were left out in groups


@record("models", "terms link training uncertainty report")
@dataclass(frozen=True)
class Model:
    """All that has been learned of one target, or of several that share a distance."""

    terms: tuple[WeightedTerm, ...]
    link: Link
    training: TrainingRows
    uncertainty: Uncertainty | None = None  # a regressor's
    report: Report | None = None  # if any rows could be held out

    @property
    def basis(self) -> Basis:
        """The features and the kernel by which it compares rows."""
        return self.training.neighbors.basis

    @cached
    def columns(self) -> Array:
        """The columns that any term reads."""
        return np.unique(np.hstack([each.term.columns for each in self.terms]))

    @cached
    def n_scores(self) -> int:
        """The number of sums that the link takes."""
        return max(each.outputs.stop for each in self.terms)

    def scores(self, X: Array, paths: Paths | None = None) -> Array:
        """Add up the terms for these rows, which may be the steps of some `paths`."""
        scores = np.zeros((len(X), self.n_scores))
        with threads.one_blas_thread(len(X) > 256 and self.basis.kernel.is_costly):
            for each in self.terms:
                if each.weight.any():
                    values = each.term.along(paths) if paths else each.term(X)
                    scores[:, each.outputs] += each.weight * values
        if not np.isfinite(scores).all():
            raise ValueError(
                "A prediction overflowed, because a row of X is astronomically far from the "
                "training rows. Check the units of X."
            )
        return scores

    def extrapolate(self, X: Array, values: Array) -> Array:
        """Carry predictions on beyond the training data."""
        for each in self.terms:
            values = each.term.extrapolate(X, values)
        return self.link.clip(values)

    def to_the_edge(self, X: Array, Y: Array) -> Array:
        """Take off later rows' targets what extrapolating adds to their predictions."""
        beyond = np.flatnonzero(((self.clip(X) != X) & ~np.isnan(X)).any(axis=1))
        if not len(beyond):
            return Y
        flat = self.link.mean(map_rows(self.scores, X[beyond], 512))
        Y = Y.copy()
        Y[beyond] -= self.extrapolate(X[beyond], flat) - flat
        return Y

    def clip(self, X: Array) -> Array:
        """Move rows to where the terms start to extrapolate."""
        for each in self.terms:
            X = each.term.clip(X)
        return X

    def predict(self, X: Array) -> Array:
        """Predict the (n, S) targets, or an estimate of each class's one-hot code."""
        return self.extrapolate(X, self.link.estimate(self.scores(X)))

    def response(self, X: Array, paths: Paths | None = None) -> Array:
        """Return what explanations add up to: the targets, log odds, or log probabilities."""
        return self.link.explained(self.extrapolate(X, self.link.mean(self.scores(X, paths))))

    @property
    def residual_scale(self) -> ResidualScale:
        """A regressor's fitted error bars."""
        scale = self.uncertainty.learn() if self.uncertainty else None
        if scale is None:
            raise ValueError(
                "There are no out-of-sample errors to build an interval from, because no row could "
                "be left out. Fit on more distinct rows, or with alpha above 0."
            )
        return scale

    def scales(self, X: Array, means: Array, extra_variance: Array) -> Array:
        """Return the (n, S) scales of new observations, given a further variance for each."""
        assert self.uncertainty
        for each in self.terms:
            extra_variance = extra_variance + each.term.extra_variance(X, means)
        return self.residual_scale(self.uncertainty.variance, self.clip(X), means, extra_variance)

    def quantiles(self, X: Array, levels: Array, extra_variance: Array) -> Array:
        """Return a regressor's (n, S, Q) quantiles."""
        assert self.uncertainty
        means = self.predict(X)
        scales = self.scales(X, means, extra_variance)
        values = means[:, None] + scales[:, None] * self.residual_scale.ratio_quantiles(levels)
        ends = self.uncertainty.target_range
        link = self.link if ends is None else self.link.widen_bounds(ends)
        return link.quantiles(values, means, levels).swapaxes(1, 2)
