"""Choosing the scaling, once, for every supervised model.

The candidates, simplest first: standardised; as given; standardised with long tails pulled in; a
learned weight for each feature; a learned full metric. A distance spline judges them by
leave-one-out, and a candidate displaces a simpler one only by a clear gain.

Leave-one-out flatters a metric on the rows that it was learned from. So three metrics are learned,
each without a third of the rows and judged on that third alone; the result is their average.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._numerics import Array, linalg
from .._numerics.kernels import Kernel
from . import Track, metric
from .data import Sample, sorted_order
from .exact import Exact
from .metric import DISTANCE
from .scaler import Scaler, bent, moments, standard
from .targets import Centered
from .tuning import Loss, choose_alpha, clearly_better

_FOLDS = 3
_FEWEST_ROWS = 40  # below this, no gain could be clear
_CLEAR = 1.0  # standard errors
_ROWS = 1200


class _Judged(NamedTuple):
    scaler: Scaler
    losses: Array  # of each row, out of sample
    alpha: float


@dataclass(frozen=True)
class _Judge:
    """A distance spline on a sample."""

    loss: Loss
    Y: Array
    weights: Array

    def system(self, Z: Array, rows: Array | slice = slice(None)) -> Exact:
        Z = Z[rows]
        return Exact(DISTANCE.matrix(Z, Z), self.Y[rows], self.weights[rows], True, "spline")

    def tuned(self, scaler: Scaler, start: float | None = None) -> _Judged:
        """Judge a scaler on every row, at its best ``alpha``."""
        system = self.system(scaler(self.loss.sample.X))
        solution = choose_alpha(system, self.loss, start=start).solution
        if solution is None:
            return _Judged(scaler, np.full(len(self.Y), 1e100), 1.0)
        return _Judged(scaler, self.loss.rows(solution.held_out)[0], solution.alpha)

    def unseen(self, Z: Array, alpha: float, train: Array, test: Array) -> Array:
        """Return the leave-one-out values of the `test` rows."""
        solution = self.system(Z, np.r_[train, test]).solve(alpha, len(test))
        return np.full(self.Y[test].shape, 1e50) if solution is None else solution.held_out

    def best(self, candidates: list[_Judged], errors: float = _CLEAR) -> _Judged:
        holder = candidates[0]
        for challenger in candidates[1:]:
            if clearly_better(challenger.losses, holder.losses, self.weights, errors):
                holder = challenger
        return holder


def _judge(sample: Sample, task: str, rng: np.random.Generator, n_rows: int) -> _Judge:
    # Sorting first makes the choice independent of the order in which the rows came.
    sample = sample[sorted_order(sample.X)[rng.permutation(len(sample))[:n_rows]]]
    mean, spread = moments(sample.Y, sample.row_weights)
    unit = np.where(spread > 0, spread, 1.0) if task == "regression" else np.ones(len(mean))
    sample = replace(sample, Y=(sample.Y - mean) / unit)
    loss = Loss(sample, Centered(np.zeros(len(mean))), np.ones(len(mean)))
    return _Judge(loss, sample.mean(), sample.weights / sample.weights.mean())


def choose(
    scaling: str | None, kernel: Kernel, sample: Sample, task: str, seed: int, track: Track
) -> tuple[Scaler, float]:
    """Return the scaler, and the factor by which it makes leave-one-out errors look too small."""
    if scaling is None:
        return Scaler(), 1.0
    plain = standard(sample.X, sample.weights)
    hopeless = len(sample) < (_FEWEST_ROWS if scaling == "auto" else 2 * _FOLDS)
    if scaling == "standard" or (scaling == "auto" and not kernel.shift_invariant):
        return plain, 1.0
    if hopeless or not np.ptp(sample.Y, axis=0).any() or not np.any(plain.gains):
        return plain, 1.0

    judge = _judge(sample, task, np.random.default_rng(seed), _ROWS)
    X, weights = judge.loss.sample.X, judge.weights
    unlearned = [plain, Scaler(), bent(X, weights) if kernel.shift_invariant else None]
    judged = [judge.tuned(s) for s in track([s for s in unlearned if s], "Comparing scalings")]
    start = min(judged, key=lambda option: np.average(option.losses, weights=weights) * 1.0)
    learned = _learn(judge, start, kernel.isotropic, track)
    best = judge.best(learned if scaling == "learned" else judged + learned)
    if not any(best is option for option in learned):
        return best.scaler, 1.0
    flattered = judge.tuned(best.scaler, best.alpha).losses
    ratio = np.sum(weights * np.sqrt(best.losses)) / (np.sum(weights * np.sqrt(flattered)) or 1.0)
    return best.scaler, 1 + max(ratio - 1, 0) * len(X) / len(sample)


def choose_with_few_labels(
    scaling: str | None,
    kernel: Kernel,
    everything: Sample,
    labeled: Sample,
    task: str,
    seed: int,
    track: Track,
) -> tuple[Scaler, float]:
    """Do as `choose` does, but take the moments from all rows, and let ``"auto"`` learn nothing.

    Features with like ranges, such as pixels, probably share a unit and start out as given.
    """
    if scaling == "learned":
        return choose(scaling, kernel, labeled, task, seed, track)
    options = [standard(everything.X, everything.weights), Scaler()]
    ranges = np.ptp(everything.X, axis=0)
    if scaling != "auto" or not kernel.shift_invariant or not ranges.any():
        return options[scaling is None], 1.0
    if ranges.max() < 3 * np.quantile(ranges[ranges > 0], 0.25, method="lower"):
        options.reverse()
    if len(labeled) < _FEWEST_ROWS:
        return options[0], 1.0
    judge = _judge(labeled, task, np.random.default_rng(seed), _ROWS)
    return judge.best([judge.tuned(option) for option in options], errors=2.0).scaler, 1.0


def _learn(judge: _Judge, start: _Judged, rotate: bool, track: Track) -> list[_Judged]:
    """Learn feature weights on top of `start`, and then a full metric on top of those."""
    X = judge.loss.sample.X
    base = replace(start.scaler, kind="learned")
    if base.center is None:
        base = replace(base, center=X.mean(axis=0), gains=np.ones(X.shape[1]))
    U, folds = base(X), np.arange(len(X)) % _FOLDS
    rotate = (
        rotate and np.count_nonzero(np.ptp(U, axis=0)) > 1 and U.shape[1] <= metric.MOST_FEATURES
    )
    held_out = np.empty((2, *judge.Y.shape))
    squares, full, alphas = [], [], []
    for fold in track(range(_FOLDS), "Learning the metric"):
        train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        Y, weights = judge.Y[train], judge.weights[train]
        scales, alpha = metric.feature_weights(U[train], Y, weights, start.alpha)
        held_out[0, test] = judge.unseen(U * scales, alpha, train, test)
        squares.append(scales**2)
        alphas.append(alpha)
        if rotate:
            A = scales[:, None] * metric.mixing(U[train] * scales, Y, weights, alpha)
            held_out[1, test] = judge.unseen(linalg.matmul(U, A), alpha, train, test)
            full.append(linalg.matmul(A, A.T))
    scales = np.sqrt(np.mean(squares, axis=0))
    scalers = [replace(base, weights=scales if base.weights is None else scales * base.weights)]
    if rotate:
        scalers.append(replace(base, mixing=metric.root(np.mean(full, axis=0))))
    return [
        _Judged(scaler, judge.loss.rows(values)[0], float(np.mean(alphas)))
        for scaler, values in zip(scalers, held_out, strict=False)
    ]
