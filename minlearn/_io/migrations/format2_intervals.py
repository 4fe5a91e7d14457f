"""How version 0.2 learned a regressor's intervals. Its files hold only the held-out errors."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Fields = dict[str, Any]

_PENALTIES = 10.0 ** np.arange(5, -0.1, -0.5)
_CODE = 3  # the kind of feature that names a category's level


def fit_spread(old: Fields) -> Fields:
    """Return format 3's "spread" for format 2's "residuals"."""
    Z = old["Z"]
    weights = old["weights"]
    gp = old["variance"]
    variance = _variance(old)
    errors = old["errors"] / np.sqrt(variance[:, None])
    n_targets = errors.shape[1]
    features = Z[:, : 0 if gp["kernel"]["record"] == "precomputed kernel" else None]
    folds = np.unique(old["groups"], return_inverse=True)[1] % 10
    intercepts = np.zeros(n_targets)
    ramps = []
    coefs = []
    for j, error in enumerate(errors.T):  # each target's errors become their ratios
        inputs = np.c_[old["predictions"][:, j], np.log(variance), features]
        typical = np.average(np.abs(old["errors"][:, j]), 0, weights)
        feature, start, width, gain = _ramps(
            inputs, np.sum(gp["features"]["kind"] == _CODE), typical
        )
        B = ramp_values(inputs[:, feature.astype(int)], start, width) * gain
        roots = np.sqrt(np.abs(error))
        roots /= np.average(roots, 0, weights) or 1.0
        first = _ridge(B, roots, weights, folds)[2]
        intercepts[j], coef, factors = _ridge(B, roots, weights / first.clip(0.5, 2) ** 2, folds)
        error /= factors.clip(0.2) ** 2
        ramps.append([np.where(feature, feature + n_targets - 1, j), start, width])
        coefs.append(np.outer(coef * gain, np.arange(n_targets) == j))
    order = np.argsort(errors, axis=0, kind="stable")
    ranks = np.cumsum(weights[order], axis=0) - weights[order] / 2 + 0.5
    return {
        "record": "spread",
        "variance": gp | {"basis": gp | {"rows": None, "points": gp["support"]}},
        "least_variance": variance.min() if len(np.unique(Z, axis=0)) < len(Z) else 0.0,
        "most_variance": np.inf,
        "ramps": dict(zip(("feature", "start", "width"), np.hstack(ramps), strict=True)),
        "coef": np.vstack([intercepts, *coefs]),
        "least": np.full(n_targets, 0.2),
        "ratios": np.sort(errors, axis=0),
        "levels": ranks / (weights.sum() + 1),
        "size": np.hypot.reduce(errors * np.sqrt(weights / weights.sum())[:, None]),
        "count": weights.sum(),
    }


def ramp_values(V: Array, start: Array, width: Array) -> Array:
    """Each ramp rises from 0 to 1 over `width` from `start`; a width of 0 marks one level."""
    return np.where(width, ((V - start) / np.where(width, width, 1)).clip(0, 1), start == V)


def _ramps(inputs: Array, n_codes: int, typical: Array) -> Array:
    """Return the feature, start, width and gain of the fine and the coarse ramps of each input."""
    found = []
    for j, column in enumerate(inputs.T):
        count = 8 if j < 2 else min(6, 200 // inputs.shape[1])
        values, sizes = np.unique(column, return_counts=True)
        if 2 <= j < 2 + n_codes:
            found += [(j, code, 0, 1) for code in values[np.argsort(-sizes, kind="stable")[:count]]]
            continue
        firsts = np.flatnonzero(np.diff(values, prepend=-np.inf) > 1e-9 * np.ptp(values))
        values = values[firsts]
        mass = np.cumsum(np.add.reduceat(sizes, firsts) / len(column) + 1 / len(values)) / 2
        least = (typical, 0.5, 0)[min(j, 2)]
        for n_ramps, gain in ((count, 1), (min(count, 2), 3)) if count else ():
            inner = np.searchsorted(mass, np.arange(1, n_ramps) / n_ramps - 1e-9)
            knots = np.unique(values if len(values) <= n_ramps else values[np.r_[0, inner, -1]])
            pairs = zip(knots, np.diff(knots).clip(least), strict=False)
            found += [(j, start, width, gain * (1 + (j < 2))) for start, width in pairs]
    return np.reshape(found, (-1, 4)).T


def _ridge(B: Array, y: Array, weights: Array, folds: Array) -> tuple[float, Array, Array]:
    """Return the intercept and coefficients at the best penalty, and the out-of-fold fit."""
    center = np.average(B, 0, weights)
    mean = np.average(y, 0, weights)
    B = B - center

    def path(weights: Array) -> Array:
        values, vectors = np.linalg.eigh(weights * B.T @ B)
        return vectors * (weights * (y - mean) @ B @ vectors) @ (1 / (values[:, None] + _PENALTIES))

    fits = np.empty((len(y), len(_PENALTIES)))
    for fold in np.unique(folds):
        fits[folds == fold] = mean + B[folds == fold] @ path(weights * (folds != fold))
    best = np.argmin(weights @ (fits - y[:, None]) ** 2)
    coef = path(weights)[:, best]
    return mean - center @ coef, coef, fits[:, best]


def _variance(old: Fields) -> Array:
    """Return each row's variance under a Gaussian process on the support, without its own group."""
    gp = old["variance"]
    kernel = gp["kernel"]
    support = gp["support"]
    m = len(support)
    Z = np.r_[support, old["Z"]]
    if kernel["record"] == "precomputed kernel":
        K = -Z if kernel["is_distance"] else Z
        own = support.diagonal().max()
    else:
        K = np.transpose([_kernel(kernel, Z, point[None]) for point in support])
        own = _kernel(kernel, Z, Z)
    level = K[0, 0] + 1000 * (np.abs(K[0] - K[0, 0]).mean() or 1.0)
    own = own - 2 * K[:, 0] + level
    K = K - K[:, :1] - K[0] + level
    least = 1e-13 * own[:m].mean()
    try:
        root = np.linalg.inv(
            np.linalg.cholesky(K[:m] + np.diag(gp["noise"] / gp["weights"] + least))
        )
    except np.linalg.LinAlgError:  # an indefinite distance goes by the nearest row alone
        return gp["noise"] + least + (own[m:, None] + own[:m] - 2 * K[m:]).min(axis=1).clip(0)
    V = K[m:] @ root.T
    groups = old["support_groups"]
    A = V @ root * (old["groups"][:, None] == groups)
    returned = A * np.linalg.solve(root.T @ root * (groups[:, None] == groups), A.T).T
    return gp["noise"] + least + (own[m:] + np.sum(returned - V**2, axis=1)).clip(0)


