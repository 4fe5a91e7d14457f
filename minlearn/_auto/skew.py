"""Choosing a link for a skewed target: the log link for counts, and Box-Cox for sizes."""

from dataclasses import replace

import numpy as np

from .._data import limits
from .._data.sample import Sample
from .._model.links import PILE, BoxCox
from .metric.training import MetricTrainingSet

_MANY_ZEROS = 0.2  # of the rows
_LEAST_SKEW = 0.4  # of a count; one with less is so far from 0 that the link hardly matters
_BOX_COX_ROWS = 600
_BOX_COX_EVIDENCE = 5.0  # the log of the odds that a transform must have in its favour


def is_count_like(sample: Sample) -> bool:
    """Say whether there is one skewed target, without a cap, that is a count or is often 0."""
    y = sample.Y[:, 0]
    if sample.Y.shape[1] > 1 or y.min() < 0 or len(np.unique(y)) < 3:
        return False
    u = y / y.max() - np.mean(y / y.max())
    skewed = np.mean(u**3) > _LEAST_SKEW * np.mean(u**2) ** 1.5
    capped = np.sum(y == y.max()) > max(PILE * len(y), 4)
    counts = y.min() <= 1 and not np.any(y % 1)
    return bool(skewed and not capped and (counts or np.mean(y == 0) >= _MANY_ZEROS))


def likeliest_box_cox(training: MetricTrainingSet) -> BoxCox | None:
    """Compare powers by their likelihoods, which one factorisation gives for all."""
    settings = training.settings
    Y = training.pool.Y
    fold = training.folds[0]
    rows = training.rows.taking(slice(_BOX_COX_ROWS)).on(fold.own)
    if Y.shape[1] > 1 or Y.min() < 0 or not np.ptp(rows.Y):
        return None
    # On a few rows, a kernel's width cannot be made to suit both a target and its transform.
    few = settings.kernel and len(training.pool) <= limits.LIKELIHOOD_ROWS
    if few or settings.outputs or not settings.intercept:
        return None
    options = BoxCox.options(training.rows.Y[:, 0])
    T = np.hstack([option.transform(rows.Y) for option in options])
    spline = replace(rows, Y=T).solve(fold.prior.center)[1]
    if spline is None or not T.std(axis=0).all():
        return None
    rss = np.sum(spline.coef * (T - T.mean(axis=0)), axis=0)
    scores = [option.log_jacobian(rows.Y).sum() for option in options]
    scores -= len(T) / 2 * np.log(rss)
    best = int(scores.argmax())
    return options[best] if scores[best] > scores[0] + _BOX_COX_EVIDENCE else None
