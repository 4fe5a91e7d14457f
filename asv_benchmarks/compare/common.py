"""Data, timing and tables for the side-by-side comparisons."""

import os
import sys
import time
from pathlib import Path

import numpy as np

PAPER = {
    "references": "random",
    "output_references": "paired",
    "alpha": 0,
    "solver": "lm",
    "scaling": None,
}


def data_folder():
    if "MINLEARN_DATA" not in os.environ:
        sys.exit("Set MINLEARN_DATA to the data folder that docs/data.md describes.")
    return Path(os.environ["MINLEARN_DATA"])


def load(name):
    """Return X and y of a set such as "regression/yacht"."""
    table = np.genfromtxt(data_folder() / f"{name}.csv.gz", delimiter=",", dtype=str)
    is_target = np.char.startswith(table[0], "target")
    values = table[1:].astype(float)
    return np.ascontiguousarray(values[:, ~is_target]), values[:, is_target].squeeze()


def split(X, y, seed, most=None):
    """Train on three quarters of the rows, or `most`; test on up to 5,000 others."""
    order = np.random.default_rng(seed).permutation(len(y))
    n_train = min(3 * len(y) // 4, most or len(y))
    train, test = order[:n_train], order[n_train : n_train + 5000]
    return X[train], y[train], X[test], y[test]


def standardized(X, *others):
    spread = np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
    return [(A - X.mean(axis=0)) / spread for A in (X, *others)]


def smooth(n_rows, n_features=8):
    """Return a synthetic regression problem."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features))
    return X, np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + 0.1 * rng.normal(size=n_rows)


def seconds(job, repeats=3):
    """Return the mean time. The first of several runs only warms the caches."""
    time.sleep(0.3)  # for other libraries' threads to stop spinning
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return float(np.mean(times[1:] or times))


def geometric_mean(values):
    return np.exp(np.log(values).mean(axis=0))


def row(*cells):
    """Print a row of a Markdown table."""
    texts = (
        (f"{cell:,.0f}" if 1000 <= cell < 1e5 else f"{cell:.3g}")
        if isinstance(cell, float)
        else str(cell)
        for cell in cells
    )
    print("| " + " | ".join(texts) + " |", flush=True)


def header(*names):
    print()
    row(*names)
    print("|" + "---|" * len(names))


def run(sections, others=()):
    """Run the sections named on the command line, or else all but the `others`."""
    by_name = {section.__name__: section for section in [*sections, *others]}
    if unknown := set(sys.argv[1:]) - set(by_name):
        sys.exit(f"No section {sorted(unknown)}. Choose among: {', '.join(by_name)}.")
    for name in sys.argv[1:] or list(by_name)[: len(sections)]:
        by_name[name]()
