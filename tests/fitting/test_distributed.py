"""Dask, on a real cluster of two worker processes on loopback."""

import os

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client
from helpers import CLASSIFIERS, STREAMING, close, compiled, each, outputs, problem, quick

import minlearn as ml
from minlearn._data import limits

CHUNKS = (700, 0, 1, 1299, 0, 1000)


@pytest.fixture(scope="module")
def client():
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as c:
        yield c


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    monkeypatch.setattr(limits, "SAMPLE_ROWS", 2000)


def small(Model, **settings):
    return quick(Model, **settings | ({} if "KMeans" in Model.__name__ else {"n_references": 30}))


def lazy(values, chunks=CHUNKS):
    return da.from_array(values, chunks=(chunks, *(2,) * (values.ndim - 1)))


@compiled
@each(STREAMING)
def test_equals_the_local_model(client, rng, Model):
    (X, y), weights = problem(Model, 3000), rng.integers(1, 4, 3000)
    X, y = X[y.argsort()], np.sort(y)
    settings = {"class_weight": "balanced"} if Model in CLASSIFIERS else {}
    y = np.array(["a", "bb", "ccc"])[y] if settings else y
    local = small(Model, **settings).fit(X, y, weights)
    model = small(Model, **settings).fit(lazy(X), lazy(y, 999), weights)
    close(model.references_, local.references_)
    guess = outputs(model, lazy(X))
    assert isinstance(guess, da.Array)
    close(guess.compute(), outputs(local, X), 1e-8)
    close(model.score(lazy(X), lazy(y)), local.score(X, y))


@compiled
@pytest.mark.slow
def test_defaults_and_intervals(client):
    X, y = problem(n_rows=3000)
    Y = np.c_[y, X[:, 0]]
    model, local = ml.MLMRegressor(40).fit(lazy(X), lazy(Y)), ml.MLMRegressor(40).fit(X, Y)
    close(da.stack(model.predict_interval(lazy(X))).compute(), local.predict_interval(X), 1e-7)


@compiled
def test_inf_in_a_chunk(client):
    X, y = problem(n_rows=3000)
    model = small(ml.RLSRegressor).fit(X, y)
    expected, bad = model.predict(X), X.copy()
    bad[2345, 1] = np.inf
    pending = model.predict(lazy(bad))  # nothing is computed yet
    for job in (
        pending.compute,
        lambda: model.fit(lazy(bad), y),
        lambda: model.partial_fit(lazy(bad), y),
    ):
        with pytest.raises(ValueError, match=r"inf.*row 2345, column 1"):
            job()
    close(model.predict(X), expected, 0)


@compiled
def test_a_worker_dies_during_the_sums(client, tmp_path):
    (X, y), here, flag = problem(n_rows=3000), os.getpid(), tmp_path / "died"

    def kernel(A, B):
        if os.getpid() != here and not flag.exists():
            flag.touch()
            os._exit(1)
        return (A @ B.T + 1) ** 2

    model = small(ml.RLSRegressor, kernel=kernel)
    close(model.fit(lazy(X), lazy(y)).predict(X), model.fit(X, y).predict(X), 1e-8)
    assert flag.exists()


@pytest.mark.parametrize("Model", [ml.RLSRegressor, ml.MLMClassifier])
def test_unknown_chunk_sizes_without_a_cluster(Model):
    X, y = problem(Model, 80)
    keep = lazy(X[:, 0] > -1, 25)
    with dask.config.set(scheduler="synchronous"):
        model = small(Model).fit(lazy(X, 25)[keep], lazy(y, 25)[keep])
        guess = outputs(model, lazy(X, (80, 0))).compute()
    close(guess, outputs(small(Model).fit(X[X[:, 0] > -1], y[X[:, 0] > -1]), X))


@each([ml.LapRLSRegressor, ml.KMeans])
def test_models_that_need_all_rows_say_so(Model):
    with pytest.raises(ValueError, match="in memory"):
        Model().fit(da.ones((9, 2)), np.ones(9))
