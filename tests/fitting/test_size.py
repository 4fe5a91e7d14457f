import numpy as np
import pytest
from helpers import PAPER, SUPERVISED, close, compiled, each, peak_bytes, problem, quick
from scipy import sparse

import minlearn as ml
from minlearn._data import limits

pytestmark = compiled


@each([Model for Model in SUPERVISED if "KMeans" not in Model.__name__])
def test_an_impossible_fit_is_refused(Model):
    with pytest.raises(MemoryError, match=r"200,000 references needs [\d,.]+ GB.*n_references"):
        Model(n_references=1.0).fit(*problem(Model, 200_000))


def test_many_duplicates_are_no_burden():
    X = np.arange(200_000)[:, None] % 5
    model = ml.RLSRegressor(n_references=1.0).fit(X, X[:, 0])
    assert model.n_references_ == 5
    close(model.predict(X[:5]), range(5), 0.1)


@pytest.mark.parametrize(
    "model", [ml.MLMRegressor(500, **PAPER), quick(ml.RLSRegressor, n_references=500)], ids=repr
)
def test_no_n_by_k_array(model):
    X, y = problem(n_rows=80_000, n_features=8)
    model.fit(X[:20_000], y[:20_000]).predict(X[:20_000])  # compiling allocates too
    assert peak_bytes(lambda: model.fit(X, y).predict(X), warm=False) < 80_000 * 500 * 8 / 4


def test_exact_fit_holds_one_matrix():
    X, y = problem(n_rows=3500)
    assert peak_bytes(lambda: quick(ml.RLSRegressor).fit(X, y)) < 1.3 * 3500**2 * 8


@pytest.mark.slow
def test_a_million_queries():
    model, X = quick(ml.RLSRegressor).fit(*problem(n_rows=2000)), problem(n_rows=10**6)[0]
    results = []
    assert peak_bytes(lambda: results.append(model.predict(X if results else X[:9999]))) < 10**8
    close(results[1][-99:], model.predict(X[-99:]), 1e-12)


@each([ml.MLMRegressor, ml.KMeans])
@pytest.mark.slow
def test_a_float32_memory_map_is_not_copied(tmp_path, Model):
    X, y = np.random.default_rng(0).random((600_000, 50), dtype=np.float32), np.arange(600_000) % 3
    np.save(tmp_path / "X.npy", X)
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    model = quick(
        Model,
        **{k: 5 for k in ("n_references", "max_iter", "n_clusters") if k in Model().get_params()},
    )
    assert peak_bytes(lambda: model.fit(X, y).predict(X)) < X.nbytes


@pytest.mark.slow
def test_sparse_rows_are_made_dense_in_blocks(rng):
    entries = rng.random(10**6), (rng.integers(100_000, size=10**6), rng.integers(1000, size=10**6))
    X, model = sparse.csr_matrix(entries), quick(ml.RLSRegressor, n_references=20)
    assert peak_bytes(lambda: model.fit(X, rng.random(100_000)).predict(X)) < 8e8 / 5


def test_inf_deep_in_a_memory_map(tmp_path):
    X = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", shape=(400_000, 3))
    X[387_654, 2] = np.inf
    with pytest.raises(ValueError, match="row 387654, column 2"):
        ml.MLMRegressor().fit(X, np.zeros(len(X)))


@pytest.mark.parametrize(
    "Model", [ml.MLMRegressor, ml.RLSRegressor, ml.MLMClassifier, ml.LapRLSRegressor]
)
def test_no_cliff_at_the_cap(monkeypatch, Model):
    monkeypatch.setattr(limits, "MOST_REFERENCES", 300)
    monkeypatch.setattr(limits, "MOST_GRAPH_REFERENCES", 300)
    X, y = problem(Model, 3000)
    models = [Model(scaling="standard").fit(X[:n], y[:n]) for n in (300, 301, 900)]
    at, above, far = (1 - model.score(X[900:], y[900:]) for model in models)
    assert [model.n_references_ for model in models] == [300] * 3
    assert far < above < 1.1 * at
