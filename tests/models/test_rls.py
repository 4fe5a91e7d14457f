import naive
import numpy as np
import pytest
from helpers import PLAIN, close, compiled, problem
from scipy.spatial.distance import cdist
from sklearn.kernel_ridge import KernelRidge

from minlearn import KMeansRLSClassifier, KMeansRLSRegressor, MLMRegressor, RLSRegressor, datasets

P = [[0], [1]], [0, 3]


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "laplacian"])
@pytest.mark.parametrize("references", ["auto", np.arange(30)])
def test_equals_kernel_ridge(rng, kernel, references):
    (X, y), weights = problem(), rng.uniform(0, 3, 30)
    Y, settings = (
        np.c_[y, y**2],
        {"kernel": kernel, "gamma": 0.3, "alpha": 0.2, "degree": 2, "coef0": 0.5},
    )
    model = RLSRegressor(fit_intercept=False, references=references, **settings).fit(X, Y, weights)
    close(model.predict(X + 0.3), KernelRidge(**settings).fit(X, Y, weights).predict(X + 0.3), 1e-7)


def test_callable_and_precomputed_kernels():
    X, y = problem()
    expected = RLSRegressor(gamma=0.3).fit(X, y).predict(X + 0.3)
    close(
        RLSRegressor(lambda A, B: naive.rbf(A, B, 0.3)).fit(X, y).predict(X + 0.3), expected, 1e-7
    )
    model = RLSRegressor("precomputed").fit(naive.rbf(X, X, 0.3), y)
    close(model.predict(naive.rbf(X + 0.3, X, 0.3)), expected, 1e-7)
    with pytest.raises(ValueError, match="returned shape"):
        RLSRegressor(lambda A, B: 1.0).fit(X, y)
    with pytest.raises(ValueError, match="indefinite"):
        RLSRegressor(lambda A, B: np.tanh(A @ B.T - 1)).fit(X, y)


@pytest.mark.parametrize("kernel", ["rbf", "distance"])
def test_intercept_is_free(rng, kernel):
    (X, y), weights = problem(), rng.uniform(0.5, 2, 30)
    k = (lambda A: naive.rbf(A, X, 0.3)) if kernel == "rbf" else (lambda A: -cdist(A, X))
    coef, intercept = naive.bordered(k(X), y + 100, 0.2, weights)
    model = RLSRegressor(kernel, gamma=0.3, alpha=0.2).fit(X, y + 100, weights)
    close(model.predict(X + 0.3), k(X + 0.3) @ coef + intercept)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize(("gamma", "alpha"), [(0.5, 0.1), (0.01, 1e-6)])
def test_reduced_route_is_nystroem(rng, intercept, gamma, alpha):
    (X, y), weights = problem(n_rows=80), rng.uniform(0.5, 2, 80)
    model = RLSRegressor(gamma=gamma, alpha=alpha, fit_intercept=intercept, n_references=20)
    R = model.fit(X, y, weights).references_
    coef, b = naive.penalized(
        naive.rbf(X, R, gamma), naive.rbf(R, R, gamma), y, alpha, weights, intercept
    )
    close(model.predict(X + 0.3), naive.rbf(X + 0.3, R, gamma) @ coef + b, 1e-7)


@pytest.mark.parametrize("references", ["auto", [0, 3, 5, 8, 9]])
@pytest.mark.parametrize(
    "model",
    [
        RLSRegressor(gamma=0.4),
        RLSRegressor(gamma=0.4, fit_intercept=False),
        RLSRegressor("distance", scaling=None),
        MLMRegressor(scaling=None),
    ],
    ids=repr,
)
def test_leave_one_out_equals_refitting(rng, model, references):
    (X, y), weights = problem(n_rows=16), rng.uniform(0.5, 2, 16)
    X[15], weights[14] = X[1], 0  # a twin, which leaves with its row
    y[[2, 4]], y[[6, 7]] = 3, -3  # no one row sets the range of the output references
    loo = model.set_params(alpha=[0.3], references=references).fit(X, y, weights).loo_predictions_
    model.set_params(alpha=0.3)
    refits = [model.fit(X, y, weights * (row != X).any(axis=1)).predict([row])[0] for row in X]
    close(loo, refits, 1e-7)


