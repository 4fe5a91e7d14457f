"""Intervals and probabilities, from predictions for rows that were left out."""

from dataclasses import dataclass

import numpy as np

from .._numerics import Array
from .._warnings import warn
from .holdout import Holdout
from .sample import distinct
from .targets import Targets


@dataclass(frozen=True)
class Calibration:
    """Out-of-sample errors for a regressor, or the softmax's sharpness for a classifier."""

    errors: Array  # (n, S) absolute
    weights: Array  # (n,)
    sharpness: Array  # (1,) for classes, or (S,) for labels that are each on or off

    def half_widths(self, level: float) -> Array:
        """Return each target's error at the conformal rank, ⌈level × (n + 1)⌉ of n."""
        n = len(self.errors)
        if not n:
            raise ValueError(
                "There are no out-of-sample errors to build an interval from, because no row "
                "could be left out. Fit on more distinct rows, or with alpha above 0."
            )
        if level > n / (n + 1):
            warn(
                f"Only {n} out-of-sample errors are known, too few to promise level={level}; "
                "the interval uses the largest. Lower the level, or fit on more rows.",
            )
        order = self.errors.argsort(axis=0)
        covered = np.cumsum(self.weights[order], axis=0) / self.weights.sum()
        rank = np.sum(covered < level * (n + 1) / n - 1e-12, axis=0).clip(max=n - 1)
        targets = np.arange(order.shape[1])
        return self.errors[order[rank, targets], targets]

    def probabilities(self, scores: Array, multilabel: bool) -> Array:
        """Turn scores into probabilities. The order within a row is kept, and so is the winner."""
        if multilabel:
            return (1 + np.tanh(self.sharpness * (scores - 0.5))) / 2
        P = _softmax(self.sharpness * scores)
        rows, winners = np.arange(len(P)), scores.argmax(axis=1)
        tied = P.argmax(axis=1) != winners  # by rounding
        P[rows[tied], winners[tied]] *= 1 + 1e-15
        return P


def _softmax(logits: Array) -> Array:
    odds = np.exp((logits - logits.max(axis=1, keepdims=True)).clip(-700))
    return odds / odds.sum(axis=1, keepdims=True)


def _sharpness(scores: Array, Y: Array, weights: Array) -> float:
    """Find the factor on the scores that gives the least log loss (temperature scaling)."""
    if not len(Y):
        return 1.0
    # Label smoothing by half a row keeps the factor finite when no row is wrong.
    smoothing = 0.5 / (len(Y) + 1)
    goal = np.einsum("i,ij,ij->", weights, (1 - smoothing) * Y + smoothing / Y.shape[1], scores)
    low, high = 1e-2, 1e4
    for _ in range(20):  # the expected score rises with the factor, and should meet the true one
        middle = np.sqrt(low * high)
        if np.einsum("i,ij,ij->", weights, _softmax(middle * scores), scores) < goal:
            low = middle
        else:
            high = middle
    return float(np.sqrt(low * high))


def calibrate(
    holdout: Holdout, held_out: Array, targets: Targets, task: str, optimism: float
) -> Calibration:
    """Learn from held-out predictions, whose errors are first stretched by `optimism`."""
    known = np.flatnonzero(np.isfinite(held_out).all(axis=1))
    cases, shares = holdout.cases[known], (holdout.weights / holdout.cases.weights)[known]
    guess = targets.decode(held_out[known]) if len(known) else cases.Y
    first, same = distinct(np.c_[cases.place, cases.Y])  # so that weights equal repeats
    weights = np.bincount(same, cases.row_weights * shares[cases.place])
    guess, Y = guess[cases.place[first]], cases.Y[first]
    guess = Y + optimism * (guess - Y)
    if task == "regression":
        return Calibration(np.abs(guess - Y), weights, np.empty(0))
    problems = [(guess, Y)]
    if task == "multilabel":
        problems = [(np.c_[1 - g, g], np.c_[1 - y, y]) for g, y in zip(guess.T, Y.T, strict=True)]
    sharpness = np.array([_sharpness(scores, truth, weights) for scores, truth in problems])
    return Calibration(np.empty((0, Y.shape[1])), np.empty(0), sharpness)