def _kernel(kernel: Fields, A: Array, B: Array) -> Array:
    """Return the kernel between each row of A and the same row of B."""
    name = kernel.get("name") or kernel.get("metric") or kernel["record"]
    gamma = kernel.get("gamma", 1.0)
    D = np.abs(A - B)
    r = np.linalg.norm(D, axis=1)
    dot = np.sum(A * B, axis=1)
    match name:
        case "learned distance":
            w, b, c, d, caps = kernel["weights"]
            D = np.minimum(D, caps)
            r = np.sqrt(D**2 @ w)
            decays = np.array([(1 + r) * np.exp(-r), np.exp(-r), np.exp(-D @ b)])
            return kernel["amplitudes"] @ (decays - 1) - D @ c - D**2 @ d
        case "cosine distance":  # a row of zeros is at 1 from all but its like
            sizes = np.linalg.norm(A, axis=1) * np.linalg.norm(B, axis=1)
            return (dot / np.where(sizes, sizes, 1) - 1) * (r > 0)
        case "linear kernel":
            return dot
        case "polynomial kernel":
            return (gamma * dot + kernel["coef0"]) ** kernel["degree"]
        case "rbf":
            return np.exp(-gamma * r**2)
        case "laplacian":
            return np.exp(-gamma * D.sum(axis=1))
        case "matern32" | "matern52":
            r *= gamma * np.sqrt(int(name[-2]))
            return (1 + r + (name == "matern52") * r**2 / 3) * np.exp(-r)
    return -np.linalg.norm(D, {"manhattan": 1, "chebyshev": np.inf}.get(name), axis=1)
