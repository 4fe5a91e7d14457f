"""Laplacian RLS: the reduced route on the labelled rows, with a penalty from a graph on all rows.

Let F hold every row's features in a basis where the kernel's norm is ‖c‖². The objective

    Σ_labelled w (y − f)² + α ‖f‖² + graph_alpha fᵀLᵖf

is then ridge regression with the penalty α (I + r S), where S = FᵀLᵖF and r = graph_alpha / α.
A smooth kernel has few independent features, which makes this cheaper than the N×N system. Tuning
uses the equivalent kernel F (I + r S)⁻¹Fᵀ among the labelled rows, where leave-one-out is cheap.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._numerics import Array, graph, linalg, sparse
from .._numerics.memory import blocks, dense, require, spans
from . import Track, pipeline, scaling
from .data import Sample, Table, map_rows
from .exact import Exact
from .model import CALIBRATION_ROWS
from .pipeline import Chosen, Fit, Recipe
from .problem import Problem, require_matrices
from .reduced import Columns, Reduced, gather
from .streaming import History
from .tuning import Choice, choose_alpha, clearly_better, typical_gamma

MOST_REFERENCES = 2000  # when their number is automatic
_FULL_SEARCH_ROWS = 5000  # above this, only the first of each grid below is tried
_NEIGHBORS = (10, 5, 50)
_POWERS = (2, 5)
_RATIOS = (1e4, 1e2, 1e6)
_TUNING_LABELS = 500
_HELD_ENTRIES = 2**25  # of F; a larger F is computed a few columns at a time
_CLEAR = 0.5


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
    penalty: Array | None  # I + r S


class _Features:
    """F for one width of the kernel."""

    def __init__(self, problem: Problem, X: Array) -> None:
        self.problem, self.X, basis = problem, X, problem.basis
        columns = Columns.spanning(basis, problem.Z)
        Omega = columns.penalty(basis, problem.Z)
        self.first = int(basis.intercept)  # the intercept is free of both penalties
        self.unit = float(Omega.diagonal()[self.first :].max(initial=0.0)) or 1.0
        Omega[0, 0] += self.first
        self.columns = replace(columns, preconditioner=linalg.shifted_cholesky(Omega))
        self.width = len(Omega) - self.first
        self._whole = self.of(X) if len(X) * self.width <= _HELD_ENTRIES else None

    def of(self, X: Array) -> Array:
        """Return the rows of F for these rows of X."""
        return np.ascontiguousarray(self.columns.block(self.problem.basis, X)[:, self.first :])

    def roughness(self, L: Any, power: int) -> Array:
        """Return S = FᵀLᵖF, in its lower triangle at least."""

        def smooth(V: Array, times: int) -> Array:
            for _ in range(times):
                V = sparse.add_product(L, V, np.zeros(V.shape))
            return V

        S = np.zeros((self.width, self.width))
        if self._whole is not None and self.width:
            V = smooth(self._whole, power // 2)
            return linalg.matmul(V.T, smooth(V, 1)) if power % 2 else linalg.add_gram(S, V.T)
        # Whiten the small matrices rather than the blocks of Φ, which are computed many times.
        basis, factor = self.problem.basis, self.columns.preconditioner
        assert factor is not None
        plain, runs = Columns(self.columns.kept), blocks(len(self.X), len(factor), at_least=512)
        W = linalg.whiten(factor, np.eye(len(factor)))[:, self.first :]  # F = ΦW
        parts = spans(self.width, max(16, _HELD_ENTRIES // len(self.X)))
        for part in self.problem.track(parts, "Smoothing over the graph"):
            V = np.zeros((len(self.X), part.stop - part.start))
            for rows in runs:
                linalg.matmul(plain.block(basis, self.X[rows]), W[:, part], add_to=V[rows])
            V, sums = smooth(V, power), np.zeros((len(factor), V.shape[1]))
            for rows in runs:
                linalg.matmul(plain.block(basis, self.X[rows]).T, V[rows], add_to=sums)
            S[:, part] = linalg.matmul(W.T, sums)
        return S


def _graphs(Z: Array, gram: bool, settings: GraphRecipe) -> Iterator[_Graph]:
    """Yield the graphs to try, the most usual first."""
    n_tried = None if len(Z) <= _FULL_SEARCH_ROWS and settings.graph_alpha != 0 else 1
    powers = _POWERS[:n_tried] if settings.power is None else (settings.power,)
    if settings.adjacency is not None:
        yield from (_Graph(settings.adjacency, None, power) for power in powers)
        return
    counts = [min(count, max(1, len(Z) // 4)) for count in _NEIGHBORS[:n_tried]]
    counts = [
        min(k, len(Z) - 1) for k in ([settings.n_neighbors] if settings.n_neighbors else counts)
    ]
    require(10 * len(Z) * max(counts), "The neighbour graph", "Lower n_neighbors.")
    neighbors, lengths = graph.nearest_neighbors(Z, max(counts), gram)
    for count in dict.fromkeys(counts):
        W = graph.adjacency(neighbors[:, :count], lengths[:, :count], settings.heat)
        yield from (_Graph(W, count, power) for power in powers)


def _candidates(
    features: _Features, graphs: list[_Graph], alpha: Any, settings: GraphRecipe, judged: bool
) -> Iterator[_Candidate]:
    """Yield each graph at each strength, with its best ``alpha`` if it is to be `judged`."""
    problem, strength = features.problem, settings.graph_alpha
    labels = problem.loss.sample.last(_TUNING_LABELS)
    loss, T, F = replace(problem.loss, sample=labels), labels.mean(problem.loss.coder.encode), None
    alphas: Sequence[float] | None = [alpha] if isinstance(alpha, float) else alpha
    for option in problem.track(graphs, "Trying graphs"):
        L = graph.laplacian(option.adjacency, settings.normalize)
        S = features.roughness(L, option.power)
        if strength is None:
            unit = features.unit * (float(L.diagonal().mean()) or 1.0) ** option.power
            trials = [(ratio / unit, alphas) for ratio in _RATIOS]
        else:  # r then moves with alpha
            grid = features.unit * labels.weights.mean() * 10.0 ** -np.roll(np.arange(-1, 8), -4)
            trials = [(strength / value, [float(value)]) for value in alphas or grid]
        for ratio, allowed in trials:
            penalty = linalg.add_to_diagonal(ratio * S, 1.0)
            choice = Choice(np.inf, None)
            if judged:
                F = features.of(labels.X) if F is None else F
                U = linalg.whiten(linalg.shifted_cholesky(penalty), F.copy())
                system = Exact(
                    linalg.matmul(U, U.T), T, labels.weights, features.first > 0, "kernel"
                )
                choice = choose_alpha(system, loss, allowed)
            yield _Candidate(choice, option, ratio, penalty)


def _references(
    table: Table,
    everything: Sample,
    labeled: Sample,
    recipe: Recipe,
    scaler: Any,
    wanted: int,
    rng: Any,
) -> Chosen:
    if wanted == len(everything) and not isinstance(recipe.references, np.ndarray):
        everything = everything[np.argsort(everything.first)]  # in the user's order
        recipe = replace(recipe, references="random")
    elif isinstance(recipe.references, str) and recipe.references == "auto":
        everything = labeled.last(wanted // 2) + everything  # the labelled rows matter most
    return pipeline.pick(table, everything, recipe, scaler, wanted, rng)


def fit(
    table: Table, recipe: Recipe, settings: GraphRecipe, rng: np.random.Generator, track: Track
) -> Fit:
    """Fit to a table in which the unlabelled rows have zero weight."""
    seed, alpha = int(rng.integers(2**32)), recipe.alpha
    unweighted = replace(table, weights=None)
    everything, wanted = pipeline.draw(unweighted, recipe, rng, MOST_REFERENCES)
    require_matrices(wanted, 8)
    require(
        3 * len(table) * table.X.shape[1], "The graph's copy of X", "Use fewer rows or features."
    )
    labeled, known = Sample.draw(table, rng, at_least=2000), np.flatnonzero(table.weights)
    scaler, optimism = scaling.choose_with_few_labels(
        recipe.scaling, recipe.kernel, everything, labeled, recipe.task, seed, track
    )
    chosen = _references(table, everything, labeled, recipe, scaler, wanted, rng)
    problem = pipeline.pose(table[known], labeled, recipe, scaler, chosen, track)
    X = dense(table.X)
    graphs = list(_graphs(scaler(X), recipe.kernel.precomputed, settings))
    if recipe.find_gamma:  # few labels say little about the width that suits the graph
        gamma = typical_gamma(recipe.kernel, scaler(everything.X), everything.weights)
        problem = pipeline.with_gamma(problem, gamma)

    features, best = _choose(problem, X, graphs, recipe, settings)
    problem = features.problem
    if not isinstance(alpha, float):
        if best.choice.solution is None:
            raise ValueError("No alpha that was tried gives a solvable system. Raise alpha.")
        alpha = best.choice.solution.alpha
    penalty = np.zeros((features.width + features.first,) * 2)
    inner = np.eye(features.width) if best.penalty is None else linalg.mirror(best.penalty)
    penalty[features.first :, features.first :] = inner
    basis, coder = problem.basis, problem.loss.coder
    sums = gather(basis, features.columns, coder, problem.table, track)
    held = problem.held(searching=not isinstance(recipe.alpha, float))
    solved = problem.solve_reduced(
        Reduced(basis, features.columns, coder, sums, penalty, held), alpha
    )

    result = pipeline.conclude(replace(problem, table=table), solved, recipe, chosen, optimism)
    extras = {
        "graph_alpha_": best.ratio * alpha
        if settings.graph_alpha is None
        else settings.graph_alpha,
        "n_neighbors_": best.graph.n_neighbors,
        "graph_power_": best.graph.power,
        "unreached_": graph.unreached(best.graph.adjacency, known),
    }
    history = result.history and History(everything.last(CALIBRATION_ROWS), len(table), optimism)
    transduction = map_rows(result.model.predict, X)
    return result._replace(history=history, transduction=transduction, extras=extras)


def _choose(
    problem: Problem, X: Array, graphs: list[_Graph], recipe: Recipe, settings: GraphRecipe
) -> tuple[_Features, _Candidate]:
    """Pick the graph and its strength, or no graph if the labels alone do as well."""
    labels, alpha = problem.loss.sample.last(_TUNING_LABELS), recipe.alpha
    # Leaving out a class's only label cannot tell one setting from another.
    blind = len(labels) < 4 or (
        problem.loss.classes and np.count_nonzero(labels.mean(), axis=0).max() < 2
    )
    automatic = settings.graph_alpha is None
    if settings.graph_alpha != 0:
        features = _Features(problem, X)
        judged = automatic or len(graphs) > 1 or not isinstance(alpha, float)
        options = _candidates(features, graphs, alpha, settings, judged)
        best = min(itertools.islice(options, 1 if blind else None), key=lambda c: c.choice.loss)
        if blind or not automatic:
            return features, best

    alone = problem.on(labels)
    if recipe.find_gamma:
        gamma, choice = pipeline.find_gamma(alone, alpha)
        problem = pipeline.with_gamma(problem, gamma)
    else:
        alphas = [alpha] if isinstance(alpha, float) else alpha
        choice = choose_alpha(alone.search_system(), alone.loss, alphas)
    if automatic and np.isfinite(best.choice.loss):
        assert best.choice.solution is not None
        with_graph, weights = alone.loss.rows(best.choice.solution.held_out)
        without = alone.loss.rows(choice.solution.held_out)[0] if choice.solution else None
        if not np.isfinite(choice.loss) or clearly_better(with_graph, without, weights, _CLEAR):
            return features, best
    return _Features(problem, X[:0]), _Candidate(choice, graphs[0], 0.0, None)
