"""The MLM paper's search for the number of references: ten folds, from 5% to 100% of the rows.

References are nested, and the leading block of a Cholesky factor is the factor of the leading
block. So one factorisation in each fold serves all twenty sizes.
"""

from dataclasses import replace

import numpy as np

from .._data.folds import k_folds
from .._data.sample import Sample
from .._numerics import Array, linalg
from .._progress import showing_progress, track
from . import references
from .multilateration import OutputRule
from .nystroem import NystroemSolver
from .problem import RidgeProblem
from .references import ReferenceRule
from .routes import as_in_the_paper
from .settings import Settings

_FOLDS = 10
_FRACTIONS = np.arange(1, 21) / 20


def _sizes(n_rows: int) -> list[int]:
    return [ReferenceRule(size="share", amount=share).count(n_rows) for share in _FRACTIONS]


def cross_validate(
    problem: RidgeProblem, settings: Settings, rng: np.random.Generator
) -> dict[str, Array]:
    """Return the share, the number of references, AMSE(δ) and MSE(y) for each size."""
    sample = problem.sample
    method = settings.references.method
    assert settings.outputs is not None
    if len(sample) < 2:
        raise ValueError(
            "n_references='cv' needs at least 2 distinct rows, but there is 1 sample. Use 'auto'."
        )
    alphas = settings.alphas
    alpha = settings.solve(problem, alphas).alpha if alphas.searched else alphas.values[0]
    problem = problem if alpha else as_in_the_paper(problem)
    folds = k_folds(sample, _FOLDS)
    errors = np.zeros((len(_FRACTIONS), 2))
    for fold in track(list(np.unique(folds)), "Cross-validating"):
        train = sample.where(folds != fold)
        test = sample.where(folds == fold)
        smaller = problem.on(train, exact=False)
        sizes = _sizes(len(train))
        # k-means references are not nested, so each size needs a factorisation of its own.
        scores = []
        for run in [[size] for size in sizes] if method == "kmeans" else [sizes]:
            picks = references.pick(method, run[-1], problem.basis, train, rng)
            scores += _nested(smaller, picks, run, alpha, settings.outputs, test)
        errors += scores
    amse, mse = errors.T / sample.row_weights.sum()
    counts = np.array(_sizes(len(sample)))
    return {"share": _FRACTIONS.copy(), "n_references": counts, "amse": amse, "mse": mse}


@showing_progress(False)
def _nested(
    problem: RidgeProblem,
    picks: Array,
    sizes: list[int],
    alpha: float,
    rule: OutputRule,
    test: Sample,
) -> list[tuple[float, float]]:
    """Sum both squared errors over the test rows, for the first so many of the `picks`."""
    train = problem.sample
    unit = problem.unit
    paired = train.Y[train.first[picks]]
    problem = replace(
        problem.with_references(train[picks]), targets=rule.targets(train, paired, unit)
    )
    solver = NystroemSolver.of(problem, penalized=alpha != 0)
    solver, L, half = solver.accurate(alpha, problem.data)
    design = solver.design
    U = linalg.whiten(L, design.block(problem.basis, test.X))[test.inverse]
    scores = []
    for size in sizes:
        used = np.searchsorted(design.kept, size)
        part = rule.targets(train, paired[:size], unit)  # its columns lead the fitted ones
        predicted = linalg.matmul(U[:, :used], half[: len(part.center), :used].T)
        residuals = part.distances(predicted - part.encode(test.Y)), part.decode(predicted) - test.Y
        amse, mse = (np.sum(test.row_weights * np.mean(each**2, axis=1)) for each in residuals)
        scores.append((amse, mse))
    return scores
