"""Deciding whether the graph helps: Laplacian RLS against plain RLS on the same labels."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .._data import limits
from .._data.data import Data
from .._data.folds import capped
from .._data.sample import numbered
from .._numerics import Array, linalg
from .._numerics.memory import dense
from .graph import GraphSolver, can_validate
from .pipeline import FitResult
from .settings import Settings

Pipeline = Callable[[Data, Settings, np.random.Generator], FitResult]


def fit_with_graph(
    fit: Pipeline, graph: GraphSolver, data: Data, settings: Settings, rng: np.random.Generator
) -> tuple[FitResult, dict[str, Any]]:
    """Fit data whose unlabelled rows have zero weight. Return the graph's attributes too."""
    # A row that is held out stays in the graph, which speaks for unlabelled rows but flatters the
    # fit on new ones. So where all rows have labels, nothing could vouch for a graph of our own.
    is_ours = graph.graph_alpha is None and graph.adjacency is None
    if graph.graph_alpha == 0 or (is_ours and np.all(data.weights)):
        plain = fit(data, settings, rng)
        basis = plain.model.basis
        usual = next(graph.graphs(basis.features(dense(data.X)), basis.kernel.precomputed))
        return plain, usual.attributes(0.0, np.flatnonzero(data.weights))

    rule = settings.references
    if rule.size == "auto":
        rule = replace(rule, amount=limits.MOST_GRAPH_REFERENCES)
    # Both fits get the same random numbers, so the second is the very model that RLS would give.
    smooth = fit(data, replace(settings, references=rule, graph=graph), copy.deepcopy(rng))
    attributes = smooth.kernel.attributes
    if graph.graph_alpha is None and can_validate(smooth.sample, data.n_classes > 0):
        plain = fit(data, settings, rng)
        if not _keeps_graph(plain, smooth, data):
            return plain, attributes | {"graph_alpha_": 0.0}
    return smooth, attributes


def _errors(result: FitResult) -> Array:
    """Return the squared out-of-fold error of each row drawn."""
    Y = result.sample.Y
    return linalg.squared_norms(result.oof[:, : Y.shape[1]] - Y)


def _keeps_graph(plain: FitResult, smooth: FitResult, data: Data) -> bool:
    """Compare on the rows that both held out, summed over the rows that left together."""
    sample = plain.sample
    _, i, j = np.intersect1d(sample.rows, smooth.sample.rows, return_indices=True)
    without = _errors(plain)[i]
    gains = without - _errors(smooth)[j]
    known = np.isfinite(gains)
    weights = capped(sample.row_weights[i[known]])
    groups = numbered(sample.cv_groups[i[known]])
    gain = np.sum(weights * gains[known])
    deviations = weights * (gains[known] - gain / (weights.sum() or 1.0))
    error = np.linalg.norm(np.bincount(groups, deviations))
    tie = 1e-6 * np.sum(weights * without[known])
    if 2 * np.count_nonzero(data.weights) > len(data):  # few unlabelled rows, so little to expect
        return bool(gain > 2 * error + tie)
    return bool(gain >= -error / 2 - tie)
