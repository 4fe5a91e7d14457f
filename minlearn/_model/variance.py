"""How far a row lies from the training data: a Gaussian process's variance of a new observation."""

from dataclasses import dataclass

import numpy as np

from .._caching import Cached, cached
from .._data.features import NUMBER, Features
from .._data.folds import capped
from .._data.sample import Sample
from .._numerics import Array, linalg, threads
from .._numerics.memory import spans
from .._records import record
from .basis import Basis
from .training import TrainingRows

_LEAST = 1e-13  # of the largest covariance; a smaller variance would be rounding
_ROWS = 256  # in a job for one core


@record("variance", "basis weights noise")
@dataclass(frozen=True)
class GPVariance(Cached):
    """A few hundred training rows, the *support*, stand for all. Their factor is never saved."""

    basis: Basis  # its references are the support
    weights: Array  # (m,) how many rows each stands for
    noise: float  # of one observation, in the kernel's units

    @classmethod
    def of(cls, training: TrainingRows, sample: Sample, n_rows: int) -> "GPVariance":
        """Rest on the last rows of a sample that was drawn from `n_rows`, or on their stand-ins."""
        basis = training.neighbors.basis
        support = training.disguised(sample)
        if basis.kernel.precomputed:  # keep only the values against the support
            features = Features.of(support.rows[support.first])
            basis = Basis(features, basis.kernel, None, features(support.X))
        else:
            basis = basis.on(support.X)
        unit = float(np.median(sample.row_weights if sample.replicates else sample.weights))
        stands_for = len(sample) / len(support) * n_rows / len(sample.rows)
        return cls(basis, capped(support.weights) * (stands_for / unit), training.alpha / unit)

    def embed(self, X: Array) -> Array:
        """Return the features of rows. Where those go flat, these keep growing, slowly."""
        features = self.basis.features
        V = X.take(features.source, axis=1)
        beyond = np.nan_to_num(V - V.clip(features.low, features.high)) * features.gain
        growth = np.arcsinh(beyond) * features.weight * (features.kind == NUMBER)
        return features.mix(features.unmixed(X) + growth)

    def _covariances(self, Z: Array) -> tuple[Array, Array]:
        """Return the covariances of rows with the support, and their own variances.

        Differences from the first support row make a distance definite, and a large constant
        stands for the free intercept.
        """
        kernel = self.basis.kernel
        support = self.basis.points
        points = np.arange(len(support)) if kernel.precomputed else support
        K = kernel.matrix(Z, points)
        first = kernel.matrix(support[:1], points)[0]
        if kernel.precomputed:  # a new row's own value is not given
            own = np.full(len(Z), support.diagonal().max())
        elif kernel.is_distance or kernel.norm is not None:
            own = np.full(len(Z), first[0])
        else:
            own = np.hstack([kernel.matrix(Z[i], Z[i]).diagonal() for i in spans(len(Z), 64)])
        level = first[0] + 1000 * (np.abs(first - first[0]).mean() or 1.0)
        return K - K[:, :1] - first + level, own - 2 * K[:, 0] + level

    @cached
    def factor(self) -> tuple[Array | None, Array]:
        """The Cholesky factor, or None for an indefinite distance; and the support's variances."""
        G, own = self._covariances(self.basis.points)
        linalg.add_to_diagonal(G, self.noise / self.weights + _LEAST * own.mean())
        return G if linalg.cholesky(G) else None, own

    def __call__(
        self, Z: Array, groups: Array | None = None, own_groups: Array | None = None
    ) -> Array:
        """Return each row's variance, without the support rows whose `own_groups` match its own."""
        L, of_support = self.factor
        noise = self.noise + _LEAST * of_support.mean()

        def whitened(rows: slice) -> tuple[Array, Array]:
            K, own = self._covariances(Z[rows])
            return K if L is None else linalg.whiten(L, K), own

        parts = threads.parallel_map(whitened, spans(len(Z), _ROWS), self.basis.kernel.is_costly)
        V, own = map(np.concatenate, zip(*parts, strict=True))
        if L is None:  # the nearest row alone
            return noise + (own[:, None] + of_support - 2 * V).min(axis=1).clip(0)
        left = own - linalg.squared_norms(V)
        if groups is not None and own_groups is not None:
            # With P the inverse and a = Pk, a group g gives back a_gᵀ(P_gg)⁻¹a_g.
            rows = np.isin(groups, own_groups)
            shared = np.isin(own_groups, groups)
            root = linalg.invert(L.copy())[:, shared]
            labels = own_groups[shared]
            P = linalg.matmul(root.T, root) * (labels[:, None] == labels)
            a = linalg.matmul(V[rows], root) * (groups[rows, None] == labels)
            left[rows] += linalg.squared_norms(linalg.whiten(linalg.shifted_cholesky(P), a))
        return noise + left.clip(0)
