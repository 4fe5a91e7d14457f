"""Fitting the distances to the references, as the papers do, under each fold's metric."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np

from .._data.sample import Sample
from .._kernel import bandwidth
from .._kernel.pipeline import KernelFit, set_up, solve
from .._kernel.problem import RidgeProblem
from .._kernel.references import choose
from .._kernel.settings import Settings, TrainingSet
from .._kernel.tuning import Alphas
from .._model.basis import Basis, Kernel
from .._model.links import Link
from .._model.terms import Stage
from .._model.training import NeighborIndex
from .._numerics import Array, threads
from .cross_fitting import FEW_ROWS, Folds
from .metric import learning
from .metric.learning import FittedMetric
from .metric.training import MetricTrainingSet

_FEWEST_ROWS = 6  # that leave enough for a search, without a fold


def _searches_anew(settings: Settings, sample: Sample) -> bool:
    is_searched = settings.find_gamma and settings.alphas.searched and not settings.graph
    return is_searched and settings.link.is_regression and _FEWEST_ROWS <= len(sample) <= FEW_ROWS


def _searched_without(
    held: Array, problem: RidgeProblem, settings: Settings
) -> tuple[Kernel, Alphas]:
    """Return the kernel and the ``alpha`` that the rows outside a fold would choose."""
    data = problem.sample.where(~held).data()
    seen = Sample.draw(data, np.random.default_rng(0))
    seen = replace(seen, replicates=problem.sample.replicates)
    problem = replace(problem, data=data, sample=seen)
    problem = problem.with_references(seen) if problem.exact else problem
    problem = problem.with_gamma(bandwidth.search(problem, settings.alphas))
    return problem.basis.kernel, Alphas((settings.solve(problem, settings.alphas).alpha,))


def is_cross_fitted(settings: Settings, sample: Sample) -> bool:
    """Say whether the targets make a choice here that a fold must not see."""
    return settings.references.per_class or _searches_anew(settings, sample)


def fit(
    rows: TrainingSet, settings: Settings, folds: Folds, metrics: list[FittedMetric],
    rng: np.random.Generator,
) -> KernelFit:  # fmt: skip
    """Fit under the last metric, with each fold's out-of-fold scores from its own."""
    metric = metrics[-1]
    problem, chosen = set_up(rows, settings, metric.features, metric.kernel, rng)
    alphas = settings.alphas.around(metric.alpha)
    is_settled = metric.is_noisy and len(metrics) > 1 and not alphas.values
    if is_settled:  # so the folds need not wait for this solve, and it need leave out no rows
        alphas = Alphas((metric.alpha or 0.0,))
        problem = replace(problem, most_held_out=1)
    whole = cache(partial(solve, rows, settings, problem, alphas, chosen))
    best = alphas.values if is_settled else whole().alphas
    has_class_centers = settings.references.per_class and not problem.exact
    searches_anew = _searches_anew(settings, rows.sample) and rows.sample.is_full_data

    def again(own: FittedMetric, held: Array) -> KernelFit:
        """Keep the width, and any references that no label chose. ``alpha`` follows the noise."""
        kernel = problem.basis.kernel if settings.kernel else own.kernel
        own_alphas = (metric if settings.alphas.values else own).alphas_like(metric, best)
        sample = problem.sample
        if searches_anew and not held.all():
            kernel, own_alphas = _searched_without(held, problem, settings)
        trial = replace(problem, basis=Basis(own.features, kernel, problem.basis.rows))
        if has_class_centers:
            seen = sample.where(~held)
            own_rng = np.random.default_rng(rows.seed)
            centers = choose(
                settings.references, len(problem.Z), trial.basis, rows.data, seen, own_rng
            )
            trial = trial.with_references(centers)
        is_held = np.bincount(sample.inverse, held) > 0
        last = sample[np.argsort(is_held, kind="stable")]  # those are the cheapest to leave out
        trial = replace(trial, sample=replace(last, is_full_data=sample.is_full_data))
        trial = trial.with_references(last) if problem.exact else trial
        if sample.groups is None:
            trial = replace(trial, most_held_out=is_held.sum())
        return solve(rows, settings, trial, own_alphas, {})

    of_folds = metrics[:-1] or metrics * len(folds.held) * (has_class_centers or searches_anew)
    pairs = zip(of_folds, folds.held, strict=False)
    jobs: list[Callable[[], KernelFit]] = [*(partial(again, *pair) for pair in pairs), whole]
    fits = threads.parallel_map(lambda job: job(), jobs)
    return whole()._replace(stage=folds.masked(folds.merged(each.stage for each in fits)))


def for_neighbors(
    rows: TrainingSet, settings: Settings, training: MetricTrainingSet | None, link: Link,
    rng: np.random.Generator,
) -> KernelFit:  # fmt: skip
    """Set up a distance on all the columns, for the neighbours and intervals of a ruled model.

    It predicts nothing, so it is learned only roughly, and is solved only if its noise is unknown.
    """
    metric = learning.roughly(training, link) if training else learning.unlearned(rows, settings)
    problem, chosen = set_up(rows, settings, metric.features, metric.kernel, rng)
    if not metric.alpha:
        return solve(rows, settings, problem, settings.alphas, chosen)
    sample = rows.sample
    if problem.exact:
        problem = problem.with_references(sample[np.argsort(sample.first)])
    searched = sample if settings.references.automatic else problem.references
    neighbors = NeighborIndex.of(problem.basis, searched)
    alphas = list(settings.alphas.values[:1] or [metric.alpha])
    nothing = Stage((), sample.Y[:, :0])
    return KernelFit(nothing, problem, alphas, neighbors, metric.alpha, chosen)
