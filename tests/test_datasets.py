import numpy as np
import pytest
from helpers import close

from minlearn import datasets


def test_smoothed_parity():
    X, y = datasets.make_smoothed_parity()
    close(np.std(y - np.sin(2 * np.pi * X[:, 0]) * np.sin(2 * np.pi * X[:, 1])), 0.1, 0.005)
    close([X.min(), X.max()], [0, 1], 0.001)


def test_tai_chi():
    (X, clean), (_, noisy) = datasets.make_tai_chi(label_noise=0), datasets.make_tai_chi()
    close(np.mean(clean != noisy), 0.1, 1e-4)
    close(clean.mean(), 0.5, 0.02)
    assert np.hypot(*X.T).max() <= 1
    landmarks = {
        (-0.9, 0): 1,
        (0.9, 0): 0,
        (0.3, 0.5): 1,
        (0, 0.5): 0,
        (-0.3, -0.5): 0,
        (0, -0.5): 1,
    }
    assert {point: clean[np.hypot(*(X - point).T).argmin()] for point in landmarks} == landmarks


def test_two_moons():
    (X, y), (noisy, _) = datasets.make_two_moons(), datasets.make_two_moons(noise=0.2)
    assert np.bincount(y).tolist() == [1629, 1629]
    close(np.unique(np.hypot(*X[y == 0].T).round(9)), np.linspace(1.2, 2, 9))
    close(X[y == 1], X[y == 0] * [1, -1] + [1.6, 0.985])
    close(np.abs(noisy - X).max(), 0.1, 0.001)


def test_bad_parameters():
    with pytest.raises(ValueError, match="noise must be"):
        datasets.make_two_moons(noise=-1)
