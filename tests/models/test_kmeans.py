import naive
import numpy as np
import pytest
from helpers import close, compiled
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs

from minlearn import KMeans


def assert_equals_lloyd(X, k, n_steps):
    weights = np.random.default_rng(0).uniform(0.5, 2, len(X))
    model = KMeans(k, init=X[:k], max_iter=n_steps, tol=0).fit(X, sample_weight=weights)
    centers, labels = naive.lloyd(X.astype(float), X[:k], weights, n_steps)
    np.testing.assert_array_equal(model.labels_, labels)
    close(model.cluster_centers_, centers)
    close(model.inertia_ / np.sum(weights * cdist(X, centers).min(axis=1) ** 2), 1)
    close(model.score(X, sample_weight=weights) / model.inertia_, -1)


@given(st.integers(0, 1000), st.integers(1, 6), st.integers(1, 4))
def test_equals_lloyd(seed, k, d):
    assert_equals_lloyd(np.random.default_rng(seed).normal(size=(60, d)), k, 8)


@compiled
@pytest.mark.parametrize(
    ("n", "d", "k", "dtype"),
    [(80_000, 2, 50, float), (9000, 8, 100, np.float32), (3000, 70, 40, float)],
)
@pytest.mark.parametrize("spread", [1.5, 30])
def test_bounds_change_nothing(n, d, k, dtype, spread):
    X = make_blobs(n, d, centers=1 if d > 8 else 5, cluster_std=spread, random_state=0)[0]
    assert_equals_lloyd(X.astype(dtype), k, 15)


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_finds_blobs(init):
    X, y = make_blobs(60, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
    model = KMeans(3, init=init)
    assert len(set(zip(model.fit_predict(X + 1e9), y, strict=True))) == 3
    close(model.transform(X + 1e9), cdist(X + 1e9, model.cluster_centers_))


@pytest.mark.parametrize("k", [3, 9])
@pytest.mark.parametrize("unit", [1, 0.1])
def test_too_few_distinct_rows(k, unit):
    with pytest.warns(UserWarning, match="only 2 distinct clusters"):
        model = KMeans(k).fit(unit * np.array([[1], [1], [1], [8], [8]]))
    close(np.sort(model.cluster_centers_[:, 0]), [unit, 8 * unit])
    assert model.n_iter_ < 5


def test_empty_cluster_restarts():
    model = KMeans(3, init=[[0], [1], [1000]]).fit([[0], [1], [10], [11], [30]])
    close(np.sort(model.cluster_centers_[:, 0]), [0.5, 10.5, 30])


def test_restarts_keep_the_best(rng):
    X = rng.normal(size=(80, 2))
    assert KMeans(9, n_init=10).fit(X).inertia_ < KMeans(9, n_init=1).fit(X).inertia_


def test_wrong_init():
    with pytest.raises(ValueError, match="init has shape"):
        KMeans(2, init=[[0]]).fit([[0], [1]])
