import numpy as np
import pytest
from helpers import close, compiled
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.gaussian_process.kernels import Matern
from sklearn.metrics.pairwise import pairwise_kernels

from minlearn import pairwise_distances
from minlearn._kernel.kernels import named
from minlearn._numerics import neighbors
from minlearn._numerics.distances import METRICS


@pytest.mark.parametrize("metric", METRICS)
@given(n=st.integers(1, 9), k=st.sampled_from([1, 3, 40, 257]), d=st.sampled_from([1, 2, 7, 70]))
def test_equals_scipy(metric, n, k, d):
    X, Z = np.split(np.random.default_rng(n).normal(size=(n + k, d)), [n])
    expected = cdist(X, Z, metric.replace("manhattan", "cityblock"))
    close(pairwise_distances(X, Z, metric=metric), expected, 1e-12)


@compiled
@pytest.mark.parametrize("d", [9, 80])
def test_threaded_loop_equals_scipy(rng, d):
    X = rng.normal(size=(3601, d))
    close(pairwise_distances(X), cdist(X, X), 1e-12)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("d", [1, 64])
@pytest.mark.parametrize("base", [np.float32(30000), 3e9])
def test_offsets_cost_no_digits(base, d, mirrored):
    X = np.zeros((40, d), dtype=type(base))
    X[:2, 0] = base, base + 2
    X[2:4] = -X[:2] * mirrored
    D = pairwise_distances(X)
    assert D[0, 1] == 2
    assert not D.diagonal().any()


def test_unsigned_integers_do_not_wrap():
    assert pairwise_distances(np.uint8([[10]]), np.uint8([[250]])) == 240


def test_cosine_of_zero_rows():
    close(pairwise_distances([[0, 0], [0, 0], [3, 4]], metric="cosine")[0], [0, 0, 1])


def test_bad_input():
    with pytest.raises(ValueError, match="X has 2 features and Y has 1"):
        pairwise_distances([[1, 2]], [[1]])
    with pytest.raises(ValueError, match="metric must be"):
        pairwise_distances([[1]], metric="precomputed")
    with pytest.raises(MemoryError, match=r"8,000\.0 GB.*batches"):
        pairwise_distances(np.zeros((10**6, 1)))


@pytest.mark.parametrize("name", ["rbf", "laplacian", "linear", "poly", "matern32", "matern52"])
@pytest.mark.parametrize("d", [3, 64])
def test_kernels_equal_sklearn(rng, name, d):
    X, Z = rng.normal(size=(7, d)), rng.normal(size=(33, d))
    if name.startswith("matern"):
        expected = Matern(length_scale=d, nu=int(name[-2]) / 2)(X, Z)
    else:
        expected = pairwise_kernels(X, Z, name, filter_params=True, gamma=1 / d)
    kernel = named(name, 1 / d)
    close(kernel.matrix(X, Z), expected, 1e-12)
    for n_targets in (1, 5, 40):
        coef = rng.normal(size=(33, n_targets))
        close(kernel.expansion(Z, coef)(X), expected @ coef, 1e-11)


def test_own_exponential_is_exact_over_its_range():
    x = np.r_[np.linspace(0, 15, 500), 1e3, 1e99][:, None]
    values = named("rbf").matrix(x, np.zeros((1, 1)))
    np.testing.assert_allclose(values, np.exp(-(x**2)), rtol=1e-13)


@given(st.integers(1, 12), st.integers(0, 9))
def test_the_least_entries_are_those_of_a_stable_sort(count, seed):
    D = np.random.default_rng(seed).integers(5, size=(4, 12)).astype(float)
    places, values = neighbors.least(D, count)
    assert np.array_equal(places, D.argsort(axis=1, kind="stable")[:, :count])
    assert np.array_equal(values, np.sort(D)[:, :count])
