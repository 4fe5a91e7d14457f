"""The kernel expansion, which is the term of every model here."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._caching import Cached, cached
from .._model.basis import Basis
from .._model.paths import Paths
from .._model.terms import Batch, Term
from .._numerics import Array
from .._records import record
from .._warnings import warn
from .design import Design
from .nystroem import NystroemSolver, gather
from .targets import CenteredTargets

_ROUTES = {
    "exact": "exact: each of the {:,} distinct rows is a reference",
    "nystroem": "Nyström: all the rows are fitted on {:,} references",
    "graph": "graph: a penalty along the graph's edges, on {:,} references",
    "compact": "compact: {:,} references, each the centre of five rows or more",
}


@record("kernel", "basis coef intercept center route alpha design sums")
@dataclass(frozen=True)
class KernelExpansion(Term, Cached):
    """f(x) = Σⱼ cⱼ k(x, referenceⱼ) + b. For the MLM, δ = dB, which is Eq. 4."""

    basis: Basis
    coef: Array  # (references, outputs)
    intercept: Array
    center: Array  # was taken off the targets, and adds to the intercept
    route: str
    alpha: float
    design: Design
    sums: Array | None  # the normal equations; None while the model keeps all its rows instead

    @property
    def columns(self) -> Array:
        """The columns of X that it reads."""
        return self.basis.features.source

    @property
    def references(self) -> Basis:
        """The rows from whose distances it is computed."""
        return self.basis

    @cached
    def _sum(self) -> Callable[[Array], Array]:
        # The compiled loops check no bounds, so the parts of a loaded model must fit together.
        shape = len(self.basis.points), len(self.intercept)
        if self.coef.shape != shape:
            raise ValueError(f"There are {self.coef.shape} coefficients where {shape} are needed.")
        return self.basis.kernel.expansion(self.basis.points, self.coef)

    def __call__(self, X: Array) -> Array:
        """Return the (n, outputs) values."""
        values = self._sum(self.basis.features(X))
        values += self.intercept
        values += self.center
        return values

    def along(self, paths: Paths) -> Array:
        """Return the values at each step of some paths."""
        basis = self.basis
        if id(self) not in paths.prepared:
            walker = basis.kernel.walker(basis.features, basis.points, self.coef, paths.starts)
            paths.prepared[id(self)] = walker
        return paths.prepared[id(self)](paths) + self.intercept + self.center

    def describe(self, titles: Array) -> dict[str, str]:
        """Name the route, and say whether the distance was learned."""
        lines = {"Route": _ROUTES[self.route].format(len(self.coef))}
        if self.basis.features.scaling == "learned":
            mixed = "" if self.basis.features.mixing is None else " and for combinations of them"
            lines["Distance"] = f"learned, with weights for the columns{mixed}"
        return lines

    def update(self, batch: Batch) -> tuple["KernelExpansion", Array]:
        """Add a batch to the normal equations, and solve them again."""
        basis = self.basis
        targets = CenteredTargets(self.center)

        def solver(design: Design, sums: Array) -> NystroemSolver:
            penalty = design.penalty_matrix(basis, basis.points) if self.alpha else None
            return NystroemSolver(basis, design, targets, sums, penalty)

        design = self.design
        sums = self.sums
        if sums is None:
            past = batch.past.data()
            design = design.spanning(basis, basis.points)
            first = solver(design, gather(basis, design, targets, past))
            first = first.accurate(self.alpha, past)[0]
            design = first.design
            sums = first.sums
        offset = batch.offset
        data = batch.data.with_targets(lambda X, Y: Y - offset(X)) if offset else batch.data
        sums = sums + gather(basis, design, targets, data)
        solution = solver(design, sums).solve(self.alpha, batch.held)
        if solution.rounding > 1e-4 and design.preconditioner is None:
            warn(
                "The running sums have lost precision, so this model may differ from one fit to "
                "all the rows. Start again from a larger first batch, or raise alpha."
            )
        fitted = np.ascontiguousarray(solution.coef), solution.intercept, self.center
        term = KernelExpansion(basis, *fitted, "nystroem", self.alpha, design, sums)
        return term, targets.decode(solution.oof)
