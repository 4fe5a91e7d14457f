"""The MLM paper's search for the number of references: ten folds, from 5% to 100% of the rows.

References are nested, and the leading block of a Cholesky factor is the factor of the leading
block. So one factorisation in each fold serves all twenty sizes.
"""

from dataclasses import replace

import numpy as np

from .._core.holdout import Holdout
from .._core.sample import Sample
from .._numerics import Array, linalg
from .._progress import showing_progress, track
from .._solvers.problem import Problem
from .._solvers.reduced import Reduced
from .._solvers.routes import as_in_the_paper
from . import references
from .plan import Settings
from .references import OutputRule, ReferenceRule

_FOLDS = 10
_SHARES = np.arange(1, 21) / 20


def _sizes(n_rows: int) -> list[int]:
    return [ReferenceRule(size="share", amount=share).count(n_rows) for share in _SHARES]


def cross_validate(
    problem: Problem, settings: Settings, rng: np.random.Generator
) -> dict[str, Array]:
    """Return the share, the number of references, AMSE(δ) and MSE(y) for each size."""
    sample, basis, method = problem.sample, problem.basis, settings.references.method
    assert settings.outputs is not None
    if len(sample) < 2:
        raise ValueError(
            "n_references='cv' needs at least 2 distinct rows, but there is 1 sample. Use 'auto'."
        )
    alphas = settings.alphas
    alpha = settings.solve(problem, alphas).alpha if alphas.searched else alphas.values[0]
    problem = problem if alpha else as_in_the_paper(problem)
    folds = Holdout.folds(sample, _FOLDS)
    errors = np.zeros((len(_SHARES), 2))
    for fold in track(list(np.unique(folds)), "Cross-validating"):
        train, test = sample.where(folds != fold), sample.where(folds == fold)
        smaller, sizes = problem.on(train, exact=False), _sizes(len(train))
        # k-means references are not nested, so each size needs a factorisation of its own.
        scores = []
        for run in [[size] for size in sizes] if method == "kmeans" else [sizes]:
            picks = references.places(method, run[-1], basis.features, basis.kernel, train, rng)
            scores += _nested(smaller, picks, run, alpha, settings.outputs, test)
        errors += scores
    amse, mse = errors.T / sample.row_weights.sum()
    counts = np.array(_sizes(len(sample)))
    return {"share": _SHARES.copy(), "n_references": counts, "amse": amse, "mse": mse}


@showing_progress(False)
def _nested(
    problem: Problem, picks: Array, sizes: list[int], alpha: float, rule: OutputRule, test: Sample
) -> list[tuple[float, float]]:
    """Sum both squared errors over the test rows, for the first so many of the `picks`."""
    train, unit, family = problem.sample, problem.loss.unit, problem.loss.targets.family
    paired = train.Y[train.first[picks]]
    loss = replace(problem.loss, targets=rule.targets(family, train, paired, unit))
    problem = replace(problem.with_references(train, picks), loss=loss)
    solver = Reduced.of(problem, penalized=alpha != 0)
    solver, L, half = solver.accurate(alpha, problem.data)
    design = solver.equations.design
    U = linalg.whiten(L, design.block(problem.basis, test.X))[test.place]
    scores = []
    for size in sizes:
        used = np.searchsorted(design.kept, size)
        part = rule.targets(family, train, paired[:size], unit)  # its columns lead the fitted ones
        guess = linalg.matmul(U[:, :used], half[: part.width, :used].T)
        misses = part.distances(guess - part.encode(test.Y)), part.decode(guess) - test.Y
        amse, mse = (np.sum(test.row_weights * np.mean(miss**2, axis=1)) for miss in misses)
        scores.append((amse, mse))
    return scores
