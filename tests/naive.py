"""The papers' equations in plain NumPy and SciPy. This module imports nothing from minlearn."""

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.distance import cdist


def eq6_cost(y, anchors, distances):
    return np.sum((((y - anchors) ** 2).sum(axis=1) - distances**2) ** 2)


def eq6(anchors, distances):
    """Minimise Eq. 6: from the cubic's roots on a line, and otherwise from many starts."""
    if anchors.shape[1] == 1:
        t = anchors[:, 0] - anchors.mean()
        w = t**2 - distances**2
        roots = np.roots([len(t), 0, np.sum(2 * t**2 + w), -np.sum(t * w)])
        options = roots.real[:, None] + anchors.mean()
    else:
        rng, reach = np.random.default_rng(0), np.abs(distances).max()
        starts = anchors.mean(axis=0) + reach * rng.normal(size=(12, anchors.shape[1]))
        tight = {"xtol": 1e-14, "ftol": 1e-14, "gtol": 1e-14}
        options = [
            least_squares(
                lambda y: ((y - anchors) ** 2).sum(axis=1) - distances**2,
                start,
                lambda y: 2 * (y - anchors),
                **tight,
            ).x
            for start in starts
        ]
    return min(options, key=lambda y: eq6_cost(y, anchors, distances))


def mlm_distances(X, Y, rows, queries, metric="euclidean"):
    """Eqs. 3 and 4."""
    B = np.linalg.lstsq(cdist(X, X[rows], metric), cdist(Y, Y[rows]), rcond=1e-14)[0]
    return cdist(queries, X[rows], metric) @ B


def mlm(X, Y, rows, queries):
    return np.array([eq6(Y[rows], delta) for delta in mlm_distances(X, Y, rows, queries)])


def rbf(A, B, gamma):
    return np.exp(-gamma * cdist(A, B, "sqeuclidean"))


def bordered(K, Y, alpha, weights):
    """Solve (K + α/w) c + b = Y with Σc = 0; return c and b."""
    ones = np.ones((len(K), 1))
    system = np.block([[K + np.diag(alpha / weights), ones], [ones.T, 0]])
    solved = np.linalg.solve(system, np.concatenate([Y, Y[:1] * 0]))
    return solved[:-1], solved[-1]


def penalized(Phi, Omega, y, alpha, weights, intercept):
    """Minimise Σw(y − Φc − b)² + α cᵀΩc by one stacked least squares; return c and b."""
    values, vectors = np.linalg.eigh(Omega)
    root = np.sqrt(alpha * values.clip(0))[:, None] * vectors.T
    top = np.c_[Phi, np.full(len(y), float(intercept))] * np.sqrt(weights)[:, None]
    A = np.vstack([top, np.c_[root, np.zeros(len(root))]])
    solved = np.linalg.lstsq(A, np.r_[y * np.sqrt(weights), np.zeros(len(root))], rcond=None)[0]
    return solved[:-1], solved[-1]


def laplacian(W, normalize):
    degrees = W.sum(axis=1)
    return (np.diag(degrees) - W) / (np.sqrt(np.outer(degrees, degrees)) if normalize else 1)


def neighbor_graph(X, count, heat):
    D = cdist(X, X)
    near = D.argsort(axis=1)[:, 1 : count + 1]
    joined = np.zeros(D.shape, dtype=bool)
    np.put_along_axis(joined, near, True, axis=1)
    weights = np.exp(-(D**2) / (2 * D[joined].mean() ** 2)) if heat else 1.0
    return (joined | joined.T) * weights


def lloyd(X, centers, weights, n_steps):
    for _ in range(n_steps):
        labels = cdist(X, centers).argmin(axis=1)
        centers = np.array(
            [np.average(X[labels == j], 0, weights[labels == j]) for j in range(len(centers))]
        )
    return centers, cdist(X, centers).argmin(axis=1)


def learned_distance(X, Z, weights, amplitudes):
    (w, b, c, d, caps), (a1, a2, a3) = weights, amplitudes
    D = np.minimum(np.abs(X[:, None] - Z), caps)
    r = np.sqrt(D**2 @ w)
    bounded = a1 * (1 - (1 + r) * np.exp(-r)) + a2 * (1 - np.exp(-r)) + a3 * (1 - np.exp(-D @ b))
    return bounded + D @ c + D**2 @ d


def gaussian_cost(G, Y):
    """−log likelihood of the contrasts of Y, at the best overall variance, up to a constant."""
    C = np.c_[-np.ones(len(G) - 1), np.eye(len(G) - 1)]
    misfit = np.sum(C @ Y * np.linalg.solve(C @ G @ C.T, C @ Y))
    return (len(C) * np.log(misfit) + np.linalg.slogdet(C @ G @ C.T)[1]) / 2


def left_out_cost(G, Y, weights, slope, task, sharpness, evidence):
    """Refit without each row, and score its target. The last two are the learner's constants."""
    total = 0.0
    for i, rest in enumerate(~np.eye(len(G), dtype=bool)):
        coef, intercept = bordered(G[rest][:, rest], Y[rest], 0, weights[rest])
        scores, truth = (G[i, rest] @ coef + intercept)[None], Y[[i]]
        if task == "residuals":
            total += weights[i] * np.sum((scores - truth) ** 2)
            continue
        if task == "multilabel":
            scores, truth = np.r_[scores, 1 - scores].T, np.r_[truth, 1 - truth].T
        odds = np.log1p(np.exp(sharpness * scores)) ** slope
        total -= (
            evidence * weights[i] * np.sum(truth * np.log(odds / odds.sum(axis=1, keepdims=True)))
        )
    return len(G) / 2 * np.log(total) if task == "residuals" else total
