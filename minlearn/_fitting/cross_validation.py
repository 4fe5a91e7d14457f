"""The MLM paper's search for the number of references: ten folds, from 5% to 100% of the rows.

References are nested, and the leading block of a Cholesky factor is the factor of the leading
block. So one factorisation in each fold serves all twenty sizes.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._numerics import Array, linalg
from . import references, untracked
from .data import Sample
from .problem import Problem
from .targets import Anchors, Coder

_FOLDS = 10
_SHARES = np.arange(1, 21) / 20

MakeCoder = Callable[[Sample, Array | None, Array], Coder]


def cross_validate(
    problem: Problem, alpha: float, method: str, make_coder: MakeCoder, rng: np.random.Generator
) -> dict[str, Array]:
    """Return the share, the number of references, AMSE(δ) and MSE(y) for each size."""
    sample = problem.loss.sample
    if len(sample) < 2:
        raise ValueError(
            "n_references='cv' needs at least 2 distinct rows, but there is 1 sample. Use 'auto'."
        )
    folds = np.arange(len(sample)) % _FOLDS
    errors = np.zeros((len(_SHARES), 2))
    for fold in problem.track(range(folds.max() + 1), "Cross-validating"):
        train, test = sample[np.flatnonzero(folds != fold)], sample[np.flatnonzero(folds == fold)]
        Z, kernel = problem.basis.scaler(train.X), problem.basis.kernel
        sizes = [references.count(share, len(train), 0) for share in _SHARES]
        # k-means references are not nested, so each size needs a factorisation of its own.
        runs = [[size] for size in sizes] if method == "kmeans" else [sizes]
        scores = []
        for run in runs:
            picks = references.choose(method, run[-1], kernel, Z, train, rng)
            scores += _nested(problem.on(train, False), picks, run, alpha, make_coder, test)
        errors += scores
    amse, mse = errors.T / sample.row_weights.sum()
    counts = np.array([references.count(share, len(sample), 0) for share in _SHARES])
    return {"share": _SHARES.copy(), "n_references": counts, "amse": amse, "mse": mse}


def _nested(
    problem: Problem,
    picks: Array,
    sizes: list[int],
    alpha: float,
    make_coder: MakeCoder,
    test: Sample,
) -> list[tuple[float, float]]:
    """Sum both squared errors over the test rows, for the first so many of the `picks`."""
    train, unit = problem.loss.sample, problem.loss.unit
    first = train.first[picks]
    coder = make_coder(train, train.Y[first], unit)
    problem = problem.with_references(train.X[picks], train.rows[first])
    problem = replace(problem, loss=replace(problem.loss, coder=coder))
    system = problem.reduced_system(test, penalized=alpha != 0)
    system, L, half = system.accurate(alpha, problem.table, untracked)
    U = linalg.whiten(L, system.columns.block(problem.basis, test.X))[test.twin]
    scores = []
    for size in sizes:
        used = np.searchsorted(system.columns.kept, size)
        part = make_coder(train, train.Y[first[:size]], unit)  # its columns lead the full coder's
        assert isinstance(part, Anchors)
        guess = linalg.matmul(U[:, :used], half[: part.width, :used].T)
        misses = part.distances(guess - part.encode(test.Y)), part.decode(guess) - test.Y
        amse, mse = (np.sum(test.row_weights * np.mean(miss**2, axis=1)) for miss in misses)
        scores.append((amse, mse))
    return scores
