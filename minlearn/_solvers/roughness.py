"""How much functions vary along a graph's edges, as a penalty for the reduced route.

F holds every row in the basis where the kernel's norm is ‖c‖². For f = Fc, the
roughness fᵀLᵖf is cᵀSc with S = FᵀLᵖF. A smooth kernel has few independent columns, which makes
S much smaller than the N×N system that it replaces.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from .._core import Track
from .._numerics import Array, linalg, sparse
from .._numerics.memory import blocks, spans
from .problem import Problem
from .reduced import Design

_HELD_ENTRIES = 2**25  # of F; a larger F is computed a few columns at a time


class Whitened:
    """F, held whole if it is small and otherwise computed as needed."""

    def __init__(self, problem: Problem, X: Array) -> None:
        self.problem, self.X, basis = problem, X, problem.basis
        design = Design.spanning(basis, problem.Z)
        Omega = design.penalty(basis, problem.Z)
        self.first = 1 if basis.intercept else 0  # the intercept is free of both penalties
        self.unit = float(Omega.diagonal()[self.first :].max(initial=0.0)) or 1.0
        Omega[: self.first, : self.first] = 1.0
        self.design = replace(design, preconditioner=linalg.shifted_cholesky(Omega))
        self.width = len(Omega) - self.first
        self._whole = self.of(X) if len(X) * self.width <= _HELD_ENTRIES else None

    def of(self, X: Array) -> Array:
        """Return the rows of F for these rows of X."""
        return np.ascontiguousarray(self.design.block(self.problem.basis, X)[:, self.first :])

    def roughness(self, L: Any, power: int, track: Track) -> Array:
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
        basis, factor = self.problem.basis, self.design.preconditioner
        assert factor is not None
        plain, runs = Design(self.design.kept), blocks(len(self.X), len(factor), at_least=512)
        W = linalg.whiten(factor, np.eye(len(factor)))[:, self.first :]  # F = ΦW
        parts = spans(self.width, max(16, _HELD_ENTRIES // len(self.X)))
        for part in track(parts, "Smoothing over the graph"):
            V = np.zeros((len(self.X), part.stop - part.start))
            for rows in runs:
                linalg.matmul(plain.block(basis, self.X[rows]), W[:, part], add_to=V[rows])
            V, sums = smooth(V, power), np.zeros((len(factor), V.shape[1]))
            for rows in runs:
                linalg.matmul(plain.block(basis, self.X[rows]).T, V[rows], add_to=sums)
            S[:, part] = linalg.matmul(W.T, sums)
        return S
