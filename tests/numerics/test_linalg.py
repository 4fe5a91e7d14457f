import numpy as np
import pytest
from helpers import close, python
from hypothesis import given
from hypothesis import strategies as st

from minlearn._numerics import linalg, splines

LAYOUTS = [
    np.ascontiguousarray,
    np.asfortranarray,
    lambda A: A.repeat(2, 1)[:, ::2],
    lambda A: np.c_[A, A][:, : A.shape[1]],
]


@pytest.mark.parametrize("layout", LAYOUTS)
@given(st.integers(1, 5), st.integers(0, 5), st.integers(1, 5))
def test_products_in_any_layout(layout, n, k, m):
    rng = np.random.default_rng(0)
    A, B = rng.normal(size=(n, k)), rng.normal(size=(k, m))
    close(linalg.matmul(layout(A), layout(B)), A @ B)
    close(np.tril(linalg.add_gram(np.zeros((n, n)), layout(A))), np.tril(A @ A.T))


@pytest.mark.parametrize("tile", [7, 2048])
def test_tiled_cholesky_equals_numpy(rng, monkeypatch, tile):
    monkeypatch.setattr(linalg, "_TILE", tile)
    A, B = rng.normal(size=(150, 200)), rng.normal(size=(150, 3))
    G, L = A @ A.T, linalg.add_gram(np.zeros((150, 150)), A)
    assert linalg.cholesky(L)
    close(np.tril(L), np.linalg.cholesky(G))
    close(linalg.solve(L, B), np.linalg.solve(G, B))
    inverse = np.linalg.inv(np.tril(L))
    for n_rows in (3, 1000):
        close(linalg.whitener(L, n_rows)(B.T.copy()), (inverse @ B).T)
    close(linalg.invert(L + np.triu(G, 1)), inverse)
    close(linalg.invert(L[10:, 10:]), inverse[10:, 10:])


@pytest.mark.parametrize("n", [2, 48, 110])
@pytest.mark.parametrize("keep_inverse", [False, True])
def test_small_spline_equals_the_bordered_system(rng, n, keep_inverse):
    x, Y, ridge = rng.normal(size=n), rng.normal(size=(n, 3)), rng.uniform(0.1, 1, n)
    K = -np.abs(x[:, None] - x)
    bordered = np.pad(K + np.diag(ridge), (0, 1), constant_values=1.0)
    bordered[-1, -1] = 0.0
    inverse = np.linalg.inv(bordered)[:, :-1]
    spline = splines.solve(P := np.tril(K), ridge, Y, keep_inverse)
    close(np.vstack([spline.coef, spline.intercept]), inverse @ Y)
    close(spline.pivots[:, 0], inverse.diagonal())
    close(spline.log_determinant, np.linalg.slogdet(bordered)[1])
    if keep_inverse:
        close(P, np.tril(inverse[:-1]))
    assert splines.solve(K, -99 * ridge, Y) is None


@pytest.mark.parametrize("tile", [4, 2048])
def test_singular_matrices_are_noticed(rng, monkeypatch, tile):
    monkeypatch.setattr(linalg, "_TILE", tile)
    A = rng.normal(size=(9, 5))
    A[1:4] = A[0]
    assert not linalg.cholesky(A @ A.T)
    kept = linalg.spanning_rows(A @ A.T, 1e-12)
    assert len(kept) == np.linalg.matrix_rank(A[kept]) == 5


@pytest.mark.slow
@pytest.mark.heavy
def test_direct_solve_at_24000_rows():
    code = """
        import numpy as np, minlearn
        X = np.random.default_rng(0).normal(size=(24_000, 8))
        y = np.sin(X[:, 0])
        model = minlearn.RLSRegressor(gamma=0.1, alpha=0.1, n_references=1.0).fit(X, y)
        coef = model._fitted.models[0].terms[0].term.coef
        print(np.abs(model.predict(X) + 0.1 * coef[:, 0] - y).max())
    """
    assert float(python(code, timeout=900, OPENBLAS_NUM_THREADS="2")) < 1e-8
