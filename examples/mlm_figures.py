"""Redraw Figures 1 and 2 of the MLM paper. Writes figure_1.png and figure_2.png.

Each shows the data, AMSE(δ) and MSE(y) for every N and K, and the best model's predictions.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np

from minlearn import MLMClassifier, MLMRegressor, datasets, pairwise_distances

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="stop at N = 64")
LARGEST = 6 if parser.parse_args().quick else 12
PAPER = {
    "references": "random",
    "output_references": "paired",
    "alpha": 0,
    "solver": "lm",
    "scaling": None,
}


def error_maps(X, y, X_test, y_test):
    """Return AMSE(δ) and MSE(y) at K, N = 2, 4, 8 ..., with classes coded 0 and 1."""
    maps = np.full((2, LARGEST, LARGEST), np.nan)
    for n in range(LARGEST):
        for k in range(n + 1):
            model = MLMRegressor(2 ** (k + 1), **PAPER).fit(X[: 2 ** (n + 1)], y[: 2 ** (n + 1)])
            true = pairwise_distances(y_test[:, None], model.output_references_)
            maps[0, k, n] = np.mean((model.predict_distances(X_test) - true) ** 2)
            maps[1, k, n] = np.mean((model.predict(X_test) - y_test) ** 2)
    return maps


def draw(number, Model, X, y):
    (X, X_test), (y, y_test) = np.split(X, 2), np.split(y, 2)
    maps, powers = error_maps(X, y, X_test, y_test), np.arange(1, LARGEST + 1)
    figure, axes = plt.subplots(1, 4, figsize=(16, 3.7), layout="constrained")
    axes[0].scatter(*X.T, c=y, s=4)
    axes[0].set_title("training data")
    for ax, errors, title in zip(axes[1:3], maps, ("AMSE(δ)", "MSE(y)"), strict=True):
        mesh = ax.pcolormesh(powers, powers, errors, norm="log", vmax=np.nanquantile(errors, 0.9))
        ax.plot(powers, 1 + np.nanargmin(errors, axis=0), "r.")
        k, n = np.add(np.unravel_index(np.nanargmin(errors), errors.shape), 1)
        ax.plot(n, k, "wo", fillstyle="none", markersize=14)
        ax.set(xlabel="log₂ N", ylabel="log₂ K", title=title)
        figure.colorbar(mesh)
    guess = Model(2**k, **PAPER).fit(X[: 2**n], y[: 2**n]).predict(X_test)
    axes[3].scatter(*X_test.T, c=guess, s=4)
    axes[3].set_title(f"predictions, N = {2**n}, K = {2**k}")
    figure.savefig(f"figure_{number}.png", dpi=75)

    guess = Model(256, **PAPER).fit(X, y).predict(X_test)
    return np.mean((guess - y_test) ** 2)


print("With N = 4,096 and K = 256:")
print(f"smoothed parity, MSE {draw(1, MLMRegressor, *datasets.make_smoothed_parity()):.4f}")
print(f"Tai Chi, accuracy {1 - draw(2, MLMClassifier, *datasets.make_tai_chi()):.1%}")
