"""From out-of-fold scores to a model's link, and its intervals or probabilities."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from .._data import limits
from .._data.data import Data, map_rows
from .._data.folds import CVPlan
from .._data.sample import Sample, distinct
from .._numerics import Array
from .._numerics.memory import blocks
from .._progress import track
from .intervals import Residuals, Uncertainty
from .model import Model, Report
from .variance import GPVariance


class OutOfFold(NamedTuple):
    """Rows that a model's terms did not see. Copies are merged, so that weights equal repeats."""

    rows: Array  # among the rows drawn in the sample
    Y: Array
    weights: Array  # they sum to the number of observations

    @classmethod
    def of(cls, sample: Sample, oof: Array) -> "OutOfFold":
        """Take the rows of a sample that have out-of-fold scores."""
        known = np.flatnonzero(np.isfinite(oof.sum(axis=1)))
        if not len(known):
            return cls(known, sample.Y[:0], np.empty(0))
        plan = CVPlan.of(sample.where(known))
        units = plan.units
        first, same = distinct(np.c_[units.inverse, units.Y])
        weights = np.bincount(
            same, units.row_weights * (plan.weights / units.weights)[units.inverse]
        )
        weights *= len(units.rows if sample.replicates else first) / weights.sum()
        return cls(known[first], units.Y[first], weights)


def calibrate(model: Model, data: Data, sample: Sample, oof: Array) -> Model:
    """Fit a new model's link, and keep a regressor's residuals."""
    held = OutOfFold.of(sample, oof)
    training = model.training
    scores = oof[held.rows]
    link = model.link.fit(scores, held.Y, held.weights)
    model = replace(model, link=link)
    if len(scores):
        report = Report(
            link.errors(link.mean(scores), held.Y, held.weights),
            link.errors(np.average(held.Y, 0, held.weights), held.Y, held.weights),
            round(held.weights.sum()),
            sample.groups is not None,
        )
        model = replace(model, report=report)
    if not link.is_regression:
        return model
    model = replace(model, link=link.balance(partial(data.total, partial(_totals, model))))
    n_rows = len(sample.rows if sample.is_full_data else data)
    variance = GPVariance.of(training, sample, n_rows)
    return with_residuals(model, sample, oof, variance)


def recalibrate(model: Model, sample: Sample, oof: Array) -> Model:
    """Refit only the probabilities or the intervals, to rows that stand for all those so far."""
    training = model.training
    if not model.link.is_regression:
        return _with_probabilities(model, sample, oof)
    variance = GPVariance.of(training, sample, training.n_rows)
    return with_residuals(model, sample, oof, variance)


def calibrate_on(model: Model, sample: Sample) -> Model:
    """Refit only the probabilities or the intervals, to rows that the user held out."""
    target_range = np.array([sample.Y.min(axis=0), sample.Y.max(axis=0)])
    sample = sample.with_targets(model.to_the_edge)
    sample = replace(sample, replicates=True)  # each row is an observation
    scores = map_rows(model.scores, sample.X, 512)[sample.inverse]
    training = model.training
    training = replace(training, ranges=training.ranges.including(sample.X), recalibrate=False)
    terms = tuple(replace(each, term=each.term.calibrated(sample.X)) for each in model.terms)
    model = replace(model, terms=terms, training=training)
    if model.uncertainty is None:
        return _with_probabilities(replace(model, link=model.link.with_bias()), sample, scores)
    model = with_residuals(model, sample, scores, model.uncertainty.variance, in_support=False)
    assert model.uncertainty
    return replace(model, uncertainty=replace(model.uncertainty, target_range=target_range))


def check_unseen(model: Model, sample: Sample) -> None:
    """Raise if far more of these rows are among the kept training rows than chance explains."""
    kept = model.training.sample
    n_kept = len(kept.rows)
    if not n_kept:
        return
    both = [np.c_[each.X[each.inverse], each.Y] for each in (kept, sample)]
    old, new = np.split(distinct(np.vstack(both))[1], [n_kept])
    by_chance = np.mean(np.bincount(old)[old] > 1)
    excess = np.sum(new <= old.max()) - by_chance * len(new)
    if_half_were = (1 - by_chance) * len(new) * n_kept / model.training.n_rows / 2
    noise = np.sqrt(by_chance * len(new) * (1 + len(new) / n_kept) + 1)
    if excess > max(if_half_were, 4 * noise):
        raise ValueError(
            "calibrate was given rows that the model was fitted to, whose errors are too small to "
            "stand for those of new rows. Pass rows that fit has not seen; or skip calibrate, "
            "since fit has already calibrated on held-out predictions."
        )


def _with_probabilities(model: Model, sample: Sample, oof: Array) -> Model:
    held = OutOfFold.of(sample, oof)
    return replace(model, link=model.link.fit(oof[held.rows], held.Y, held.weights))


def with_residuals(
    model: Model, sample: Sample, oof: Array, variance: GPVariance, in_support: bool = True
) -> Model:
    """Keep a sample's residuals. Its last rows may be `in_support` of the variance."""
    held = OutOfFold.of(sample, oof)
    if not len(held.Y):
        return replace(model, uncertainty=Uncertainty(variance))
    most = np.clip(limits.SAMPLE_ENTRIES // sample.X.shape[1], 200, limits.INTERVAL_ROWS)
    if len(held.Y) > most:
        kept = np.random.default_rng(0).choice(len(held.Y), most, replace=False)
        held = OutOfFold(*(values[kept] for values in held))
    support = slice(-len(variance.weights), None)
    support_groups = np.full(len(variance.weights), -1)
    if in_support:
        # A cell stays when one of its several replicates leaves.
        stays = sample.replicates & (np.bincount(sample.inverse) > 1)
        support_groups = np.where(stays, -1, sample.cv_groups[sample.first])[support]
    predictions = model.link.mean(oof[held.rows])
    residuals = Residuals(
        variance.embed(model.clip(sample.X[sample.inverse[held.rows]])),
        predictions,
        held.Y - predictions,
        held.weights,
        sample.cv_groups[held.rows],
        support_groups,
    )
    return replace(model, uncertainty=Uncertainty(variance, None, None, residuals))


def _totals(model: Model, data: Data) -> Array:
    """Return the weighted totals of the targets, and of the predictions."""
    totals = []
    for rows in track(blocks(len(data), max(data.X.shape[1], 256)), "Balancing the total"):
        X, Y, weights = data[rows].read()
        totals.append(np.einsum("i,kis->ks", weights, [Y, model.link.mean(model.scores(X))]))
    return np.sum(totals, axis=0)
