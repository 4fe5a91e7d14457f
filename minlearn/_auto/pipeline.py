"""The automatic fit, from top to bottom."""

import copy
from functools import cache, partial

import numpy as np

from .._data import limits
from .._data.data import Data
from .._kernel.pipeline import FitResult, finish
from .._kernel.settings import Settings, TrainingSet
from .._model.terms import Stage
from .._numerics import threads
from . import distances, frequencies, outliers, skew, thresholds
from .additive import fitting as additive
from .additive.model import contradicted
from .constraints import Constraints
from .cross_fitting import Folds
from .local import fitting as local
from .metric import learning
from .metric.training import MetricTrainingSet
from .time import backtest

_SIDE_JOB_ROWS = 50_000  # with more, the additive model has work for all the cores


def needs_additive(constraints: Constraints | None, loss: str) -> bool:
    """Say whether the user has asked for what only an additive model can give."""
    return bool(constraints and constraints.any) or loss == "poisson"


def fit_automatic(
    data: Data,
    settings: Settings,
    rng: np.random.Generator,
    constraints: Constraints | None = None,
    loss: str = "squared_error",
    every_row: bool = False,
) -> FitResult:
    """Fit a learned distance or scaling, with local fits, an additive model and trends.

    An explicit ``alpha`` asks for plain least squares, so the stages that would alter that are
    skipped, unless `constraints` or the `loss` need them.
    """
    constraints = constraints or Constraints(np.zeros(len(settings.kinds), dtype=int))
    tuned = not settings.alphas.values
    guarded = tuned and settings.link.is_regression and settings.is_automatic

    again = partial(
        fit_automatic, settings=settings, rng=copy.deepcopy(rng), constraints=constraints, loss=loss
    )
    if tuned and (repeated := frequencies.as_repeated(data, loss == "poisson", rng)):
        return frequencies.on_first_rows(again(repeated), len(data))

    # 1. Draw the rows on which choices are made. Outliers of y have no say in those.
    far = outliers.unexplained(data) if guarded else None
    local_rows = local.most_rows(data, settings)
    most_rows = limits.rows_in_memory(data.X.shape[1])
    at_least = most_rows if needs_additive(constraints, loss) else local_rows
    rows = TrainingSet.draw(far.muted(data) if far else data, settings, rng, at_least)
    sample = rows.sample
    is_local = bool(local_rows) and len(sample) > local.EXACT_ROWS
    if is_local:
        rows = local.with_few_references(rows)

    # 2. Decide what to learn, and which rows each choice must not see.
    settings = learning.with_scaling(settings, sample)
    is_poisson = loss == "poisson" or (
        loss == "auto" and settings.is_default and skew.is_count_like(sample)
    )
    has_additive = is_poisson or constraints.any or additive.is_useful(settings, data, sample)
    is_learned = settings.scaling == "learned"
    is_bounded = guarded and (settings.kernel is None or settings.kernel.norm is not None)
    folds = Folds.none(sample)
    if is_learned or has_additive or distances.is_cross_fitted(settings, sample):
        folds = Folds.of(sample, rows.seed, every_row)
    link = settings.link

    with threads.one_blas_thread():
        # 3. Find where the target jumps, encode and screen the columns, and choose the link.
        jumps = [thresholds.NO_JUMPS] * len(folds.held)
        if has_additive or settings.kernel is None:
            seen = (sample.where(mask) for mask in folds.seen[: len(jumps)])
            jumps = [thresholds.jump_features(each, settings.kinds, link) for each in seen]
        jumps = folds.pooled(jumps, thresholds.union)
        metric_rows = MetricTrainingSet.of(rows, settings, folds, jumps) if is_learned else None
        used = metric_rows.used if metric_rows else [settings.kinds != ""] * len(folds.held)
        used = folds.pooled(used, partial(np.any, axis=0))
        if metric_rows and is_bounded and not (is_poisson or constraints.any or far):
            link = skew.likeliest_box_cox(metric_rows) or link
        link = additive.link_for(link, is_poisson) if has_additive else link

        # 4. Start on the additive model, which runs beside steps 5 and 6.
        job = partial(additive.fit, sample, link, settings.kinds, constraints, folds, used, jumps)
        is_beside = has_additive and len(sample) <= _SIDE_JOB_ROWS
        additive_model = threads.submit(job) if is_beside else cache(job)

        # 5. Learn the distance. Under rules it gets only what the additive model leaves, if any.
        kernel_rows = rows.with_targets(lambda _, Y: link.response(Y))
        kernel_settings = settings
        on_residuals = constraints.leave_columns(sample)
        if constraints.any:
            similarity = distances.for_neighbors(kernel_rows, settings, metric_rows, link, rng)
        if on_residuals:
            kernel_rows = constraints.residual_rows(rows, link, additive_model())
            kernel_settings = constraints.without_columns(settings)
            if is_learned:
                metric_rows = MetricTrainingSet.of(kernel_rows, kernel_settings, folds, jumps)
        has_distances = on_residuals or not constraints.any
        if has_distances and metric_rows:
            metrics = learning.learn(metric_rows, kernel_settings.link if on_residuals else link)
        elif has_distances:
            metrics = [learning.unlearned(kernel_rows, kernel_settings)]

    # 6. Fit the distances to the references, and correct that locally where those were few.
    corrections = None
    with threads.one_blas_thread(bool(local_rows)):  # its solves are then all small
        if has_distances and is_local:
            fitted, corrections = local.fit(kernel_rows, kernel_settings, folds, metrics, rng)
        elif has_distances:
            fitted = distances.fit(kernel_rows, kernel_settings, folds, metrics, rng)
    if constraints.any:
        fitted = fitted if has_distances else similarity
        fitted = fitted._replace(neighbors=similarity.neighbors, noise=similarity.noise)

    # 7. Weigh the distances against the additive model.
    def joined(stage: Stage) -> Stage:
        if on_residuals:
            return constraints.on_top_of(additive_model(), stage, kernel_rows.sample)
        return additive.blend(stage, additive_model(), link, sample) if has_additive else stage

    stage = joined(fitted.stage) if has_distances else folds.masked(additive_model())
    if is_bounded:
        link = link.fit_bounds(sample.Y)

    # 8. Keep the corrections only if the whole model is clearly the better for them.
    if corrections and corrections.terms[0].weight.any():
        corrected = joined(fitted.stage + corrections)
        stage = corrected if local.earn_their_place(stage, corrected, link, sample) else stage

    # 9. Calibrate the link, and the probabilities or the intervals.
    result = finish(rows, settings, fitted, stage, link)

    # 10. Backtest, to say what happens after the last time.
    if settings.time is not None:
        with threads.one_blas_thread():
            model = backtest.with_trends(
                result.model, sample, settings.time, settings.kinds, constraints.signs == 0,
                constraints.obeying,
            )  # fmt: skip
        result = result._replace(model=model)
    result = far.restored(result, data) if far else result
    if constraints.any:
        constraints.warn_of(contradicted(additive_model()))
    if folds.judged.all() or len(data) > limits.MOST_SEARCH_ROWS:
        return result
    own_copy = data[np.arange(len(data))]
    return result._replace(for_every_row=partial(again, own_copy, every_row=True))
