"""Choosing the scaling, once, for every supervised model.

The candidates, simplest first: standardised; as given; standardised with long tails pulled in; a
learned weight for each feature; a learned full metric. A distance spline judges them by
leave-one-out, and a candidate displaces a simpler one only by a clear gain.

Leave-one-out flatters a metric on the rows that it was learned from. So the learners are judged in
folds, each on rows that it has not seen, and only the winner is then learned from all the rows.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._core import Track
from .._core.features import ASINH, UNCHANGED, Features, moments, reciprocal
from .._core.holdout import Holdout, capped
from .._core.sample import Sample, sorted_order
from .._core.targets import Centered
from .._numerics import Array, linalg
from .._numerics.distances import SQUARES
from .._solvers.exact import Exact
from .._solvers.problem import Loss
from .._solvers.tuning import Alphas, choose_alpha, clearly_better
from . import metric
from .metric import Metric
from .settings import Settings

_FEWEST_ROWS = 40  # below this, or two for each feature up to 100, no gain could be trusted
_JUDGING_ROWS = 1200
_LEARNING_ROWS = 2500


class _Judged(NamedTuple):
    scaler: Features
    losses: Array  # of each row, out of sample
    alpha: float
    margin: float = 1.0  # the standard errors by which it must win


@dataclass(frozen=True)
class _Spline:
    """A distance spline on some rows, with standardised targets."""

    sample: Sample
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
        sample = replace(sample, groups=None, replicates=False)
        return cls(
            sample,
            sample.mean(),
            capped(sample.weights) / capped(sample.weights).mean(),
            task == "regression",
        )

    @property
    def X(self) -> Array:
        return self.sample.X

    @property
    def prior(self) -> float:
        """Zeros and ones are far from Gaussian, so their likelihood is trusted less."""
        return 1.0 if self.regression else 8.0

    def _system(self, Z: Array, rows: Array | slice) -> Exact:
        Z = Z[rows]
        return metric.spline(Z, self.Y[rows], self.weights[rows])[0]

    def losses(self, held_out: Array, rows: Array | slice = slice(None)) -> Array:
        """Score rows. Real errors are not squared, lest a few large ones hide a steady gain."""
        squares = linalg.squared_norms(np.nan_to_num(held_out, nan=1e50) - self.Y[rows])
        return np.sqrt(squares) if self.regression else squares

    def tuned(self, scaler: Features, margin: float = 1.0) -> _Judged:
        """Judge a scaler on every row, at its best ``alpha``."""
        solution = choose_alpha(
            self._system(scaler(self.X), slice(None)),
            Holdout.of(self.sample),
            Loss(Centered(np.zeros(1)), np.ones(1)),
            Alphas(),
        ).solution
        if solution is None:
            return _Judged(scaler, self.losses(self.Y * np.nan), 1.0)
        return _Judged(scaler, self.losses(solution.held_out), solution.alpha, margin)

    def left_out(self, Z: Array, alpha: float, test: Array) -> Array:
        """Return the leave-one-out losses of the rows marked `test`."""
        solution = self._system(Z, np.argsort(test, kind="stable")).solve_once(
            alpha, Holdout.of(self.sample[np.argsort(test, kind="stable")], test.sum())
        )
        return self.losses(self.Y[test] * np.nan if solution is None else solution.held_out, test)

    def best(self, candidates: list[_Judged]) -> _Judged:
        holder = candidates[0]
        for rival in candidates[1:]:
            if clearly_better(rival.losses, holder.losses, self.weights, rival.margin):
                holder = rival
        return holder


def _supervised(
    scaling: str | None, kernel: Any, sample: Sample, task: str, seed: int, track: Track
) -> tuple[Features, float]:
    """Return the scaler, and the factor by which it makes leave-one-out errors look too small."""
    if scaling is None:
        return Features.of(np.arange(sample.X.shape[1])), 1.0
    plain = standard(sample.X, sample.weights)
    if scaling == "standard" or (scaling == "auto" and not (kernel.norm is not None)):
        return plain, 1.0
    n_varying = np.count_nonzero(np.asarray(plain.gain))
    fewest = np.clip(2 * n_varying, _FEWEST_ROWS, 100) if scaling == "auto" else 6
    if len(sample) < fewest or not n_varying or not np.ptp(sample.Y, axis=0).any():
        return plain, 1.0

    judge = _Spline.on(sample, task, seed, _JUDGING_ROWS)
    bends = _warped(judge.X, judge.weights) if (kernel.norm is not None) else None
    # The units of a raw table are often an accident, so "as given" needs more evidence.
    options = [
        (plain, 1.0),
        (Features.of(np.arange(sample.X.shape[1])), 2.0),
        *([(bends[0], 1.0)] if bends else []),
    ]
    judged = [judge.tuned(*option) for option in track(options, "Comparing scalings")]
    holder, base = judge.best(judged), bends[1] if bends else plain
    if holder.scaler.scaling is None:
        base = replace(plain, gain=(np.asarray(plain.gain) > 0) * 1.0)
    weighted, full = _cross_validate(judge, base, holder.alpha, (kernel.norm == SQUARES), track)
    best = judge.best(
        [holder] * (scaling == "auto") + [weighted] + [full] * (kernel.norm == SQUARES)
    )
    if best is holder:
        return holder.scaler, 1.0

    learner = _Spline.on(sample, task, seed, _LEARNING_ROWS)
    U, start = base(learner.X), Metric(np.asarray(weighted.scaler.weight), weighted.alpha)
    learned = metric.feature_weights(U, learner.Y, learner.weights, start, learner.prior, 6)
    if best is full:
        mixing = metric.mixing(U, learner.Y, learner.weights, learned)
        scaler = replace(base, scaling="learned", mixing=mixing)
    else:
        scaler = replace(base, scaling="learned", weight=base.weight * learned.scales)

    flattered = judge.left_out(scaler(judge.X), learned.alpha, np.ones(len(judge.X), dtype=bool))
    ratio = np.sum(judge.weights * best.losses) / (np.sum(judge.weights * flattered) or 1.0)
    excess = np.clip((ratio if judge.regression else np.sqrt(ratio)) - 1, 0, 10)
    return scaler, float(1 + excess * len(learner.X) / len(sample))


def _cross_validate(
    judge: _Spline, base: Features, alpha: float, rotate: bool, track: Track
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
    typical, alpha = (
        Features.of(np.arange(U.shape[1]), weight=np.mean(scales, axis=0)),
        float(np.mean(alphas)),
    )
    margin = 1 + 2 * min(np.count_nonzero(np.ptp(U, axis=0)) / len(U), 1)  # many weights, few rows
    return _Judged(typical, losses[0], alpha, margin), _Judged(typical, losses[1], alpha, margin)


def _with_few_labels(
    scaling: str | None,
    kernel: Any,
    everything: Sample,
    labeled: Sample,
    task: str,
    seed: int,
    track: Track,
) -> tuple[Features, float]:
    """Do as `choose` does, but take the moments from all rows, and let ``"auto"`` learn nothing.

    Features with like ranges, such as pixels, probably share a unit and start out as given.
    """
    if scaling == "learned":
        return _supervised(scaling, kernel, labeled, task, seed, track)
    options = [
        standard(everything.X, everything.weights),
        Features.of(np.arange(labeled.X.shape[1])),
    ]
    ranges = np.ptp(everything.X, axis=0)
    if scaling != "auto" or not (kernel.norm is not None) or not ranges.any():
        return options[scaling is None], 1.0
    if ranges.max() < 3 * np.quantile(ranges[ranges > 0], 0.25, method="lower"):
        options.reverse()
    if len(labeled) < _FEWEST_ROWS:
        return options[0], 1.0
    judge = _Spline.on(labeled, task, seed, _JUDGING_ROWS)
    return judge.best([judge.tuned(option, margin=2.0) for option in options]).scaler, 1.0


def choose(
    settings: Settings, pool: Sample, sample: Sample, seed: int, track: Track
) -> tuple[Features, float]:
    """Return the features, and the factor by which they make held-out errors look too small."""
    if settings.kernel.precomputed:
        return UNCHANGED, 1.0
    asked = settings.scaling, settings.kernel
    if settings.use_unlabeled:
        return _with_few_labels(*asked, pool, sample, settings.task, seed, track)
    return _supervised(*asked, sample, settings.task, seed, track)


def standard(X: Array, weights: Array) -> Features:
    """Give each feature mean 0 and variance 1, and ignore the constant ones."""
    mean, deviation = moments(X, weights)
    features = Features.of(np.arange(len(mean)), center=mean, gain=reciprocal(deviation))
    return replace(features, scaling="standard")


def _warped(X: Array, weights: Array) -> tuple[Features, Features] | None:
    """Standardise after pulling in long tails; None if no feature has them.

    asinh is straight near its origin and logarithmic far from it. Each feature takes the origin
    and steepness that make it most likely as a normal sample, when that is clearly better than
    none. The first scaler puts the warped copy in the feature's place; the second keeps both.
    """
    plain = standard(X, weights)
    S = plain(X)
    low, high = S.min(axis=0), S.max(axis=0)
    # Two values stay two values, however they are warped.
    graded = np.flatnonzero(np.any((low < S) & (high > S), axis=0))
    S, shares = S[:, graded], weights / weights.sum()
    best, found = np.full(len(graded), 0.1), np.zeros((3, len(graded)))
    for origin in (np.median(S, axis=0), low[graded], high[graded]) if len(graded) else ():
        for steepness in (1.0, 3.0, 10.0):
            U = (S - origin) * steepness
            spread = moments(np.arcsinh(U), weights)[1].clip(1e-100)
            stretch = np.log(steepness) - np.einsum("i,ij->j", shares, np.log1p(U**2)) / 2
            likelihood = stretch - np.log(spread)
            better = likelihood > best + 1e-6
            best[better] = likelihood[better]
            found[:, better] = np.array([origin, np.full(len(best), steepness), spread])[:, better]
    if not (chosen := found[1] > 0).any():
        return None
    origins, steepnesses, spreads = found[:, chosen]
    both = plain[graded[chosen]]
    both = plain + replace(
        both,
        kind=np.full(len(origins), ASINH),
        gain=both.gain * steepnesses,
        parameter=origins * steepnesses,
    )

    def blend(share: float) -> Features:
        straight = np.ones(X.shape[1])
        straight[graded[chosen]] = np.sqrt(1 - share)
        return replace(both, weight=np.r_[straight, np.sqrt(share) / spreads], scaling="learned")

    return blend(1.0), blend(0.5)
