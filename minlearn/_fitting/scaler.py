"""The map from the user's features to the space in which distances are measured."""

from dataclasses import dataclass, replace

import numpy as np

from .._numerics import Array, linalg


@dataclass(frozen=True)
class Scaler:
    """Standardise, append bent copies of some features, weight every column, and mix them.

    Each step may be absent; with no `center`, features pass as given.
    """

    kind: str | None = None  # the value of ``scaling_``
    center: Array | None = None
    gains: Array | None = None
    bent: Array | None = None  # the features s that also appear as asinh((s − origin) × steepness)
    origins: Array | None = None
    steepness: Array | None = None
    weights: Array | None = None
    mixing: Array | None = None

    def unmixed(self, X: Array) -> Array:
        """Apply the steps in which each column comes from one feature."""
        if self.center is None:
            return X
        U = (X - self.center) * self.gains
        if self.bent is not None:
            U = np.hstack([U, np.arcsinh((U[:, self.bent] - self.origins) * self.steepness)])
        return U if self.weights is None else U * self.weights

    def by_feature(self, values: Array) -> Array:
        """Add up the (n, columns) values of `unmixed` columns that come from the same feature."""
        if self.bent is None:
            return values
        totals, copies = np.hsplit(values.copy(), [values.shape[1] - len(self.bent)])
        totals[:, self.bent] += copies
        return totals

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


def bent(X: Array, weights: Array) -> tuple[Scaler, Scaler] | None:
    """Standardise after pulling in long tails; None if no feature has them.

    asinh is straight near its origin and logarithmic far from it. Each feature takes the origin
    and steepness that make it most likely as a normal sample, when that is clearly better than
    none. The first scaler puts the bent copy in the feature's place; the second keeps both.
    """
    plain = standard(X, weights)
    S = plain(X)
    low, high = S.min(axis=0), S.max(axis=0)
    # Two values stay two values, however they are bent.
    graded = np.flatnonzero(np.any((low < S) & (high > S), axis=0))
    S, shares = S[:, graded], weights / weights.sum()
    best, found = np.full(len(graded), 0.1), np.zeros((3, len(graded)))
    for origin in (np.median(S, axis=0), low[graded], high[graded]) if len(graded) else ():
        for steepness in (1.0, 3.0, 10.0):
            U = (S - origin) * steepness
            spread = moments(np.arcsinh(U), weights)[1].clip(1e-100)
            stretch = np.log(steepness) - np.einsum("i,ij->j", shares, np.log1p(U**2)) / 2
            likelihood = stretch - np.log(spread)
            better = likelihood > best + 1e-6
            best[better] = likelihood[better]
            found[:, better] = np.array([origin, np.full(len(best), steepness), spread])[:, better]
    if not (chosen := found[1] > 0).any():
        return None
    origins, steepnesses, spreads = found[:, chosen]
    scaler = Scaler("learned", plain.center, plain.gains, graded[chosen], origins, steepnesses)

    def blend(share: float) -> Scaler:
        straight = np.ones(X.shape[1])
        straight[scaler.bent] = np.sqrt(1 - share)
        return replace(scaler, weights=np.r_[straight, np.sqrt(share) / spreads])

    return blend(1.0), blend(0.5)
