"""How far a row lies from the training data, as the variance of a Gaussian process.

A few hundred training rows stand for all. Their factor is made when first needed, and never saved.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._numerics import Array, linalg
from .._numerics.memory import spans
from . import Cached, limits
from .basis import Basis
from .features import NUMBER, Features
from .holdout import capped
from .kernels import Kernel
from .sample import Sample

_LEAST = 1e-13  # of the largest covariance; less would be rounding


@dataclass(frozen=True)
class Variance(Cached):
    """The variance of a new observation, given the `support` rows."""

    features: Features
    kernel: Kernel
    support: Array  # (m, features)
    weights: Array  # (m,) how many rows each stands for
    noise: float  # of one observation, in the kernel's units

    @classmethod
    def of(cls, basis: Basis, alpha: float, sample: Sample, n_rows: int) -> "Variance":
        """Rest on the last rows of a sample, which was drawn from `n_rows`."""
        rows, features = sample.last(limits.VARIANCE_ROWS), basis.features
        if basis.kernel.precomputed:  # keep only the values against the support
            features = Features.of(rows.rows[rows.first])
        unit = np.median(sample.row_weights if sample.replicates else sample.weights)
        each = len(sample) / len(rows) * n_rows / len(sample.rows)
        weights = capped(rows.weights) * (each / unit)
        return cls(features, basis.kernel, features(rows.X), weights, alpha / float(unit))

    def embed(self, X: Array) -> Array:
        """Return the features of rows. Where those go flat, these keep growing, slowly."""
        f = self.features
        if np.isinf(f.low).all():
            return f(X)
        beyond = X.take(f.source, axis=1)
        beyond = np.nan_to_num(beyond - beyond.clip(f.low, f.high)) * f.gain
        return f.mix(f.unmixed(X) + np.arcsinh(beyond) * f.weight * (f.kind == NUMBER))

    def covariances(self, Z: Array) -> tuple[Array, Array]:
        """Return the covariances of rows with the support, and their own variances.

        Differences from the first support row make a distance definite, and a large constant
        stands for the free intercept.
        """
        points = np.arange(len(self.support)) if self.kernel.precomputed else self.support
        K, first = self.kernel.matrix(Z, points), self.kernel.matrix(self.support[:1], points)[0]
        if self.kernel.precomputed:  # a new row's own value is not given
            own = np.full(len(Z), self.support.diagonal().max())
        elif self.kernel.is_distance or self.kernel.norm is not None:
            own = np.full(len(Z), first[0])
        else:
            own = np.hstack([self.kernel.matrix(Z[i], Z[i]).diagonal() for i in spans(len(Z), 64)])
        level = first[0] + 1000 * (np.abs(first - first[0]).mean() or 1.0)
        return K - K[:, :1] - first + level, own - 2 * K[:, 0] + level

    @cached_property
    def _factor(self) -> tuple[Array | None, float]:
        """The Cholesky factor, or None for an indefinite distance; and the noise that it used."""
        G, own = self.covariances(self.support)
        noise = self.noise + _LEAST * own.mean()
        ridge = self.noise / self.weights + _LEAST * own.mean()
        return G if linalg.cholesky(linalg.add_to_diagonal(G, ridge)) else None, noise

    def __call__(
        self, Z: Array, groups: Array | None = None, own_groups: Array | None = None
    ) -> Array:
        """Return each row's variance, without the support rows whose `own_groups` match its own."""
        (L, noise), (K, own) = self._factor, self.covariances(Z)
        if L is None:  # the nearest row alone
            squares = own[:, None] + self.covariances(self.support)[1] - 2 * K
            return noise + squares.min(axis=1).clip(0)
        V = linalg.whiten(L, K)
        left = own - linalg.squared_norms(V)
        if groups is not None and own_groups is not None:
            # With P the inverse and a = Pk, a group g gives back a_gᵀ(P_gg)⁻¹a_g.
            rows, shared = np.isin(groups, own_groups), np.isin(own_groups, groups)
            root, labels = linalg.invert(L.copy())[:, shared], own_groups[shared]
            P = linalg.matmul(root.T, root) * (labels[:, None] == labels)
            a = linalg.matmul(V[rows], root) * (groups[rows, None] == labels)
            left[rows] += linalg.squared_norms(linalg.whiten(linalg.shifted_cholesky(P), a))
        return noise + left.clip(0)
