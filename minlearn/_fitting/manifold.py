"""Laplacian RLS: the reduced route on the labelled rows, with a penalty from a graph on all rows.

With F and S as in `roughness`, the objective

    Σ_labelled w (y − f)² + α ‖f‖² + graph_alpha fᵀLᵖf

is ridge regression with the penalty α (I + r S), where r = graph_alpha / α. Tuning uses the
equivalent kernel F (I + r S)⁻¹Fᵀ among the labelled rows, where leave-one-out is cheap.
"""

import copy
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._numerics import Array, graph, linalg
from .._numerics.memory import dense, require
from . import Track, pipeline, scaling, untracked
from .basis import require_matrices
from .data import Sample, Table, map_rows
from .exact import Exact
from .model import CALIBRATION_ROWS
from .pipeline import Chosen, Fit, Recipe
from .problem import Solved
from .reduced import Reduced, gather
from .roughness import Features
from .scaler import Scaler
from .streaming import History
from .tuning import Choice, Loss, choose_alpha, clearly_better, typical_gamma

MOST_REFERENCES = 2000  # when their number is automatic
_FULL_SEARCH_ROWS = 5000  # above this, only the first neighbour count and power are tried
_NEIGHBORS = (10, 50, 5)
_POWERS = (1, 2, 5)
_RATIOS = (1e4, 1e2, 1e6)
_TUNING_LABELS = 500


@dataclass(frozen=True)
class GraphRecipe:
    """The graph's parameters; None means that it is to be chosen."""

    graph_alpha: float | None
    n_neighbors: int | None
    power: int | None
    heat: bool
    normalize: bool
    adjacency: Any = None  # the user's own graph


class _Graph(NamedTuple):
    adjacency: Any
    n_neighbors: int | None
    power: int


class _Candidate(NamedTuple):
    choice: Choice  # of alpha, on the labelled rows
    graph: _Graph
    ratio: float
    penalty: Array  # I + r S


def fit(
    table: Table, recipe: Recipe, settings: GraphRecipe, rng: np.random.Generator, track: Track
) -> Fit:
    """Fit to a table in which the unlabelled rows have zero weight."""
    # The fit without a graph gets the numbers that plain RLS would, so it is that very model.
    rng, alone_rng = copy.deepcopy(rng), rng
    seed, known = int(rng.integers(2**32)), np.flatnonzero(table.weights)
    everything, wanted = pipeline.draw(replace(table, weights=None), recipe, rng, MOST_REFERENCES)
    require_matrices(wanted, 8)
    require(3 * len(table) * table.X.shape[1], "The graph's copy of X", "Use fewer rows.")
    labeled = Sample.draw(table, rng, at_least=2000)
    scaler, optimism = scaling.choose_with_few_labels(
        recipe.scaling, recipe.kernel, everything, labeled, recipe.task, seed, track
    )
    X = dense(table.X)
    graphs = list(_graphs(scaler(X), recipe.kernel.precomputed, settings))
    option, strength, result = graphs[0], 0.0, None

    if settings.graph_alpha != 0:
        chosen = _references(table, everything, labeled, recipe, scaler, wanted, rng)
        problem = pipeline.pose(table[known], labeled, recipe, scaler, chosen, track)
        if recipe.find_gamma:
            problem = pipeline.with_gamma(problem, _gamma(recipe, scaler(everything.X)))
        features = Features(problem, X)
        best, loss = _choose(features, graphs, recipe, settings)
        if loss is None or not _labels_do_better(table, recipe, loss, best.choice, alone_rng):
            problem, solved = replace(problem, table=table), _solve(features, best, recipe)
            result = pipeline.conclude(problem, solved, recipe, chosen, optimism)
            option, strength = best.graph, settings.graph_alpha or best.ratio * result.model.alpha
    result = result or pipeline.fit(table, recipe, alone_rng, track)

    extras = {
        "graph_alpha_": strength,
        "n_neighbors_": option.n_neighbors,
        "graph_power_": option.power,
        "unreached_": graph.unreached(option.adjacency, known),
    }
    history = result.history and History(everything.last(CALIBRATION_ROWS), len(table), optimism)
    transduction = map_rows(result.model.predict, X)
    return result._replace(history=history, transduction=transduction, extras=extras)


