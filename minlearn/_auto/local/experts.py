"""The local fits as a term: an exact solve in each leaf, and the blend of their answers."""

from dataclasses import dataclass

import numpy as np

from ..._data.folds import CVPlan
from ..._data.sample import Sample
from ..._kernel.exact import ExactSolver
from ..._model.basis import Basis
from ..._model.paths import Paths
from ..._model.terms import Term
from ..._numerics import Array, learned_sum, splines, threads
from ..._numerics.forest import Forest, closeness
from ..._numerics.memory import spans
from ..._progress import track
from ..._records import record
from ..metric.distance import LearnedDistance

_LEAVES_A_STEP = 128  # between reports of progress
_UNSOLVED = 1e-300  # the weight of a leaf that has no answer


@record("local", "basis kernel forest coef intercepts nugget")
@dataclass(frozen=True)
class LocalExperts(Term):
    """Exact fits in the leaves of a few random trees. A row's answers are blended by closeness."""

    basis: Basis  # its references are all the rows
    distance: LearnedDistance
    forest: Forest
    coef: Array  # (trees × rows, outputs), in the order of the forest's `members`
    intercepts: Array  # (leaves, outputs)
    nugget: float

    name = "the local fits"
    learns_from_batches = False

    def __post_init__(self) -> None:
        # The compiled loops check no bounds, so the parts of a loaded model must fit together.
        edges = self.forest.edges
        if edges[0] or edges[-1] != len(self.coef) or np.diff(edges).min() <= 0:
            raise ValueError("The leaves' rows do not match their coefficients.")

    @property
    def columns(self) -> Array:
        """The columns of X that it reads."""
        return self.basis.features.source

    @property
    def references(self) -> Basis:
        """The rows from whose distances it is computed."""
        return self.basis

    def __call__(self, X: Array) -> Array:
        """Return the blended answers of the leaves that each row falls in."""
        return self._blend(self.basis.features(X))

    def along(self, paths: Paths) -> Array:
        """Share the trees out among the paths, since an explanation averages over many."""
        roots = self.forest.roots.take(paths.origins, mode="wrap").repeat(len(paths.steps))
        return self._blend(paths.features(self.basis.features), roots[None])

    def _blend(self, Z: Array, roots: Array | None = None) -> Array:
        points = self.basis.points
        leaves = self.forest.leaves(self.distance.coordinates(Z), roots).ravel()
        answers = np.empty((len(leaves), self.coef.shape[1]))
        weights = np.empty((len(leaves), 1))

        def visit(visits: Array) -> None:
            at = leaves[visits]
            visited, starts = np.unique(at, return_index=True)
            K = learned_sum.fill_runs(
                Z.take(visits % len(Z), axis=0),
                np.append(starts, len(at)),
                points.take(self.forest.table(visited), axis=0),
                self.distance.weights,
                self.distance.amplitudes,
            )
            sums, weights[visits, 0] = self.forest.answers(at, K, self.coef, self.nugget)
            answers[visits] = sums + self.intercepts[at]

        order = np.argsort(leaves, kind="stable")
        threads.parallel_map(visit, [order[part] for part in spans(len(order), 512)])
        total = (answers * weights).reshape(-1, len(Z), answers.shape[1]).sum(axis=0)
        return total / weights.reshape(-1, len(Z), 1).sum(axis=0)

    def describe(self, titles: Array) -> dict[str, str]:
        """Count the leaves."""
        return {"Local fits": f"{len(self.intercepts):,} small exact fits correct the global one"}


def _subset(rows: Sample, at: Array) -> Sample:
    """Return these of the unmerged rows, at a cost that does not grow with the others."""
    groups = None if rows.groups is None else rows.groups[at]
    return Sample.unmerged(rows.X.take(at, axis=0), rows.Y[at], rows.row_weights[at], groups)


def _spline(K: Array, leaf: Sample, alpha: float) -> tuple[Array, Array, Array] | None:
    """Return one leaf's coefficients, intercept and out-of-fold answers."""
    if leaf.groups is None:
        spline = splines.solve(K, alpha / leaf.row_weights, leaf.Y)
        return spline and (spline.coef, spline.intercept, leaf.Y - spline.coef / spline.pivots)
    plan = CVPlan(leaf, leaf.inverse, leaf.weights, leaf.groups)
    solution = ExactSolver(K, leaf, spline=True).solve(alpha, plan, last=True)
    return solution and (solution.coef, solution.intercept, solution.oof)


def solve_leaves(
    basis: Basis, rows: Sample, distance: LearnedDistance, alpha: float, forest: Forest
) -> tuple[LocalExperts, Array]:
    """Solve each leaf, on features and residuals. Return them, and the out-of-fold answers."""
    members = forest.members
    coef = np.zeros((len(members), rows.Y.shape[1]))
    intercepts = np.zeros((len(forest.edges) - 1, rows.Y.shape[1]))
    oof = np.zeros_like(coef)
    weights = np.full(len(coef), _UNSOLVED)
    nugget = 0.1 * alpha / float(np.median(rows.weights))  # keeps a coincident row's weight finite

    def solve(k: int) -> None:
        """A leaf that cannot be solved keeps its zeros, which leaves the global fit as it is."""
        leaf = _subset(rows, forest.rows(k))
        groups = leaf.cv_groups
        if groups.min() == groups.max():
            return
        K = distance.matrix(leaf.X, leaf.X, lower=True)
        surrounded = closeness(K, nugget, groups)
        spline = _spline(K, leaf, alpha)
        if spline is not None and np.isfinite(spline[-1]).all():
            span = slice(*forest.edges[k : k + 2])
            coef[span], intercepts[k], oof[span] = spline
            weights[span] = surrounded

    for step in track(spans(len(intercepts), _LEAVES_A_STEP), "Solving the leaves"):
        threads.parallel_map(solve, range(step.start, step.stop))
    sums = np.column_stack([np.bincount(members, weights * answers) for answers in oof.T])
    blended = sums / np.bincount(members, weights)[:, None]
    return LocalExperts(basis, distance, forest, coef, intercepts, nugget), blended
