"""Redo the two-moons study of the k-means + RLS paper. Writes two_moons.png.

The paper gives neither its radii nor the law of its noise, so these moons are our reading of it.
Every method tunes itself on the training points, and its time includes that. LapRLS sees 25
labels; the others see them all.
"""

import argparse
import time
import warnings

import matplotlib.pyplot as plt
import numpy as np
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from minlearn import KMeansRLSClassifier, LapRLSClassifier, datasets

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="one seed, one noise level, fewer points")
QUICK = parser.parse_args().quick
CLUSTERS = {0.25: 78} if QUICK else {0.0: 42, 0.05: 34, 0.15: 36, 0.25: 78}
SEEDS, N_ANGLES = (1, 20) if QUICK else (5, 181)
warnings.filterwarnings("ignore", ".*unreached")


def searched(svc, **grid):
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    return make_pipeline(StandardScaler(), GridSearchCV(svc, grid, cv=folds))


def methods(noise, seed):
    return {
        "KM-RLS": KMeansRLSClassifier(CLUSTERS[noise], random_state=seed),
        "LapRLS": LapRLSClassifier(random_state=seed),
        "SVC, RBF": searched(SVC(), C=[1, 10, 100, 1000], gamma=[0.3, 1, 3, 10]),
        "SVC, poly 6": searched(
            SVC(kernel="poly", degree=6, coef0=1), C=[0.1, 1, 10, 100], gamma=[0.1, 0.3, 1]
        ),
    }


def fresh_points(noise, seed):
    """Return moons on a finer grid, so that even without noise the points are new."""
    return datasets.make_two_moons(noise=noise, n_radii=14, n_angles=400, random_state=100 + seed)


results, shown = {}, {}
for noise in CLUSTERS:
    for seed in range(SEEDS):
        X, y = datasets.make_two_moons(noise=noise, n_angles=N_ANGLES, random_state=seed)
        few = np.where(np.random.default_rng(seed).permutation(len(y)) < 25, y, -1)
        for name, model in (shown := methods(noise, seed)).items():
            start = time.perf_counter()
            model.fit(X, few if name == "LapRLS" else y)
            seconds = time.perf_counter() - start
            scores = 100 * model.score(X, y), 100 * model.score(*fresh_points(noise, seed))
            results.setdefault(name, {}).setdefault(noise, []).append((*scores, seconds))

figure, axes = plt.subplots(1, 5, figsize=(18, 3.3), layout="constrained")
across, up = np.meshgrid(np.linspace(-2.5, 4.1, 300), np.linspace(-1.5, 2.5, 200))
for ax, (name, model) in zip(axes, shown.items(), strict=False):
    print(f"\n{name:12}{'noise':>6}{'training %':>12}{'fresh %':>10}{'seconds':>10}")
    means = np.array([np.mean(runs, axis=0) for runs in results[name].values()])
    for noise, (training, fresh, seconds) in zip(CLUSTERS, means, strict=True):
        print(f"{noise:18}{training:12.2f}{fresh:10.2f}{seconds:10.2f}")
    regions = model.predict(np.c_[across.ravel(), up.ravel()]).reshape(up.shape)
    ax.contourf(across, up, regions, levels=1, cmap="coolwarm", alpha=0.25)
    ax.scatter(*X.T, c=y, s=2, cmap="coolwarm")
    ax.set_title(f"{name}, noise {noise}")
    axes[4].semilogx(means[:, 2], means[:, 1], "o", label=name)
axes[0].plot(*shown["KM-RLS"].cluster_centers_.T, "k+")
axes[1].plot(*X[few >= 0].T, "ko", markersize=4)
axes[4].set(xlabel="seconds to tune and fit", ylabel="% right on fresh points")
axes[4].legend()
figure.savefig("two_moons.png", dpi=75)