def _graphs(Z: Array, gram: bool, settings: GraphRecipe) -> Iterator[_Graph]:
    """Yield the graphs to try, the most usual first."""
    n_tried = None if len(Z) <= _FULL_SEARCH_ROWS and settings.graph_alpha != 0 else 1
    powers = _POWERS[:n_tried] if settings.power is None else (settings.power,)
    if settings.adjacency is not None:
        yield from (_Graph(settings.adjacency, None, power) for power in powers)
        return
    counts = [min(count, max(1, len(Z) // 4)) for count in _NEIGHBORS[:n_tried]]
    counts = [settings.n_neighbors] if settings.n_neighbors else counts
    counts = [min(count, len(Z) - 1) for count in counts]
    require(10 * len(Z) * max(counts), "The neighbour graph", "Lower n_neighbors.")
    neighbors, lengths = graph.nearest_neighbors(Z, max(counts), gram)
    for count in dict.fromkeys(counts):
        W = graph.adjacency(neighbors[:, :count], lengths[:, :count], settings.heat)
        yield from (_Graph(W, count, power) for power in powers)


def _references(
    table: Table,
    everything: Sample,
    labeled: Sample,
    recipe: Recipe,
    scaler: Scaler,
    wanted: int,
    rng: np.random.Generator,
) -> Chosen:
    if isinstance(recipe.references, str) and wanted == len(everything):
        everything = everything[np.argsort(everything.first)]  # in the user's order
        recipe = replace(recipe, references="random")
    elif isinstance(recipe.references, str) and recipe.references == "auto":
        everything = labeled.last(wanted // 2) + everything  # the labelled rows matter most
    return pipeline.pick(table, replace(everything, whole=False), recipe, scaler, wanted, rng)


def _gamma(recipe: Recipe, Z: Array) -> float:
    """Choose a width without labels, which are too few to tell.

    The kernel must bend within the reach of the graph, and still span the gaps between rows. So
    its length is the geometric mean of the distance between random rows, and between neighbours.
    """
    Z = Z[:_FULL_SEARCH_ROWS]
    typical = typical_gamma(recipe.kernel, Z, np.ones(len(Z)))
    near = graph.nearest_neighbors(Z, min(10, len(Z) - 1))[1]
    if not recipe.kernel.shift_invariant or not near.any():
        return typical
    narrowing = np.sqrt(2 * (Z - Z[0]).var(axis=0).sum()) / near.mean()
    return typical * max(narrowing, 1) ** (1 if recipe.kernel.name == "rbf" else 0.5)


def _choose(
    features: Features, graphs: list[_Graph], recipe: Recipe, settings: GraphRecipe
) -> tuple[_Candidate, Loss | None]:
    """Return the best graph and strength, and the loss by which to ask if a graph helps at all."""
    loss = features.problem.loss
    loss = replace(loss, sample=loss.sample.last(_TUNING_LABELS))
    automatic = settings.graph_alpha is None
    # Leaving out a class's only label cannot tell one setting from another.
    most_labels = np.count_nonzero(loss.sample.mean(), axis=0).max()
    blind = len(loss.sample) < 4 or (loss.classes and most_labels < 2)
    judged = automatic or len(graphs) > 1 or not isinstance(recipe.alpha, float)
    options = _candidates(features, graphs, recipe, settings, loss if judged else None)
    best = min(itertools.islice(options, 1 if blind else None), key=lambda c: c.choice.loss)
    return best, loss if automatic and not blind else None


def _candidates(
    features: Features,
    graphs: list[_Graph],
    recipe: Recipe,
    settings: GraphRecipe,
    loss: Loss | None,
) -> Iterator[_Candidate]:
    """Yield each graph at each strength, with its best ``alpha`` if there is a loss to judge by."""
    alphas, strength = recipe.alphas, settings.graph_alpha
    F = np.empty(0) if loss is None else features.of(loss.sample.X)
    for option in features.problem.track(graphs, "Trying graphs"):
        L = graph.laplacian(option.adjacency, settings.normalize)
        S = features.roughness(L, option.power)
        if strength is None:
            unit = features.unit * (float(L.diagonal().mean()) or 1.0) ** option.power
            trials = [(ratio / unit, alphas) for ratio in _RATIOS]
        else:  # r then moves with alpha
            grid = features.unit * 10.0 ** np.array([-3, -2, -4, -1, -5, 0, -6, 1, -7])
            trials = [(strength / value, [float(value)]) for value in alphas or grid]
        for ratio, allowed in trials:
            penalty, choice = linalg.add_to_diagonal(ratio * S, 1.0), Choice(np.inf, None)
            if loss is not None:
                U = linalg.whiten(linalg.shifted_cholesky(penalty), F.copy())
                T, weights = loss.sample.mean(loss.coder.encode), loss.sample.weights
                system = Exact(linalg.matmul(U, U.T), T, weights, recipe.intercept, "kernel")
                choice = choose_alpha(system, loss, allowed)
            yield _Candidate(choice, option, ratio, penalty)


def _labels_do_better(
    table: Table, recipe: Recipe, loss: Loss, choice: Choice, rng: np.random.Generator
) -> bool:
    """Compare with plain RLS on the labels that `loss` scores; the graph wins a close call."""
    if choice.solution is None or not np.isfinite(choice.loss):
        return True
    labels = loss.sample
    if recipe.kernel.precomputed:  # its columns must match its rows
        table = Table(dense(table.X[labels.rows][:, labels.rows]), labels.Y, labels.row_weights)
    else:
        table = labels.table()
    plain = replace(recipe, alpha=recipe.alphas, n_references="auto", references="auto")
    alone = pipeline.fit(table, plain, copy.deepcopy(rng), untracked)
    if alone.loo is None:
        return False
    without, weights = loss.rows(loss.coder.encode(alone.loo[labels.first]))
    without *= alone.history.optimism**2 if alone.history else 1.0
    return clearly_better(without, loss.rows(choice.solution.held_out)[0], weights, errors=0.5)


def _solve(features: Features, best: _Candidate, recipe: Recipe) -> Solved:
    problem, alpha, first = features.problem, recipe.alpha, features.first
    if not isinstance(alpha, float):
        if best.choice.solution is None:
            raise ValueError("No alpha that was tried gives a solvable system. Raise alpha.")
        alpha = best.choice.solution.alpha
    penalty = np.pad(linalg.mirror(best.penalty), (first, 0))
    basis, columns, coder = problem.basis, features.columns, problem.loss.coder
    sums = gather(basis, columns, coder, problem.table, problem.track)
    held = problem.held(searching=not isinstance(recipe.alpha, float))
    return problem.solve_reduced(Reduced(basis, columns, coder, sums, penalty, held), alpha)
