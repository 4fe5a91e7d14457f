"""From the scores of held-out rows to a model's link, and its intervals or probabilities."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from .._core import limits
from .._core.data import Data
from .._core.families import Family, Gaussian, Logistic, Poisson, Scores
from .._core.features import moments
from .._core.holdout import Holdout
from .._core.intervals import Residuals, Variance
from .._core.model import Model
from .._core.sample import Sample, distinct
from .._numerics import Array
from .._numerics.memory import blocks
from .._progress import track
from .plan import Plan


class HeldOut(NamedTuple):
    """Rows that a model did not see, and its scores for them."""

    scores: Scores
    Y: Array
    weights: Array  # they sum to the number of observations
    X: Array
    units: Array  # the rows that left together share a number

    @classmethod
    def of(cls, holdout: Holdout, scores: Scores, sample: Sample) -> "HeldOut":
        """Spread the cases' scores over their rows; copies merge, so that weights equal repeats."""
        cases = holdout.cases
        first, same = distinct(np.c_[cases.place, cases.Y])
        shares = (holdout.weights / cases.weights)[cases.place]
        weights, case = np.bincount(same, cases.row_weights * shares), cases.place[first]
        weights *= len(cases.rows if sample.replicates else first) / weights.sum()
        units = sample.units[np.searchsorted(sample.rows, cases.rows[first])]
        held = cls(scores.at(case), cases.Y[first], weights, cases.X[case], units)
        return held.at(np.flatnonzero(held.scores.known))

    def at(self, rows: Array) -> "HeldOut":
        """Keep these rows."""
        return HeldOut(self.scores.at(rows), *(values[rows] for values in self[1:]))

    def linked(self, model: Model, optimism: float) -> Model:
        """Return the model with its family fitted to these rows."""
        family = model.family.fitted(self.scores, self.Y, self.weights, optimism)
        return replace(model, family=family)

    def losses(self, family: Family, optimism: float) -> dict[str, float]:
        """Return the RMSE or the log loss of these rows, and that of their mean."""
        if not len(self.Y):
            return {}

        def loss(guess: Array) -> float:
            if not isinstance(family, Logistic):
                mean, spread = moments(guess - self.Y, self.weights)
                return float(np.hypot(mean, spread).mean())
            if family.multilabel:
                chances = np.where(self.Y > 0.5, guess, 1 - guess)
            else:
                chances = np.sum(self.Y * guess, axis=1, keepdims=True)
            return float(np.average(-np.log(chances.clip(1e-15)).mean(axis=1), 0, self.weights))

        error = loss(family.mean(self.scores)) * (optimism if family.regression else 1)
        constant = loss(np.average(self.Y, 0, self.weights))
        return {"error": error, "constant": constant, "rows": round(self.weights.sum())}

    def with_errors(
        self, model: Model, optimism: float, variance: Variance, seen: Sample | None
    ) -> Model:
        """Give a regressor these rows' errors. `seen` is the sample of both them and `variance`."""
        if not len(self.X):
            return replace(model, errors=None)
        held = self
        most = np.clip(limits.SAMPLE_ENTRIES // self.X.shape[1], 200, limits.INTERVAL_ROWS)
        if len(held.X) > most:
            held = held.at(np.random.default_rng(0).choice(len(held.X), most, replace=False))
        own = np.full(len(variance.weights), -1)
        if seen is not None:
            own = seen.units[seen.first[-len(own) :]]
            if seen.replicates:  # a cell stays when one of its several rows leaves
                own[np.bincount(seen.place)[-len(own) :] > 1] = -1
        predictions, Z = model.family.mean(held.scores), variance.embed(model.at_the_edge(held.X))
        errors = optimism * (held.Y - predictions)
        kept = Residuals(Z, predictions, errors, held.weights, held.units, variance, own)
        return replace(model, errors=kept)


def finished(
    model: Model, scores: Scores, holdout: Holdout, sample: Sample, plan: Plan, n_weights: float
) -> Model:
    """Fit the family's parameters, and keep a regressor's errors."""
    held = HeldOut.of(holdout, scores, sample)
    if plan.bounded and isinstance(model.family, Gaussian):
        model = replace(model, family=model.family.bounded(sample.Y))
    model = held.linked(model, plan.optimism(n_weights))
    report = {"route": plan.route, "groups": holdout.groups is not None}
    model = replace(model, report=report | held.losses(model.family, plan.optimism(n_weights)))
    if not model.family.regression:
        return model
    if isinstance(model.family, Poisson):
        truth, guess = plan.data.total(partial(_totals, model))
        factor = np.where(truth > 0, truth, guess) / guess
        model = replace(model, family=replace(model.family, factor=factor))
    n_rows = len(sample.rows if sample.whole else plan.data)
    variance = Variance.of(model.basis, model.expansion.alpha, sample, n_rows)
    return held.with_errors(model, plan.optimism(n_weights, searched=True), variance, sample)


def _totals(model: Model, data: Data) -> Array:
    """Return the weighted totals of the targets, and of the predictions."""
    totals = np.zeros((2, data.y.shape[1]))
    for rows in track(blocks(len(data), max(data.X.shape[1], 256)), "Balancing the total"):
        X, Y, weights = data[rows].read()
        totals += np.einsum("i,kis->ks", weights, [Y, model.predict(X)])
    return totals


def recalibrated(model: Model, sample: Sample, past: Sample | None) -> Model:
    """Return the model with intervals or probabilities from rows that the user held out."""
    ends = np.array([sample.Y.min(axis=0), sample.Y.max(axis=0)])
    Y = model.carried_on(sample.X[sample.place], sample.Y, -1)
    sample = replace(sample, Y=Y, replicates=True)  # each row is an observation
    holdout = Holdout.of(sample)
    held = HeldOut.of(holdout, model.scores_in_blocks(holdout.cases.X), sample)
    if isinstance(model.family, Logistic):
        return held.linked(replace(model, family=replace(model.family, biased=True)), 1.0)
    variance = getattr(model.errors, "variance", None)
    if variance is None and past is not None:  # format 1 kept none
        variance = Variance.of(model.basis, model.expansion.alpha, past, len(past.rows))
    if variance is None:
        raise ValueError("minlearn 0.1 saved too little of this model to calibrate. Fit it again.")
    return held.with_errors(replace(model, calibrated_on=ends), 1.0, variance, None)
