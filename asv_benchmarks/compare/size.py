"""Time and memory on many rows. Each job runs in a new process, so that its peak is its own."""

import multiprocessing
import resource
import sys
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
from common import header, row, run, seconds, smooth

import minlearn


def peak_megabytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1e6 if sys.platform == "darwin" else 1e3)


def apart(job, *arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(job, arguments)


def fit_nystroem(ours):
    X, y = smooth(100_000)
    if ours:
        model = minlearn.RLSRegressor(gamma=0.1, alpha=0.1, n_references=1000)
    else:
        from sklearn.kernel_approximation import Nystroem
        from sklearn.linear_model import Ridge
        from sklearn.pipeline import make_pipeline

        model = make_pipeline(Nystroem(gamma=0.1, n_components=1000), Ridge(0.1))
    return seconds(lambda: model.fit(X, y)), peak_megabytes()


def nystroem():
    row("RLS, 100,000 rows, 1,000 references", *apart(fit_nystroem, True))
    row("`Nystroem` + `Ridge`, the same", *apart(fit_nystroem, False))


def fit_exact():
    X, y = smooth(10_000)
    model = minlearn.RLSRegressor(gamma=0.1, alpha=0.1, n_references=1.0)
    return seconds(lambda: model.fit(X, y), 2), peak_megabytes()


def exact():
    row("Exact RLS, 10,000 rows (one N×N array is 800 MB)", *apart(fit_exact))


def fit_and_predict(n_rows):
    X, y = smooth(n_rows)
    return seconds(lambda: minlearn.MLMRegressor(500).fit(X, y).predict(X), 2), peak_megabytes()


def growth():
    for n_rows in (200_000, 2_000_000):
        work = f"`MLMRegressor(500)`, fit and predict, {n_rows:,} rows"
        row(work, *apart(fit_and_predict, n_rows))


def fit_mapped(folder):
    X, y = (np.load(Path(folder, name), mmap_mode="r") for name in ("X.npy", "y.npy"))
    model = minlearn.MLMRegressor(500, scaling="standard").fit(X[:1000], y[:1000])
    tracemalloc.start()
    time = seconds(lambda: model.fit(X, y), 1)
    peak, allocated = peak_megabytes(), tracemalloc.get_traced_memory()[1] / 1e6
    return time, f"{peak:,.0f} with the 720 mapped; {allocated:.0f} allocated"


def write_mapped(folder):
    for name, values in zip("Xy", smooth(10_000_000), strict=True):
        np.save(Path(folder, name), values)


def mapped():
    with tempfile.TemporaryDirectory() as folder:
        apart(write_mapped, folder)
        work = '`MLMRegressor(500, scaling="standard")`, 10,000,000 rows from a memory map'
        row(work, *apart(fit_mapped, folder))


def fit_laplacian():
    X, y = minlearn.datasets.make_two_moons(noise=0.15, n_radii=50, n_angles=1000)
    few = np.where(np.random.default_rng(0).permutation(len(y)) < 100, y, -1)
    model = minlearn.LapRLSClassifier()
    return seconds(lambda: model.fit(X, few), 1), peak_megabytes(), model.score(X, y)


def laplacian():
    time, peak, score = apart(fit_laplacian)
    row(f"`LapRLSClassifier()`, 100,000 moons points, 100 labels ({score:.1%} right)", time, peak)


def fit_default(n_rows, n_features):
    X, y = smooth(n_rows + 5000, n_features)
    model = minlearn.MLMRegressor()
    minlearn.MLMRegressor().fit(X[:300], y[:300])  # load the compiled loops
    time = seconds(lambda: model.fit(X[5000:], y[5000:]), 1)
    peak, error = peak_megabytes(), np.mean((model.predict(X[:5000]) - y[:5000]) ** 2)
    with tempfile.TemporaryDirectory() as folder:
        minlearn.save(model, path := Path(folder, "model.npz"))
        return time, peak, error, path.stat().st_size / 1e6


def defaults():
    for n_rows, n_features in [*((n, 8) for n in (1200, 2400, 2401, 100_000, 10**6)), (30_000, 10)]:
        time, peak, error, size = apart(fit_default, n_rows, n_features)
        work = f"`MLMRegressor()`, {n_rows:,} rows × {n_features}"
        row(f"{work} (MSE {error:.4f}, file {size:.1f} MB)", time, peak)


def fit_unusual(n_rows, n_features, n_classes):
    X, y = smooth(n_rows, n_features)
    model = minlearn.MLMClassifier() if n_classes else minlearn.MLMRegressor()
    if n_classes:
        y = np.arange(n_rows) % n_classes
        X += np.random.default_rng(1).normal(size=(n_classes, n_features))[y]
    return seconds(lambda: model.fit(X, y), 2), peak_megabytes()


def unusual():
    row("`MLMRegressor()`, 1,000 rows × 5,000", *apart(fit_unusual, 1000, 5000, 0))
    row("`MLMClassifier()`, 10,000 rows × 20, 500 classes", *apart(fit_unusual, 10_000, 20, 500))


def dask():
    import dask.array as da
    from distributed import Client, wait

    X, y = smooth(1_000_000)
    model = minlearn.MLMRegressor(references=np.arange(1000), alpha=0.1, scaling="standard")
    row("MLM, 1,000,000 rows, 1,000 references", seconds(lambda: model.fit(X, y), 2), "")
    local = model.predict(X[:1000])
    with Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as client:
        lazy = [
            da.concatenate(
                [da.from_array(part, chunks=-1).persist() for part in np.split(values, 10)]
            )
            for values in (X, y)
        ]
        wait(lazy := client.persist(lazy))
        time = seconds(lambda: model.fit(*lazy), 2)
    gap = np.abs(model.predict(X[:1000]) - local).max()
    row(f"The same on two one-thread Dask workers (within {gap:.0e})", time, "")


if __name__ == "__main__":
    header("Work", "Time, s", "Peak memory, MB")
    run([nystroem, exact, growth, mapped, laplacian, defaults, unusual, dask])
