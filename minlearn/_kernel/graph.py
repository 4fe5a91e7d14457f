"""Laplacian RLS: the Nyström route on the labelled rows, with a penalty from a graph on all rows.

F holds every row in the basis where the kernel's norm is ‖c‖². For f = Fc, the roughness fᵀLᵖf is
cᵀSc with S = FᵀLᵖF; a smooth kernel has few independent columns, so S is small. The objective

    Σ_labelled w (y − f)² + α ‖f‖² + graph_alpha fᵀLᵖf

is ridge regression with the penalty α (I + r S), where r = graph_alpha / α. Tuning uses the
equivalent kernel F (I + r S)⁻¹Fᵀ among the labelled rows, where leaving rows out is cheap.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from .._data import limits
from .._data.folds import CVPlan
from .._data.sample import Sample
from .._numerics import Array, linalg, neighbors
from .._numerics.memory import blocks, check_memory, dense, spans
from .._progress import showing_progress, track
from .exact import ExactSolver
from .nystroem import NystroemSolver, gather
from .problem import RidgeProblem, Solution
from .routes import plan_for, solve_nystroem
from .tuning import Alphas, choose_alpha

# What is tried, the most usual first.
_NEIGHBORS = (10, 50, 5)
_POWERS = (1, 2, 5)
_RATIOS = (1e4, 1e2, 1e6)
# Where neighbours are over this fraction as far as any other row, a few of them are mostly chance,
# and a few labels cannot tell that. Only the densest graph is then tried.
_CROWDED = 0.7
_ALPHAS = 10.0 ** np.array([-3, -2, -4, -1, -5, 0, -6, 1, -7])
_LABELS = 500  # that judge each graph; the search solves dozens of times
_HELD_ENTRIES = 2**25  # of F; a larger F is computed a few columns at a time


class Whitened:
    """F, held whole if it is small and otherwise computed as needed."""

    def __init__(self, problem: RidgeProblem, X: Array) -> None:
        self.problem = problem
        self.X = X
        basis = problem.basis
        design = problem.design.spanning(basis, problem.Z)
        Omega = design.penalty_matrix(basis, problem.Z)
        self.first = int(design.intercept)  # the intercept is free of both penalties
        self.unit = float(Omega.diagonal()[self.first :].max(initial=0.0)) or 1.0
        Omega[: self.first, : self.first] = 1.0
        self.design = replace(design, preconditioner=linalg.shifted_cholesky(Omega))
        self.width = len(Omega) - self.first
        self._held = self.of(X) if len(X) * self.width <= _HELD_ENTRIES else None

    def of(self, X: Array) -> Array:
        """Return the rows of F for these rows of X."""
        return np.ascontiguousarray(self.design.block(self.problem.basis, X)[:, self.first :])

    def roughness(self, L: csr_array, power: int) -> Array:
        """Return S = FᵀLᵖF, in its lower triangle at least."""

        def smooth(V: Array, times: int) -> Array:
            for _ in range(times):
                V = L @ V
            return V

        S = np.zeros((self.width, self.width))
        if self._held is not None and self.width:
            V = smooth(self._held, power // 2)
            return linalg.matmul(V.T, smooth(V, 1)) if power % 2 else linalg.add_gram(S, V.T)
        # Whiten the small matrices rather than the blocks of Φ, which are computed many times.
        basis = self.problem.basis
        factor = self.design.preconditioner
        assert factor is not None
        plain = replace(self.design, preconditioner=None)
        runs = blocks(len(self.X), len(factor), at_least=512)
        W = linalg.whiten(factor, np.eye(len(factor)))[:, self.first :]  # F = ΦW
        parts = spans(self.width, max(16, _HELD_ENTRIES // len(self.X)))
        for part in track(parts, "Smoothing over the graph"):
            V = np.zeros((len(self.X), part.stop - part.start))
            for rows in runs:
                linalg.matmul(plain.block(basis, self.X[rows]), W[:, part], add_to=V[rows])
            sums = np.zeros((len(factor), V.shape[1]))
            V = smooth(V, power)
            for rows in runs:
                linalg.matmul(plain.block(basis, self.X[rows]).T, V[rows], add_to=sums)
            S[:, part] = linalg.matmul(W.T, sums)
        return S


class Graph(NamedTuple):
    """Edge weights, and the power of their Laplacian."""

    adjacency: csr_array
    n_neighbors: int | None
    power: int

    def attributes(self, strength: float, labeled: Array) -> dict[str, Any]:
        """Return the fitted attributes."""
        return {
            "graph_alpha_": strength,
            "n_neighbors_": self.n_neighbors,
            "graph_power_": self.power,
            "unreached_": neighbors.unreached(self.adjacency, labeled),
        }


class _Candidate(NamedTuple):
    loss: float  # on the labelled rows
    solution: Solution | None  # at its best alpha
    graph: Graph
    ratio: float
    penalty: Array  # I + r S


def can_validate(labels: Sample, classes: bool) -> bool:
    """Say whether leaving labels out can tell settings apart; a class's only label cannot."""
    return len(labels) >= 4 and not (classes and np.count_nonzero(labels.mean(), axis=0).max() < 2)


