"""Choosing the scaling, once, for every supervised model.

The candidates, simplest first: standardised; as given; standardised with long tails pulled in; a
learned weight for each feature; a learned full metric. A distance spline judges them by
leave-one-out, and a candidate displaces a simpler one only by a clear gain.

Leave-one-out flatters a metric on the rows that it was learned from. So the learners are judged in
folds, each on rows that it has not seen, and only the winner is then learned from all the rows.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._numerics import Array, linalg
from .._numerics.kernels import Kernel
from . import Track, metric
from .data import Sample, sorted_order
from .exact import Exact
from .metric import DISTANCE, Metric
from .scaler import Scaler, bent, moments, standard
from .targets import Centered
from .tuning import Loss, choose_alpha, clearly_better

_FEWEST_ROWS = 40  # below this, or two for each feature up to 100, no gain could be trusted
_JUDGING_ROWS = 1200
_LEARNING_ROWS = 2500


class _Judged(NamedTuple):
    scaler: Scaler
    losses: Array  # of each row, out of sample
    alpha: float
    doubt: float = 1.0  # the standard errors by which it must win


@dataclass(frozen=True)
class _Spline:
    """A distance spline on some rows, with standardised targets."""

    loss: Loss
    Y: Array
    weights: Array
    regression: bool

    @classmethod
    def on(cls, sample: Sample, task: str, seed: int, n_rows: int) -> "_Spline":
        # Sorting first makes the choice independent of the order in which the rows came.
        shuffle = np.random.default_rng(seed).permutation(len(sample))
        sample = sample[sorted_order(sample.X)[shuffle[:n_rows]]]
        mean, spread = moments(sample.Y, sample.row_weights)
        unit = np.where(spread > 0, spread, 1.0) if task == "regression" else 1.0
        sample = replace(sample, Y=(sample.Y - mean) / unit)
        loss = Loss(sample, Centered(np.zeros(len(mean))), np.ones(len(mean)))
        return cls(
            loss, sample.mean(), sample.weights / sample.weights.mean(), task == "regression"
        )

    @property
    def X(self) -> Array:
        return self.loss.sample.X

    @property
    def prior(self) -> float:
        """Zeros and ones are far from Gaussian, so their likelihood is trusted less."""
        return 1.0 if self.regression else 8.0

    def _system(self, Z: Array, rows: Array | slice) -> Exact:
        Z = Z[rows]
        return Exact(DISTANCE.matrix(Z, Z), self.Y[rows], self.weights[rows], True, "spline")

    def losses(self, held_out: Array, rows: Array | slice = slice(None)) -> Array:
        """Score rows. Real errors are not squared, lest a few large ones hide a steady gain."""
        squares = linalg.squared_norms(np.nan_to_num(held_out, nan=1e50) - self.Y[rows])
        return np.sqrt(squares) if self.regression else squares

    def tuned(self, scaler: Scaler, doubt: float = 1.0) -> _Judged:
        """Judge a scaler on every row, at its best ``alpha``."""
        solution = choose_alpha(self._system(scaler(self.X), slice(None)), self.loss).solution
        if solution is None:
            return _Judged(scaler, self.losses(self.Y * np.nan), 1.0)
        return _Judged(scaler, self.losses(solution.held_out), solution.alpha, doubt)

    def left_out(self, Z: Array, alpha: float, test: Array) -> Array:
        """Return the leave-one-out losses of the rows marked `test`."""
        solution = self._system(Z, np.argsort(test, kind="stable")).solve_once(alpha, test.sum())
        return self.losses(self.Y[test] * np.nan if solution is None else solution.held_out, test)

    def best(self, candidates: list[_Judged]) -> _Judged:
        holder = candidates[0]
        for rival in candidates[1:]:
            if clearly_better(rival.losses, holder.losses, self.weights, rival.doubt):
                holder = rival
        return holder


def choose(
    scaling: str | None, kernel: Kernel, sample: Sample, task: str, seed: int, track: Track
) -> tuple[Scaler, float]:
    """Return the scaler, and the factor by which it makes leave-one-out errors look too small."""
    if scaling is None:
        return Scaler(), 1.0
    plain = standard(sample.X, sample.weights)
    if scaling == "standard" or (scaling == "auto" and not kernel.shift_invariant):
        return plain, 1.0
    n_varying = np.count_nonzero(np.asarray(plain.gains))
    fewest = np.clip(2 * n_varying, _FEWEST_ROWS, 100) if scaling == "auto" else 6
    if len(sample) < fewest or not n_varying or not np.ptp(sample.Y, axis=0).any():
        return plain, 1.0

    judge = _Spline.on(sample, task, seed, _JUDGING_ROWS)
    bends = bent(judge.X, judge.weights) if kernel.shift_invariant else None
    # The units of a raw table are often an accident, so "as given" needs more evidence.
    options = [(plain, 1.0), (Scaler(), 2.0), *([(bends[0], 1.0)] if bends else [])]
    judged = [judge.tuned(*option) for option in track(options, "Comparing scalings")]
    holder, base = judge.best(judged), bends[1] if bends else plain
    if holder.scaler.kind is None:
        base = replace(plain, gains=(np.asarray(plain.gains) > 0) * 1.0)
    weighted, full = _cross_validate(judge, base, holder.alpha, kernel.isotropic, track)
    best = judge.best([holder] * (scaling == "auto") + [weighted] + [full] * kernel.isotropic)
    if best is holder:
        return holder.scaler, 1.0

    learner = _Spline.on(sample, task, seed, _LEARNING_ROWS)
    U, start = base(learner.X), Metric(np.asarray(weighted.scaler.weights), weighted.alpha)
    learned = metric.feature_weights(U, learner.Y, learner.weights, start, learner.prior, 6)
    if best is full:
        mixing = metric.mixing(U, learner.Y, learner.weights, learned)
        scaler = replace(base, kind="learned", mixing=mixing)
    else:
        before = 1.0 if base.weights is None else base.weights
        scaler = replace(base, kind="learned", weights=before * learned.scales)

    flattered = judge.left_out(scaler(judge.X), learned.alpha, np.ones(len(judge.X), dtype=bool))
    ratio = np.sum(judge.weights * best.losses) / (np.sum(judge.weights * flattered) or 1.0)
    excess = np.clip((ratio if judge.regression else np.sqrt(ratio)) - 1, 0, 10)
    return scaler, float(1 + excess * len(learner.X) / len(sample))


def _cross_validate(
    judge: _Spline, base: Scaler, alpha: float, rotate: bool, track: Track
) -> tuple[_Judged, _Judged]:
    """Judge both learners. The results' scalers hold only the folds' typical weights."""
    U = base(judge.X)
    # The likelihood is flat at extreme values of alpha, so start from a moderate one.
    alpha = np.clip(alpha, *np.sqrt(U.var(axis=0).sum()) * np.array([1e-3, 1]))
    n_folds, steps = (3, 10) if len(U) > 600 else (5, 16)  # fewer rows afford, and need, more
    losses, found = np.zeros((2, len(U))), []
    for fold in track(range(n_folds), "Learning the metric"):
        test = np.arange(len(U)) % n_folds == fold
        train = U[~test], judge.Y[~test], judge.weights[~test]
        start = Metric(np.ones(U.shape[1]), alpha)
        found.append(learned := metric.feature_weights(*train, start, judge.prior, steps))
        losses[0, test] = judge.left_out(U * learned.scales, learned.alpha, test)
        if rotate:
            Z = linalg.matmul(U, metric.mixing(*train, learned))
            losses[1, test] = judge.left_out(Z, learned.alpha, test)
    scales, alphas = zip(*found, strict=True)
    typical, alpha = Scaler(weights=np.mean(scales, axis=0)), float(np.mean(alphas))
    doubt = 1 + 2 * min(np.count_nonzero(np.ptp(U, axis=0)) / len(U), 1)  # many weights, few rows
    return _Judged(typical, losses[0], alpha, doubt), _Judged(typical, losses[1], alpha, doubt)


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
    judge = _Spline.on(labeled, task, seed, _JUDGING_ROWS)
    return judge.best([judge.tuned(option, doubt=2.0) for option in options]).scaler, 1.0
