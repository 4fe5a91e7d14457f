"""From the scores of held-out rows to a model's last step, and its intervals or probabilities."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._core import limits
from .._core.data import Data, map_rows
from .._core.holdout import Holdout
from .._core.intervals import Residuals
from .._core.link import Probabilities
from .._core.model import Model
from .._core.sample import Sample, distinct
from .._core.variance import Variance
from .._core.warp import BoxCox, Readout, floor_for
from .._numerics import Array
from .draft import Draft
from .settings import Settings


class HeldOut(NamedTuple):
    """Rows that a model did not see, and its scores for them."""

    X: Array
    Y: Array
    scores: Array
    weights: Array  # they sum to the number of observations
    units: Array  # the rows that left together share a number

    @classmethod
    def of(cls, holdout: Holdout, scores: Array, sample: Sample) -> "HeldOut":
        """Spread the cases' scores over their rows; copies merge, so that weights equal repeats."""
        cases = holdout.cases
        first, same = distinct(np.c_[cases.place, cases.Y])
        shares = (holdout.weights / cases.weights)[cases.place]
        weights, case = np.bincount(same, cases.row_weights * shares), cases.place[first]
        weights *= len(cases.rows if sample.replicates else first) / weights.sum()
        units = _units(sample)[np.searchsorted(sample.rows, cases.rows[first])]
        held = cls(cases.X[case], cases.Y[first], scores[case], weights, units)
        return held.at(np.flatnonzero(np.isfinite(held.scores).all(axis=1)))

    def at(self, rows: Array) -> "HeldOut":
        """Keep these rows."""
        return HeldOut(*(values[rows] for values in self))

    def probabilities(self, task: str, biased: bool, optimism: float) -> Probabilities:
        """Fit a classifier's link."""
        return Probabilities.fit(self.scores, self.Y, self.weights, task, biased, optimism)


def _units(sample: Sample) -> Array:
    if sample.groups is not None:
        return sample.groups
    return np.arange(len(sample.place)) if sample.replicates else sample.place


def finish(draft: Draft, settings: Settings, warp: BoxCox | None, optimism: float) -> Model:
    """Turn a draft into a model."""
    problem, solution, sample = draft.problem, draft.solution, draft.problem.sample
    held = HeldOut.of(solution.holdout, draft.scores, sample)
    floor = np.where(settings.may_floor, floor_for(sample.Y), -np.inf)
    readout: Readout | Probabilities = Readout(floor)
    calibration: Residuals | Probabilities
    if settings.task == "regression":
        if warp is not None:
            span = sample.Y[:, 1]
            readout = Readout.blending(warp, floor[:1], span, held.scores, held.Y, held.weights)
        # Each search has seen the held-out rows too. That costs 1 / n, and much more on a few.
        n = len(np.unique(_units(sample)))
        optimism *= 1 + settings.n_searches * (1 / n + 60 / n**2)
        n_rows = len(sample.rows if sample.whole else problem.data)
        variance = Variance.of(problem.basis, solution.alpha, sample, n_rows)
        calibration = residuals(held, readout, optimism, variance, sample)
    else:
        calibration = held.probabilities(settings.task, settings.biased_link, optimism)
        readout = calibration if settings.biased_link else readout
    fitted = float(solution.alpha), np.ascontiguousarray(solution.coef), solution.intercept
    targets = problem.loss.targets
    return Model(problem.basis, targets, *fitted, readout, calibration, warp, draft.corrections)


def residuals(
    held: HeldOut,
    readout: Readout | Probabilities,
    optimism: float,
    variance: Variance,
    seen: Sample | None,
) -> Residuals:
    """Keep a regressor's errors. `seen` is the sample of both them and `variance`, if one is."""
    most = np.clip(limits.SAMPLE_ENTRIES // held.X.shape[1], 200, limits.INTERVAL_ROWS)
    if len(held.X) > most:
        held = held.at(np.random.default_rng(0).choice(len(held.X), most, replace=False))
    predictions = readout(held.scores)
    errors = optimism * (held.Y[:, : predictions.shape[1]] - predictions)
    own = np.full(len(variance.support), -1)
    if seen is not None:
        own = _units(seen)[seen.first[-len(own) :]]
        if seen.replicates:  # a cell stays when one of its several rows leaves
            own[np.bincount(seen.place)[-len(own) :] > 1] = -1
    Z = variance.embed(held.X)
    return Residuals(Z, predictions, errors, held.weights, held.units, variance, own)


def recalibrated(model: Model, data: Data, task: str, past: Sample | None) -> Model:
    """Return the model with intervals or probabilities from rows that the user held out."""
    sample = Sample.draw(data, np.random.default_rng(0), limits.FEWEST_SAMPLED)
    holdout = Holdout.of(sample := replace(sample, replicates=True))  # each row is an observation
    held = HeldOut.of(holdout, map_rows(model.scores, holdout.cases.X), sample)
    if task != "regression":
        link = held.probabilities(task, biased=True, optimism=1.0)
        return replace(model, readout=link, calibration=link)
    if isinstance(model.calibration, Residuals):
        variance = model.calibration.variance
    elif past is not None:  # format 1 kept no variance
        variance = Variance.of(model.basis, model.alpha, past, len(past.rows))
    else:
        raise ValueError("minlearn 0.1 saved too little of this model to calibrate. Fit it again.")
    return replace(model, calibration=residuals(held, model.readout, 1.0, variance, None))