def test_small_cases():
    close(RLSRegressor(**PLAIN).fit(*P).predict([[0], [1], [2]]), [0.4, 1.4, 0.775])
    X, settings = np.array([[0], [1], [2]]), PLAIN | {"alpha": [1]}
    for kernel, rows in (("rbf", X), ("precomputed", naive.rbf(X, X, np.log(2)))):
        close(
            RLSRegressor(kernel, **settings).fit(rows, [0, 3, 0]).loo_predictions_,
            [0.775, 0, 0.775],
        )
    close(RLSRegressor(alpha=0).fit([[0], [0], [1]], [1, 3, 5]).predict([[0], [1]]), [2, 5])
    whole, real = (RLSRegressor(**PLAIN | {"alpha": a}).fit(*P) for a in ([1, 4], [1.0, 4.0]))
    close(whole.predict(X), real.predict(X), 0)


def test_singular_system_gives_least_squares():
    X, y = problem()
    model = RLSRegressor("linear", alpha=0, fit_intercept=False, scaling=None).fit(X, y)
    close(model.predict(X), X @ np.linalg.lstsq(X, y, rcond=None)[0])


def loo_error(X, y, **settings):
    return np.mean((RLSRegressor(scaling=None, **settings).fit(X, y).loo_predictions_ - y) ** 2)


def test_a_long_list_gives_its_best(rng):
    (X, y), alphas = problem(), np.logspace(-6, 2, 20)
    errors = [loo_error(X, y, gamma=0.2, alpha=[alpha]) for alpha in alphas]
    assert RLSRegressor(gamma=0.2, alpha=alphas).fit(X, y).alpha_ == alphas[np.argmin(errors)]
    close(loo_error(X, y, gamma=0.2, alpha=alphas), min(errors))


@compiled
@pytest.mark.parametrize(("frequency", "noise"), [(1, 1e-3), (1, 2), (150, 0.05)])
def test_search_widens_to_the_best(rng, frequency, noise):
    X = rng.random((250, 1))
    y = np.sin(frequency * X[:, 0]) + noise * rng.normal(size=250)
    best = min(
        loo_error(X, y, gamma=g, alpha=np.logspace(-8, 3, 23)) for g in np.logspace(-2, 5, 15)
    )
    assert loo_error(X, y) <= 1.05 * best


def test_kmeans_rls_is_rls_on_the_centres():
    X, y = problem()
    model = KMeansRLSRegressor(6, gamma=0.5, alpha=0.1).fit(X, y)
    Phi, Omega = (naive.rbf(A, model.cluster_centers_, 0.5) for A in (X, model.cluster_centers_))
    coef, intercept = naive.penalized(Phi, Omega, y, 0.1, np.ones(30), True)
    close(model.predict(X), Phi @ coef + intercept)


def test_kmeans_rls_shares_centres_among_classes():
    X, y = [[0], [2], [10], [12], [1000], [1002], [5]], [0, 0, 0, 0, 1, 1, 2]
    close(np.sort(KMeansRLSClassifier(5).fit(X, y).cluster_centers_[:, 0]), [1, 5, 11, 1000, 1002])
    close(
        np.sort(KMeansRLSClassifier(2, per_class=False).fit(X, y).cluster_centers_[:, 0]),
        [5.8, 1001],
    )
    with pytest.warns(UserWarning, match="more than the 7 distinct rows"):
        assert KMeansRLSClassifier(9).fit(X, y).n_clusters_ == 7


@compiled
@pytest.mark.parametrize(("noise", "k", "published"), [(0.05, 34, 99.94), (0.25, 78, 99.48)])
def test_kmeans_rls_on_the_moons(noise, k, published):
    scores = [
        KMeansRLSClassifier(k, scaling=None, random_state=seed)
        .fit(*datasets.make_two_moons(noise=noise, random_state=seed))
        .score(*datasets.make_two_moons(noise=noise, random_state=100 + seed))
        for seed in range(5)
    ]
    assert 100 * np.mean(scores) >= published - 0.15


def test_a_regressor_on_few_rows_finds_the_column_that_matters(rng):
    X = rng.random((520, 4))
    y = np.sin(8 * X[:, 0])
    model = RLSRegressor().fit(X[:20], y[:20])
    assert model.score(X[20:], y[20:]) > 0.95
