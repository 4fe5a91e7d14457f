"""The automatic fit, from top to bottom."""

from functools import cache, partial

import numpy as np

from .._data import limits
from .._data.data import Data
from .._kernel.pipeline import FitResult, finish, set_up, solve
from .._kernel.settings import Settings, TrainingSet
from .._numerics import threads
from . import additive, local, outliers, skew, thresholds, trend
from .constraints import Constraints
from .metric import learning


def fit_automatic(
    data: Data,
    settings: Settings,
    rng: np.random.Generator,
    constraints: Constraints | None = None,
    loss: str = "squared_error",
) -> FitResult:
    """Fit a learned distance or scaling, with local fits, an additive model and trends.

    An explicit ``alpha`` asks for plain least squares, so the stages that would alter that are
    skipped, unless `constraints` or the `loss` need them.
    """
    constraints = constraints or Constraints(np.zeros(len(settings.kinds), dtype=int))
    tuned = not settings.alphas.values
    guarded = tuned and settings.link.is_regression and settings.scaling in ("auto", "learned")

    # 1. Draw the rows on which choices are made, without any outliers of y.
    local_rows = local.most_rows(data, settings)
    rows = TrainingSet.draw(data, settings, rng, local_rows)
    cleaned = outliers.without_outliers(data, rows.sample) if guarded else None
    if cleaned:
        rows = TrainingSet.draw(cleaned, settings, rng, local_rows)
    sample = rows.sample
    is_local = bool(local_rows) and len(sample) > local.EXACT_ROWS
    if is_local:
        rows = local.with_few_references(rows)

    # 2. Decide what to learn, and find where the target jumps.
    settings = learning.with_scaling(settings, sample)
    is_default = tuned and settings.kernel is None and not settings.outputs
    is_poisson = loss == "poisson" or (loss == "auto" and is_default and skew.is_count_like(sample))
    has_additive = is_poisson or constraints.any or additive.is_useful(settings, data, sample)
    jumps = thresholds.NO_JUMPS
    if has_additive or settings.kernel is None:
        jumps = thresholds.jump_features(sample, settings.kinds, settings.link)

    # 3. Encode and screen the columns, and choose the link.
    metric_rows = learning.MetricTrainingSet.of(rows, settings, jumps)
    used = metric_rows.used if metric_rows else None
    is_bounded = guarded and (settings.kernel is None or settings.kernel.norm is not None)
    link = settings.link
    if metric_rows and is_bounded and not (is_poisson or constraints.any):
        link = skew.likeliest_box_cox(metric_rows) or link
    link = additive.link_for(link, is_poisson) if has_additive else link

    with threads.one_blas_thread(is_local):
        # 4. Start on the additive model. On some thousands of rows it runs beside steps 5 to 7.
        job = partial(additive.fit, sample, link, settings.kinds, used, jumps, constraints)
        beside = has_additive and is_local and len(sample) <= limits.SAMPLE_ROWS
        additive_model = cache(threads.submit(job, beside))

        # 5. Learn the distance. Under monotone rules it gets only what the additive model leaves.
        kernel_rows = rows.with_targets(lambda _, Y: link.response(Y))
        on_residuals = constraints.leave_columns(sample)
        kernel_settings = settings
        if on_residuals:
            kernel_rows = constraints.residual_rows(rows, link, additive_model())
            kernel_settings = constraints.without_columns(settings)
            metric_rows = learning.MetricTrainingSet.of(kernel_rows, kernel_settings, jumps)
        if metric_rows:
            metric = metric_rows.learn(kernel_settings.link if on_residuals else link)
        else:
            metric = learning.unlearned(kernel_rows, kernel_settings)

        # 6. Fit the distances to the references, as the papers do.
        problem, chosen = set_up(kernel_rows, kernel_settings, metric.features, metric.kernel, rng)
        alphas = settings.alphas.around(metric.alpha)
        if is_local:
            problem, alphas = local.global_stage(problem, alphas, kernel_settings.link)
        fitted = solve(kernel_rows, kernel_settings, problem, alphas, chosen)

        # 7. Correct that by local fits, where the references were few.
        if is_local:
            fitted = local.correct(fitted, metric, kernel_settings.link, rows.seed)

    # 8. Weigh the distances against the additive model.
    stage = fitted.stage
    if on_residuals:
        stage = constraints.on_top_of(additive_model(), stage, kernel_rows.sample)
    elif constraints.any:
        stage = stage * 0.0 + additive_model()
    elif has_additive:
        stage = additive.blend(stage, additive_model(), link, sample)

    # 9. Say what happens beyond the data: bounds on the target, and a trend for each date.
    if is_bounded:
        link = link.fit_bounds(sample.Y)
        stage += trend.fit(sample, link, settings.kinds, used, constraints.signs)

    # 10. Calibrate the link, and the probabilities or the intervals.
    return finish(rows, settings, fitted, stage, link, metric.n_weights)
