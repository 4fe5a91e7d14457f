import naive
import numpy as np
import pytest
from helpers import close

from minlearn._numerics import iterative


@pytest.fixture
def system(rng, monkeypatch):
    monkeypatch.setattr(iterative, "_ROWS_PER_STEP", 4)
    X = rng.uniform(-1, 1, size=(480, 3))
    B = np.c_[np.sin(3 * X[:, 0]), 1e-200 * rng.normal(size=480), np.zeros(480)]
    return X, rng.uniform(0.05, 0.2, 480), B


@pytest.mark.parametrize("gamma", [1e-3, 0.3, 1.0])
def test_equals_the_inverse(system, gamma):
    X, ridge, B = system
    K = naive.rbf(X, X, gamma)
    solved, diagonal = iterative.solve(lower := np.tril(K), ridge, B)
    inverse = np.linalg.inv(K + np.diag(ridge))
    close(solved * [1, 1e200, 1], inverse @ B * [1, 1e200, 1], 1e-7)
    assert np.median(np.abs(diagonal / inverse.diagonal() - 1)) < 0.03
    assert np.array_equal(lower, np.tril(K))  # the direct solve may need it


def test_gives_up_where_a_direct_solve_is_quicker(system, monkeypatch):
    X, ridge, B = system
    smooth, rough = naive.rbf(X, X, 1.0), naive.rbf(X, X, 30.0)
    assert iterative.solve(rough, ridge, B) is None
    assert iterative.solve(smooth, 0 * ridge, B) is None
    assert iterative.solve(X @ X.T, 1e-9 * ridge, B) is None
    assert iterative.solve(smooth, np.r_[ridge[:-5], 1e-4 * ridge[-5:]], B) is None  # heavy rows
    assert iterative.solve(smooth, ridge, np.tile(B, 3)) is None
    monkeypatch.setattr(iterative, "_ROWS_PER_STEP", 50)
    monkeypatch.setattr(iterative, "_FEWEST_STEPS", 1)
    assert iterative.solve(smooth, ridge, B) is None  # its three steps run out
