"""Speed beside other libraries, each ratio from one run. Name sections to run only those."""

import os
import subprocess
import sys
import tempfile

import numpy as np
from common import PAPER, header, load, row, run, seconds, smooth, standardized
from scipy.linalg import blas
from scipy.optimize import least_squares
from scipy.spatial.distance import cdist
from sklearn import cluster, metrics
from sklearn.datasets import make_blobs
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import kneighbors_graph

import minlearn


def compare(work, ours, peer, theirs, target=""):
    row(work, ours, peer, theirs, f"{theirs / ours:.2f}×", target)


def mlm():
    X, y = smooth(20_000)
    model = minlearn.MLMRegressor(1000, **PAPER).fit(X, y)
    R, t = model.references_, model.output_references_
    fit = seconds(lambda: model.fit(X, y), 5)
    pinv = seconds(lambda: np.linalg.pinv(cdist(X, R)) @ cdist(y[:, None], t), 2)
    D, work = cdist(X, R), "MLM fit, 20,000 × 8, K = 1,000"
    compare(work, fit, "`cdist` + `pinv`", pinv, "8×")
    compare(work, fit, "bare `syrk`", seconds(lambda: blas.dsyrk(1.0, D.T), 5), "0.5×")
    product = seconds(lambda: blas.dgemm(1.0, D[:1000].T, D.T), 5)
    predict = seconds(lambda: model.predict(X), 5)
    compare("Predict 20,000 rows", predict, "bare D·B", product, "0.71×")

    model.set_params(output_references="auto").fit(X, y)
    t, deltas = model.output_references_[:, 0], model.predict_distances(X)

    def per_query():
        for d in deltas:
            least_squares(
                lambda p, d=d: (p - t) ** 2 - d**2,
                [t.mean()],
                jac=lambda p: 2 * (p - t)[:, None],
                method="lm",
            )

    work, peer = 'The same, `output_references="auto"`', "`least_squares` per query"
    compare(work, seconds(lambda: model.predict(X), 9), peer, seconds(per_query, 1), "150×")


def distances():
    for n_features, target in ((8, "2.5×"), (32, "1.5×"), (128, "1.2×")):
        X = smooth(20_000, n_features)[0]
        ours, scipy, sklearn = (
            seconds(lambda f=f, X=X: f(X, X[:1000]), 5)
            for f in (minlearn.pairwise_distances, cdist, metrics.pairwise_distances)
        )
        peer = "`cdist`" if scipy < sklearn else "scikit-learn"
        compare(
            f"Distances, 20,000 × 1,000 × {n_features}", ours, peer, min(scipy, sklearn), target
        )


def script(code, **environment):
    result = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, check=True, capture_output=True
    )
    return result.stdout


def startup():
    code = (
        "import numpy; from {} import {} as Model\n"
        "X = numpy.random.default_rng(0).normal(size=(300, 8))\n"
        "Model().fit(X, X[:, 0] * X[:, 1]).predict(X)"
    )
    ours = code.format("minlearn", "MLMRegressor")
    theirs = seconds(lambda: script(code.format("sklearn.kernel_ridge", "KernelRidge")), 5)
    with tempfile.TemporaryDirectory() as cache:
        first = seconds(lambda: script(ours, NUMBA_CACHE_DIR=cache), 1)
        warm = seconds(lambda: script(ours, NUMBA_CACHE_DIR=cache), 5)
    compare("Whole script, 300 rows", warm, "`KernelRidge`", theirs, "1×")
    compare("The same, very first run", first, "`KernelRidge`", theirs, "0.2×")


def exact_pair(gamma, alpha):
    ours = minlearn.RLSRegressor(gamma=gamma, alpha=alpha, fit_intercept=False, n_references=1.0)
    return ours, KernelRidge(kernel="rbf", gamma=gamma, alpha=alpha)


def rls():
    from himalaya.kernel_ridge import KernelRidgeCV

    X, y = smooth(20_000)
    models = [model.fit(X[:5000], y[:5000]) for model in exact_pair(0.1, 0.1)]
    ours, theirs = (seconds(lambda m=m: m.predict(X)) for m in models)
    compare("RBF predict, 20,000 × 5,000 × 8", ours, "`KernelRidge`", theirs, "4×")

    alphas, data = np.logspace(-5, 2, 20), (X[:2000], y[:2000])
    grid = seconds(lambda: GridSearchCV(models[1], {"alpha": alphas}).fit(*data), 1)
    other = KernelRidgeCV(alphas, kernel="rbf", kernel_params={"gamma": 0.1}, warn=False)
    for work, alpha in (
        ('Choosing `alpha`, N = 2,000: `"auto"`', "auto"),
        ("The same, from the 20 values", alphas),
    ):
        ours = seconds(lambda alpha=alpha: exact_pair(0.1, alpha)[0].fit(*data))
        compare(work, ours, "`GridSearchCV`, 20 values", grid, "10×")
    compare(work, ours, "himalaya's `KernelRidgeCV`", seconds(lambda: other.fit(*data), 1))

    ours, theirs = (seconds(lambda m=m: m.fit(X[:10_000], y[:10_000]), 2) for m in models)
    compare("Exact fit, 10,000 × 8", ours, "`KernelRidge`", theirs, "1.7×")


def real_exact():
    for name in ("power_plant", "kin8nm"):
        X, y = load(f"regression/{name}")
        (X,), models = standardized(X), exact_pair(1 / X.shape[1], 0.1)
        ours, theirs = (seconds(lambda m=m, X=X, y=y: m.fit(X, y), 2) for m in models)
        gap = np.abs(models[0].predict(X[:2000] + 0.1) - models[1].predict(X[:2000] + 0.1)).max()
        compare(f"Exact fit, {name} (within {gap:.0e})", ours, "`KernelRidge`", theirs, "4×")