@dataclass(frozen=True)
class GraphSolver:
    """The graph's parameters; None means that it is to be chosen."""

    graph_alpha: float | None
    n_neighbors: int | None
    power: int | None
    heat: bool
    normalize: bool
    adjacency: csr_array | None = None  # the user's own graph

    def __call__(self, problem: RidgeProblem, alphas: Alphas) -> Solution:
        """Solve a problem in whose data the unlabelled rows have zero weight."""
        data = problem.data
        basis = problem.basis
        targets = problem.targets
        check_memory(3 * len(data) * data.X.shape[1], "The graph's copy of X", "Use fewer rows.")
        X = dense(data.X)
        known = np.flatnonzero(data.weights)
        graphs = list(self.graphs(basis.features(X), basis.kernel.precomputed))
        whitened = Whitened(problem, X)
        labels = problem.sample.last(_LABELS)
        searching = self.graph_alpha is None or len(graphs) > 1 or alphas.searched
        options = self._candidates(whitened, graphs, alphas, labels if searching else None)
        if not can_validate(labels, classes=data.n_classes > 0):
            options = itertools.islice(options, 1)
        best = min(options, key=lambda candidate: candidate.loss)
        plan = plan_for(problem, searching)
        if alphas.searched:
            if best.solution is None:
                raise ValueError("No alpha that was tried gives a solvable system. Raise alpha.")
            alphas = Alphas.given(best.solution.alpha)

        labeled = replace(problem, data=data[known])
        sums = gather(basis, whitened.design, targets, labeled.data)
        penalty = np.pad(linalg.mirror(best.penalty), (whitened.first, 0))
        solver = NystroemSolver(basis, whitened.design, targets, sums, penalty)
        solved = solve_nystroem(labeled, solver, alphas, plan)
        strength = self.graph_alpha or best.ratio * solved.alpha
        return solved._replace(sums=None, attributes=best.graph.attributes(strength, known))

    def graphs(self, Z: Array, gram: bool) -> Iterator[Graph]:
        """Yield the graphs to try on the rows Z, the most usual first."""
        n_tried = None if len(Z) <= limits.GRAPH_SEARCH_ROWS and self.graph_alpha != 0 else 1
        powers = _POWERS[:n_tried] if self.power is None else (self.power,)
        if self.adjacency is not None:
            yield from (Graph(self.adjacency, None, power) for power in powers)
            return
        counts = [min(count, max(1, len(Z) // 4)) for count in _NEIGHBORS[:n_tried]]
        counts = [self.n_neighbors] if self.n_neighbors else counts
        counts = [min(count, len(Z) - 1) for count in counts]
        check_memory(10 * len(Z) * max(counts), "The neighbour graph", "Lower n_neighbors.")
        near, lengths = neighbors.nearest_neighbors(Z, max(counts), gram)
        measured = n_tried is None and not gram and lengths.size > 0
        if measured and lengths[:, :10].mean() > _CROWDED * neighbors.typical_distance(Z):
            counts = [max(counts)]
        for count in dict.fromkeys(counts):
            W = neighbors.adjacency(near[:, :count], lengths[:, :count], self.heat)
            yield from (Graph(W, count, power) for power in powers)

    def _candidates(
        self, whitened: Whitened, graphs: list[Graph], alphas: Alphas, labels: Sample | None
    ) -> Iterator[_Candidate]:
        """Yield each graph at each strength, with its best ``alpha`` if there are `labels`."""
        problem = whitened.problem
        if labels is not None:
            F = whitened.of(labels.X)
            plan = CVPlan.of(labels)
        for graph in track(graphs, "Trying graphs"):
            L = neighbors.laplacian(graph.adjacency, self.normalize)
            S = whitened.roughness(L, graph.power)
            if self.graph_alpha is None:
                unit = whitened.unit * (float(L.diagonal().mean()) or 1.0) ** graph.power
                trials = [(ratio / unit, alphas) for ratio in _RATIOS]
            else:  # r then moves with alpha
                grid = alphas.values or whitened.unit * _ALPHAS
                trials = [(self.graph_alpha / alpha, Alphas.given(alpha)) for alpha in grid]
            for ratio, allowed in trials:
                penalty = linalg.add_to_diagonal(ratio * S, 1.0)
                if labels is None:
                    yield _Candidate(np.inf, None, graph, ratio, penalty)
                    continue
                U = linalg.whiten(linalg.shifted_cholesky(penalty), F.copy())
                K = linalg.matmul(U, U.T)
                solver = ExactSolver(K, labels, problem.targets.encode, problem.design.intercept)
                guided = replace(allowed, start=solver.unit / 10**1.5)
                with showing_progress(False):
                    search = choose_alpha(solver, plan, problem.score, guided)
                yield _Candidate(search.loss, search.result, graph, ratio, penalty)
