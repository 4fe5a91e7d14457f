"""Deciding whether the graph helps: Laplacian RLS against plain RLS on the same labels."""

import copy
from dataclasses import replace

import numpy as np

from .._core import limits
from .._core.data import Data
from .._core.holdout import capped
from .._numerics import Array, linalg
from .._numerics.memory import dense
from .._solvers.graph import GraphSolver, can_validate
from .._solvers.tuning import clearly_better
from .fit import Fit, fit
from .plan import Settings


def fit_with_graph(
    graph: GraphSolver, data: Data, settings: Settings, rng: np.random.Generator
) -> Fit:
    """Fit to data in which the unlabelled rows have zero weight."""
    if graph.graph_alpha == 0:
        (plain,) = fit(data, settings, rng)
        Z = plain.model.basis.features(dense(data.X))
        usual = next(graph.graphs(Z, plain.model.basis.kernel.precomputed))
        return plain._replace(details=usual.details(0.0, np.flatnonzero(data.weights)))

    rule = settings.references
    if rule.size == "auto":
        rule = replace(rule, amount=limits.MOST_GRAPH_REFERENCES)
    with_graph = replace(settings, references=rule, solve=graph, use_unlabeled=True)
    # Both fits get the same random numbers, so the second is the very model that RLS would give.
    (smooth,) = fit(data, with_graph, copy.deepcopy(rng))
    labels = smooth.holdout.cases
    if graph.graph_alpha is not None or not can_validate(labels, data.n_classes > 0):
        return smooth
    (plain,) = fit(data, settings, rng)
    if _keeps_graph(plain, smooth, data):
        return smooth
    return plain._replace(details=smooth.details | {"graph_alpha_": 0.0})


def _errors(result: Fit) -> Array:
    """Return the squared error of each held-out row."""
    cases, optimism = result.holdout.cases, result.history.optimism if result.history else 1.0
    guess = np.nan_to_num(result.held_out.plain[:, : cases.Y.shape[1]], nan=1e50)
    return optimism**2 * linalg.squared_norms(guess[cases.place] - cases.Y)


def _keeps_graph(plain: Fit, smooth: Fit, data: Data) -> bool:
    """Compare on the rows that both held out, summed over the rows that left together."""
    ours, theirs = plain.holdout.cases, smooth.holdout.cases
    _, i, j = np.intersect1d(ours.rows, theirs.rows, return_indices=True)
    labels = ours.place if ours.groups is None else ours.groups
    units = np.unique(labels[i], return_inverse=True)[1]
    weights = np.bincount(units, row_weights := capped(ours.row_weights[i]))
    without, with_graph = (
        np.bincount(units, row_weights * errors) / weights
        for errors in (_errors(plain)[i], _errors(smooth)[j])
    )
    if 2 * np.count_nonzero(data.weights) > len(data):  # few unlabelled rows, so little to expect
        return clearly_better(with_graph, without, weights, errors=2.0)
    return not clearly_better(without, with_graph, weights, errors=0.5)
