"""What a text's words say of the targets, as a few further columns.

Singular vectors keep what varies most among the texts, and can lose the one word that matters. So
the targets are also regressed on all the words: by ridge regression, which suits many weak words,
and again with each word weighted by its first coefficient, which suits a few strong ones. A
training row gets the scores of a fit that never saw its fold, so they flatter it no more than
they will a new row. Scores that agree with the targets no better than chance are dropped.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from .._numerics import Array
from .._numerics.memory import scattered
from .data import Data
from .features import moments, reciprocal
from .sample import numbered
from .text import Vocabulary

_FOLDS = 5
_EVIDENCE = 3.0  # standard errors; the folds' fits share rows, which makes chance larger
_MOST_ROWS = 50_000
_MOST_TARGETS = 8  # or classes; those that vary most


def fit(
    vocabulary: Vocabulary, texts: list[str], inverse: Array, data: Data
) -> tuple[Vocabulary, Array]:
    """Return the vocabulary with further components, and each row's out-of-fold scores."""
    rows = np.arange(len(data)) if data.weights is None else np.flatnonzero(data.weights)
    rows = rows[scattered(len(rows), _MOST_ROWS)]
    _, Y, weights = data[rows].read()
    if data.n_classes:
        Y = Y[:, np.argsort(-Y.var(axis=0), kind="stable")[: data.n_classes - 1]]
    Y = Y[:, :_MOST_TARGETS]
    mean, deviation = moments(Y, weights)
    Y = np.arcsinh((Y - mean) * reciprocal(deviation))

    A = vocabulary.tf_idf(texts)[inverse]
    # Equal texts share a fold, whatever the order of the rows.
    units = numbered(np.array(texts, dtype=object))[inverse] if data.groups is None else data.groups
    folds = units % _FOLDS
    scores = np.zeros((len(data), 2 * Y.shape[1]))
    for fold in np.unique(folds):
        seen = folds[rows] != fold
        if seen.any():
            scores[folds == fold] = A[folds == fold] @ _regress(
                A[rows[seen]], Y[seen], weights[seen]
            )
    agreement = weights[:, None] * scores[rows] * (Y - moments(Y, weights)[0]).repeat(2, axis=1)
    by_unit = np.column_stack([np.bincount(units[rows], column) for column in agreement.T])
    kept = by_unit.sum(axis=0) > _EVIDENCE * np.sqrt(np.sum(by_unit**2, axis=0))
    coef = _regress(A[rows], Y, weights)[:, kept].astype(np.float32)
    return replace(vocabulary, components=np.c_[vocabulary.components, coef]), scores[:, kept]


def _regress(A: sparse.csr_array, Y: Array, weights: Array) -> Array:
    """Return two columns of coefficients for each target."""
    from scipy.sparse.linalg import LinearOperator, lsqr

    root = np.sqrt(weights / weights.mean())
    center = A.T @ weights / weights.sum()

    def ridge(y: Array, scales: Array) -> Array:
        operator = LinearOperator(
            A.shape,
            lambda v: root * (A @ (scales * v) - np.sum(center * scales * v)),
            lambda u: scales * (A.T @ (root * u) - center * np.sum(root * u)),
            dtype=float,
        )
        return scales * lsqr(operator, root * y, 1.0, 1e-10, 1e-10)[0]

    found = []
    for y in Y.T:
        first = ridge(y, np.ones(A.shape[1]))
        found += [first, ridge(y, np.abs(first))]
    return np.column_stack(found)
