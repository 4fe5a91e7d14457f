"""A fitted model: prediction = inverse link(intercept + Σ terms)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._numerics import Array, threads
from .._numerics.memory import blocks, dense
from .basis import Basis
from .families import Family, Gaussian, Scores
from .intervals import Errors
from .kernels import Learned
from .terms import Expansion, Term


@dataclass(frozen=True)
class Model:
    """All that prediction needs, as plain arrays."""

    family: Family
    expansion: Expansion  # the first term: the intercept, and the distances to the references
    corrections: tuple[Term, ...] = ()  # each fitted to what the terms before it got wrong
    linked: tuple[Term, ...] = ()  # terms on the link's scale, fitted under the family's loss
    errors: Errors | None = None  # a regressor's, unless no row could be held out
    calibrated_on: Array | None = None  # the least and greatest targets that `calibrate` was given

    @property
    def basis(self) -> Basis:
        """The features, the kernel and the references."""
        return self.expansion.basis

    def scores(self, X: Array) -> Scores:
        """Add up the terms."""
        with threads.one_blas_thread(len(X) > 256 and isinstance(self.basis.kernel, Learned)):
            Z = self.basis.features(X)
            plain = sum((term(X, Z) for term in self.corrections), self.expansion(X, Z))
            linked = [term(X, Z) for term in self.linked] or [plain[:, :0]]
        if not (scores := Scores(plain, sum(linked[1:], linked[0]))).known.all():
            raise ValueError(
                "A prediction overflowed, because a row of X is astronomically far from the "
                "training rows. Check the units of X."
            )
        return scores

    def scores_in_blocks(self, X: Any) -> Scores:
        """Do as `scores` does, for any number of rows."""
        parts = [self.scores(dense(X[rows])) for rows in blocks(X.shape[0], max(X.shape[1], 512))]
        return Scores(*map(np.vstack, zip(*parts, strict=True)))

    def predict(self, X: Array) -> Array:
        """Predict the (n, S) targets, or an estimate of each class's one-hot code."""
        return self.family.estimate(self.scores(X))

    def quantiles(self, X: Array, levels: Array, doubt: Array) -> Array:
        """Return a regressor's (n, S, Q) quantiles; `doubt` is a further variance for each row."""
        assert self.errors and isinstance(self.family, Gaussian)
        values = self.errors.spread.quantiles(X, self.predict(X), levels, doubt)
        ends = self.calibrated_on
        bounds = self.family if ends is None else self.family.admitting(ends)
        return np.swapaxes(bounds.within(values.swapaxes(1, 2)), 1, 2)
