"""Slopes of a fitted function, for learning a metric and for feature importances."""

import numpy as np

from . import Array, linalg
from .kernels import Kernel, zero_tolerance


def gradients(kernel: Kernel, X: Array, Z: Array, coef: Array) -> Array:
    """Return the (targets, n, features) gradients of ``kernel.apply(X, Z, coef)`` at each row."""
    if kernel.name in ("linear", "poly"):
        power = kernel.degree if kernel.name == "poly" else 1
        slope = (kernel.gamma * linalg.matmul(X, Z.T) + kernel.coef0) ** (power - 1)
        slope *= kernel.gamma * power if kernel.name == "poly" else 1
        return np.array([linalg.matmul(slope, Z * column[:, None]) for column in coef.T])
    if kernel.name in ("laplacian", "manhattan"):
        slope = (
            -kernel.gamma * kernel.matrix(X, Z) if kernel.name == "laplacian" else np.array(-1.0)
        )
        steps = (x[:, None] - z for x, z in zip(X.T, Z.T, strict=True))
        signs = (np.sign(step) * (np.abs(step) > zero_tolerance(step)) for step in steps)
        return np.transpose([linalg.matmul(slope * sign, coef) for sign in signs])
    if not kernel.isotropic:  # central differences
        sizes = 1e-4 * np.where(np.ptp(Z, axis=0) > 0, Z.std(axis=0), 1.0)
        steps = (size * (np.arange(len(sizes)) == f) for f, size in enumerate(sizes))
        rises = [kernel.apply(X + h, Z, coef) - kernel.apply(X - h, Z, coef) for h in steps]
        return np.transpose(rises) / (2 * sizes)
    slope = _slope(kernel, -Kernel("euclidean").matrix(X, Z))
    X, Z = X - Z[0], Z - Z[0]
    totals = linalg.matmul(slope, coef)
    return np.array(
        [
            X * total[:, None] - linalg.matmul(slope, Z * column[:, None])
            for total, column in zip(totals.T, coef.T, strict=True)
        ]
    )


def _slope(kernel: Kernel, r: Array) -> Array:
    """Return k′(r) / r. Its value at r = 0 does not matter, since it multiplies x − z."""
    gamma = kernel.gamma
    if kernel.name == "euclidean":
        return np.divide(-1.0, r, out=np.zeros_like(r), where=r > zero_tolerance(r))
    if kernel.name == "rbf":
        return -2 * gamma * np.exp(-gamma * r**2)
    if kernel.name == "matern32":
        return -3 * gamma**2 * np.exp(-np.sqrt(3) * gamma * r)
    r = np.sqrt(5) * gamma * r
    return -5 / 3 * gamma**2 * (1 + r) * np.exp(-r)
