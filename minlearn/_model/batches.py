"""Adding a batch of rows to a fitted model. Each term decides what it learns from them."""

from dataclasses import replace
from functools import partial

import numpy as np

from .._data import duplicates, limits
from .._data.data import Data
from .._data.folds import CVPlan
from .._data.sample import Sample
from .._numerics import Array
from .calibration import recalibrate
from .links import Link
from .model import Model
from .terms import Batch, WeightedTerm
from .training import TrainingRows

_FEWEST_ROWS = 200
_MOST_ROWS = 20_000  # kept for calibration, duplicates included


def extend(model: Model, data: Data) -> Model:
    """Return about the model that all the rows so far would give, with the same choices."""
    training = model.training
    rng = np.random.default_rng(training.n_rows)
    sample = Sample.draw(data, rng, at_least=limits.CALIBRATION_ROWS)
    link = model.link.widen_bounds(sample.Y)
    # The terms go flat beyond the first batch, so they must see later targets as if from its edge.
    to_the_edge = partial(_at_the_edge, replace(model, link=link))
    sample = sample.with_targets(to_the_edge)
    mixed = _mix(training, sample, len(data), rng)
    plan = CVPlan.of(mixed)
    is_complete = training.needs_all or len(training.sample.rows) == training.n_rows
    past = training.sample if is_complete else training.background
    batch = Batch(data.with_targets(to_the_edge), sample, past, training.n_rows, plan)

    terms = []
    oof = np.zeros((len(plan), model.n_scores))
    for each in model.terms:
        own = batch.with_targets(partial(_response, link, each.outputs))
        if any(not o.learns and o.first == each.first and o.weight.any() for o in model.terms):
            own = own._replace(offset=partial(_offset, model, each))
        term, values = (each.term, None) if each.fixed else each.term.update(own)
        oof[:, each.outputs] += np.nan if values is None else each.weight * values
        terms.append(replace(each, term=term))

    ranges = training.ranges.including(sample.X)
    # A model that was loaded without its rows must first gather enough of them again.
    is_enough = len(mixed.rows) >= min(training.n_rows, _FEWEST_ROWS)
    training = replace(
        training, sample=mixed, n_rows=training.n_rows + len(data), ranges=ranges, needs_all=False
    )
    training = replace(
        training, background=training.disguised(mixed if is_enough else past + mixed)
    )
    model = replace(model, terms=tuple(terms), link=link, training=training)
    # A term that has learned its rows by heart cannot leave one out again.
    if training.recalibrate and is_enough and np.isfinite(oof).all(axis=1).any():
        return recalibrate(model, mixed, plan.by_row(oof, mixed))
    return model


def _at_the_edge(model: Model, X: Array, Y: Array) -> Array:
    moved = model.to_the_edge(X, Y)
    return np.where(moved == Y, Y, model.link.clip(moved))


def _offset(model: Model, each: WeightedTerm, X: Array) -> Array:
    """With this offset a term fits only what the whole model misses, and nothing twice over."""
    return model.scores(X)[:, each.outputs] - each.term(X)


def _response(link: Link, outputs: slice, X: Array, Y: Array) -> Array:
    """Return what the terms behind these scores are fitted to."""
    return np.hstack([link.response(Y), link.loss_response(Y)])[:, outputs]


def _mix(training: TrainingRows, batch: Sample, n_rows: int, rng: np.random.Generator) -> Sample:
    """Return rows that represent the past and a batch of `n_rows` in proportion to their sizes."""
    total = training.n_rows + n_rows
    size = limits.CALIBRATION_ROWS
    n_new = rng.binomial(size, n_rows / total) if total > size else n_rows
    n_new = max(n_new, size - len(training.sample.rows))
    joined = (training.sample.last(size - min(n_new, len(batch))) + batch.last(n_new)).data()
    if len(joined) > _MOST_ROWS:
        joined = joined[np.sort(rng.choice(len(joined), _MOST_ROWS, replace=False))]
    return duplicates.mark(Sample.draw(joined, rng, at_least=_MOST_ROWS), n_classes=0)
