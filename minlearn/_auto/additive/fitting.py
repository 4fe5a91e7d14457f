"""Fitting the additive model, under the link's own loss.

Its penalties, pairs and target encodings are chosen on the rows that a fold has seen, and its
values are then fitted to all the rows of the sample. More than two classes are fitted one against
the rest.
"""

from dataclasses import replace

import numpy as np

from ..._data import limits
from ..._data.data import Data
from ..._data.features import Features
from ..._data.sample import Sample
from ..._kernel.settings import Settings
from ..._model.calibration import OutOfFold
from ..._model.links import Link, Log
from ..._model.stacking import ADDITIVE_WEIGHT, stack_each
from ..._model.terms import Stage
from ..._numerics import Array
from ..constraints import Constraints
from ..cross_fitting import Folds
from . import target_encoding
from .problem import AdditiveProblem

_MOST_CLASSES = 20  # each costs a fit


def is_useful(settings: Settings, data: Data, sample: Sample) -> bool:
    """Say whether to fit one unasked: beside a learned distance, and for any two classes.

    Least squares cannot tell a risk of 1% from one of 0.01%, whatever its kernel.
    """
    if settings.alphas.values or settings.graph:
        return False
    n_classes = 0 if settings.link.is_regression else sample.Y.shape[1]
    has_categories = np.isin(settings.kinds, ("category", "code")).any()
    if n_classes > (_MOST_CLASSES if has_categories else limits.FEW_CLASSES):
        return False
    return settings.is_default or (data.n_classes == 2 and settings.scaling == "learned")


def link_for(link: Link, is_poisson: bool) -> Link:
    """Return the link of a whole model that has an additive part, given that of its distances."""
    return Log(base=link) if is_poisson else link.with_bias()


def fit(
    sample: Sample, link: Link, kinds: Array, rules: Constraints, folds: Folds,
    used: list[Array], jumps: list[Features],
) -> Stage:  # fmt: skip
    """Fit the tables and the target encodings, on the scores that suit the link's loss."""
    few_classes = link.is_regression or sample.Y.shape[1] <= limits.FEW_CLASSES
    pairs = rules.interactions == "pairwise" or (few_classes and not rules.interactions)
    problem = AdditiveProblem.of(sample, link, kinds, used[-1], jumps[-1], rules)
    plan = problem.plan
    folds = folds.of_units(sample, plan.units)
    choices = zip(folds.seen, used, jumps, strict=True)
    stage = folds.merged(Stage.of(*problem.fit(*each, pairs)) for each in choices)
    oof = stage.oof
    stage = replace(stage, oof=oof * problem.unit + problem.center)
    if pairs or rules.interactions:
        response, curvature = link.loss.working_response(problem.Y, oof)
        free = problem.free_columns
        weights = problem.weights * curvature
        residuals = response - oof
        stage += target_encoding.fit(plan, residuals, weights, folds, free, pairs, problem.unit)
    stage = replace(stage, oof=plan.by_row(stage.oof, sample))
    return stage.moved(0 if link.loss.is_quadratic else link.response(sample.Y[:1]).shape[1])


def blend(distances: Stage, additive: Stage, link: Link, sample: Sample) -> Stage:
    """Weigh the two, if they share their scores; otherwise that is the link's to do."""
    if not link.loss.is_quadratic:
        return distances + additive
    index, Y, row_weights = OutOfFold.of(sample, distances.oof)
    change = additive.oof[index] - distances.oof[index]
    residuals = link.response(Y) - distances.oof[index]
    weights = stack_each(link.loss, residuals, row_weights, 0 * change, change, ADDITIVE_WEIGHT)
    return distances * (1 - weights) + additive * weights
