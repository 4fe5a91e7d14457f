"""The synthetic problems of the two papers."""

import numpy as np

from ._data.parameters import check_parameters, generator
from ._estimators.base import Seed
from ._numerics import Array

__all__ = ["make_smoothed_parity", "make_tai_chi", "make_two_moons"]


def make_smoothed_parity(
    n_samples: int = 8192, *, noise: float = 0.1, random_state: Seed = 0
) -> tuple[Array, Array]:
    """Draw the MLM paper's regression problem, y = sin(2πx₁) sin(2πx₂) + ε on the unit square.

    Parameters
    ----------
    n_samples : int, default=8192
    noise : float, default=0.1
        The standard deviation of the Gaussian ε.
    random_state : int, numpy generator or None, default=0

    Returns
    -------
    X : ndarray of shape (n_samples, 2)
    y : ndarray of shape (n_samples,)

    Examples
    --------
    >>> from minlearn.datasets import make_smoothed_parity
    >>> X, y = make_smoothed_parity(100)
    >>> X.shape, y.shape
    ((100, 2), (100,))
    """
    check_parameters(locals())
    rng = generator(random_state)
    X = rng.random((n_samples, 2))
    return X, np.sin(2 * np.pi * X).prod(axis=1) + noise * rng.standard_normal(n_samples)


def make_tai_chi(
    n_samples: int = 8192, *, label_noise: float = 0.1, random_state: Seed = 0
) -> tuple[Array, Array]:
    """Draw the MLM paper's classification problem: points in the Tai Chi symbol, Yin 0 and Yang 1.

    The symbol is the unit disc. The paper gives no size for its two eyes; here their radius is 1/8.

    Parameters
    ----------
    n_samples : int, default=8192
    label_noise : float, default=0.1
        The share of labels that are flipped.
    random_state : int, numpy generator or None, default=0

    Returns
    -------
    X : ndarray of shape (n_samples, 2)
    y : ndarray of shape (n_samples,)

    Examples
    --------
    >>> from minlearn.datasets import make_tai_chi
    >>> X, y = make_tai_chi(100)
    >>> X.shape, sorted(set(y.tolist()))
    ((100, 2), [0, 1])
    """
    check_parameters(locals())
    rng = generator(random_state)
    radius = np.sqrt(rng.random(n_samples))
    angle = 2 * np.pi * rng.random(n_samples)
    across = radius * np.cos(angle)
    up = radius * np.sin(angle)
    from_eye = np.hypot(across, np.abs(up) - 0.5)
    yang = np.where(from_eye < 0.5, (up > 0) ^ (from_eye < 0.125), across < 0)
    yang[rng.choice(n_samples, round(label_noise * n_samples), replace=False)] ^= True
    return np.c_[across, up], yang.astype(int)


def make_two_moons(
    *, noise: float = 0.0, n_radii: int = 9, n_angles: int = 181, random_state: Seed = 0
) -> tuple[Array, Array]:
    """Lay out the k-means + RLS paper's two moons, 3,258 points by default.

    The paper gives the count and a vertical shift of 0.985, but neither the radii nor the law of
    the noise. This reading is about as hard: a polar grid with radii from 1.2 to 2, and a second
    moon that is mirrored in the x axis and moved by (1.6, 0.985).

    Parameters
    ----------
    noise : float, default=0.0
        The total width of the uniform noise on each coordinate.
    n_radii, n_angles : int, default=9 and 181
        The size of each moon's grid.
    random_state : int, numpy generator or None, default=0

    Returns
    -------
    X : ndarray of shape (2 * n_radii * n_angles, 2)
    y : ndarray of shape (2 * n_radii * n_angles,)
        0 for the upper moon, which comes first, and 1 for the lower.

    Examples
    --------
    >>> from minlearn.datasets import make_two_moons
    >>> X, y = make_two_moons(noise=0.05)
    >>> X.shape, int(y.sum())
    ((3258, 2), 1629)
    """
    check_parameters(locals())
    points = np.outer(np.linspace(1.2, 2, n_radii), np.exp(1j * np.linspace(0, np.pi, n_angles)))
    upper = np.c_[points.real.ravel(), points.imag.ravel()]
    X = np.vstack([upper, upper * [1, -1] + [1.6, 0.985]])
    X += noise * (generator(random_state).random(X.shape) - 0.5)
    return X, np.repeat([0, 1], len(upper))