def kmeans():
    import faiss

    for n, d, k, target in (
        (200_000, 2, 100, "2.5×"),
        (200_000, 8, 256, "2.5×"),
        (50_000, 64, 256, "1.3×"),
    ):
        X, _ = make_blobs(n, d, centers=k // 8, random_state=0)  # so few that it settles slowly
        settings = {"n_clusters": k, "init": X[:k], "n_init": 1, "max_iter": 50, "tol": 0}
        models = minlearn.KMeans(**settings), cluster.KMeans(**settings)
        ours, theirs = (seconds(lambda m=m, X=X: m.fit(X)) for m in models)
        steps = f"{models[0].n_iter_} and {models[1].n_iter_} steps"
        work, single = f"k-means, {n:,} × {d}, k = {k}", X.astype(np.float32)
        compare(f"{work} ({steps})", ours, "scikit-learn", theirs, target)
        other = faiss.Kmeans(d, k, niter=50, max_points_per_centroid=n)
        theirs = seconds(lambda m=other, X=single, k=k: m.train(X, init_centroids=X[:k]), 2)
        compare(work, ours, "faiss (float32)", theirs)


def laplacian():
    from scipy.sparse.csgraph import laplacian as laplacian_of

    X, y = minlearn.datasets.make_two_moons(noise=0.15)
    known = np.isin(np.arange(len(y)), np.random.default_rng(0).choice(len(y), 25, replace=False))
    model = minlearn.LapRLSRegressor(
        gamma=2.0, alpha=1e-4, graph_alpha=1.0, n_neighbors=10, graph_power=1,
        edge_weights="binary", fit_intercept=False, n_references=1.0,
    )  # fmt: skip
    ours = seconds(lambda: model.fit(X, np.where(known, y, np.nan)), 5)

    def system():
        K, W = metrics.pairwise.rbf_kernel(X, gamma=2.0), kneighbors_graph(X, 10)
        L = laplacian_of(W.maximum(W.T), normed=True).tocsr()
        return known[:, None] * K + 1e-4 * np.eye(len(X)) + L @ K, K

    A, K = system()
    gap = np.abs(K @ np.linalg.solve(A, known * y) - model.transduction_).max()
    whole = seconds(lambda: np.linalg.solve(system()[0], known * y))
    work = f"LapRLS, 3,258 moons points (within {gap:.0e})"
    compare(work, ours, "NumPy, building and solving", whole, "2×")
    solve = seconds(lambda: np.linalg.solve(A, known * y))
    compare(work, ours, "`numpy.linalg.solve` alone", solve)


def floors():
    """Each job beside the one step that it cannot do without."""
    X, y = smooth(200_000)
    block, values = np.ones((2000, 1000)), -np.linspace(0, 9, 20_000)
    syrk = 100 * seconds(lambda: blas.dsyrk(1.0, block.T), 9)
    rls = minlearn.RLSRegressor(gamma=0.1, alpha=0.1, n_references=1000)
    compare("RLS fit, 200,000 rows, K = 1,000", seconds(lambda: rls.fit(X, y)), "`syrk`", syrk)
    mlm = minlearn.MLMRegressor(500, alpha=0.1, scaling="standard")
    syrk = 50 * seconds(lambda: blas.dsyrk(1.0, block.reshape(-1, 500).T), 9)
    compare("MLM fit, 200,000 rows, K = 500", seconds(lambda: mlm.fit(X, y)), "`syrk`", syrk)
    ours = seconds(lambda: minlearn.pairwise_distances(X[:20_000], X[:1000]), 5)
    fill = seconds(lambda: np.ones((20_000, 1000)), 5)
    compare("Distances, 20,000 × 1,000 × 8", ours, "`numpy.ones` of that size", fill)
    ours, exp = seconds(lambda: rls.predict(X[:100_000])), seconds(lambda: np.exp(values), 99)
    compare("RBF predict, 10⁸ kernel values", ours, "`numpy.exp` on two cores", 2500 * exp)


def threads():
    jobs = {
        "MLM fit": "model.fit(X, y)",
        "MLM predict": "model.predict(X)",
        "Default MLM, 20,000 rows": "minlearn.MLMRegressor().fit(X, y).predict(X[:5000])",
        "Distances": "minlearn.pairwise_distances(X, X[:1000])",
        "k-means": "minlearn.KMeans(256, init=X[:256], max_iter=50, tol=0).fit(X)",
    }
    setup = (
        "import minlearn; from common import PAPER, seconds, smooth; X, y = smooth(20_000)\n"
        "model = minlearn.MLMRegressor(1000, **PAPER).fit(X, y)\n"
    )
    code = setup + "".join(f"print(seconds(lambda: {job}, 5))\n" for job in jobs.values())
    one, two = (
        script(code, NUMBA_NUM_THREADS=n, OPENBLAS_NUM_THREADS=n, PYTHONPATH=sys.path[0]).split()
        for n in "12"
    )
    for name, slow, fast in zip(jobs, one, two, strict=True):
        compare(f"{name}, two threads", float(fast), "one thread", float(slow))


if __name__ == "__main__":
    header("Work", "minlearn, s", "Beside", "Its time, s", "Speed-up", "Target")
    run([mlm, distances, startup, rls, real_exact, kmeans, laplacian, floors, threads])
