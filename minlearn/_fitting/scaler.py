"""The map from the user's features to the space in which distances are measured."""

from dataclasses import dataclass, replace

import numpy as np

from .._numerics import Array, linalg


@dataclass(frozen=True)
class Scaler:
    """x ↦ (weights · bend(gains · (x − center))) @ mixing, where bend is asinh or nothing.

    With no `center`, features pass as given.
    """

    kind: str | None = None  # the value of ``scaling_``
    center: Array | None = None
    gains: Array | None = None
    bent: Array | None = None  # the numbers of the columns that pass through asinh
    weights: Array | None = None
    mixing: Array | None = None

    def unmixed(self, X: Array) -> Array:
        """Apply the steps that treat each feature alone."""
        if self.center is None:
            return X
        U = (X - self.center) * self.gains
        if self.bent is not None:
            U[:, self.bent] = np.arcsinh(U[:, self.bent])
        return U if self.weights is None else U * self.weights

    def __call__(self, X: Array) -> Array:
        """Scale (n, features) rows; the result may be X itself."""
        U = self.unmixed(X)
        return U if self.mixing is None else linalg.matmul(U, self.mixing)


def moments(X: Array, weights: Array) -> tuple[Array, Array]:
    """Return each column's weighted mean and deviation. A constant column gets exactly zero."""
    offsets = X - X[0]
    size = np.maximum(offsets.max(axis=0), -offsets.min(axis=0))
    offsets /= np.where(size > 0, size, 1.0)  # so that tiny units do not underflow when squared
    mean = np.einsum("i,ij->j", weights, offsets) / weights.sum()
    offsets -= mean
    deviation = np.sqrt(np.einsum("i,ij,ij->j", weights, offsets, offsets) / weights.sum())
    varies = size > 4 * linalg.EPS * np.abs(X[0])  # by more than rounding
    return X[0] + mean * size, deviation * size * varies


def _reciprocal(values: Array) -> Array:
    return np.divide(1.0, values, out=np.zeros_like(values), where=values > 0)


def standard(X: Array, weights: Array) -> Scaler:
    """Give each feature mean 0 and variance 1, and ignore the constant ones."""
    mean, deviation = moments(X, weights)
    return Scaler("standard", mean, _reciprocal(deviation))


def bent(X: Array, weights: Array) -> Scaler | None:
    """Standardise after pulling in long tails; None if no feature has them.

    asinh is straight near its centre and logarithmic far from it. Each feature takes the centre
    and knee that make it most likely as a normal sample, when that is clearly better than none.
    """
    mean, deviation = moments(X, weights)
    S = (X - mean) * _reciprocal(deviation)
    low, high = S.min(axis=0), S.max(axis=0)
    graded = ((low < S) & (high > S)).any(axis=0)  # two values stay two values, however bent
    shares = weights / weights.sum()
    best, center, gain = np.full(len(mean), 0.1), np.zeros(len(mean)), np.zeros(len(mean))
    for origin in (np.median(S, axis=0), low, high):
        for steepness in (1.0, 3.0, 10.0):
            U = (S - origin) * steepness
            spread = np.where(graded, moments(np.arcsinh(U), weights)[1], 1.0)
            likelihood = (
                np.log(steepness / spread) - np.einsum("i,ij->j", shares, np.log1p(U**2)) / 2
            )
            better = graded & (likelihood > best + 1e-6)
            best[better], center[better], gain[better] = (
                likelihood[better],
                origin[better],
                steepness,
            )
    if not gain.any():
        return None
    gains = np.where(gain > 0, gain, 1.0) * _reciprocal(deviation)
    scaler = Scaler("learned", mean + center * deviation, gains, np.flatnonzero(gain))
    return replace(scaler, weights=_reciprocal(moments(scaler(X), weights)[1]))
