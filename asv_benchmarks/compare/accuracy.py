"""Default models beside tuned peers, on the public data sets. Name sections to run only those."""

import time
from pathlib import Path

import numpy as np
from common import data_folder, header, load, row, run, split, standardized
from sklearn import ensemble, gaussian_process, metrics, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.semi_supervised import LabelSpreading

import minlearn

SEEDS = range(3)
CHART = Path(__file__).parents[2] / "docs" / "accuracy.png"
# The best mean MSE among the six methods of the MLM paper's Table 1.
TABLE_1 = {
    "breast_cancer": 1.1e3,
    "boston": 11.0,
    "servo": 0.48,
    "abalone": 4.5,
    "stocks": 0.41,
    "auto_price": 1e7,
}


def tuned_svm(n_features, classes, n_jobs=None):
    costs = [1, 10, 100, 1000] if classes else [0.1, 1, 10, 100]
    grid = {"C": costs, "gamma": np.array([0.1, 0.3, 1, 3]) / n_features}
    if classes:
        return make_pipeline(StandardScaler(), GridSearchCV(svm.SVC(), grid, cv=5, n_jobs=n_jobs))
    search = GridSearchCV(svm.SVR(), grid, cv=5, n_jobs=n_jobs, scoring="neg_mean_squared_error")
    return TransformedTargetRegressor(
        make_pipeline(StandardScaler(), search), transformer=StandardScaler()
    )


def contestants(n_features, classes):
    kind = "Classifier" if classes else "Regressor"
    models = {
        "MLM": getattr(minlearn, "MLM" + kind)(),
        "SVM": tuned_svm(n_features, classes, n_jobs=-1),
        "Boosting": getattr(ensemble, "HistGradientBoosting" + kind)(random_state=0),
        "Extra trees": getattr(ensemble, "ExtraTrees" + kind)(random_state=0),
    }
    if not classes:
        kernel = ConstantKernel() * RBF(np.sqrt(n_features)) + WhiteKernel(0.1)
        process = gaussian_process.GaussianProcessRegressor(kernel, normalize_y=True)
        models["GP"] = make_pipeline(StandardScaler(), process)
    return models


def data_sets(classes):
    for folder in ["classification"] if classes else ["paper", "regression"]:
        for path in sorted((data_folder() / folder).glob("*.csv.gz")):
            name = path.name.removesuffix(".csv.gz")
            X, y = load(f"{folder}/{name}")
            if y.ndim == 1:
                yield name, X, y


def error(guess, y, classes):
    return float(np.mean(guess != y) if classes else np.mean((guess - y) ** 2))


def trial(models, data, classes):
    """Fit each model; return their errors and their times."""
    X, y, X_test, y_test = data
    errors, times = [], []
    for model in models.values():
        start = time.perf_counter()
        model.fit(X, y)
        times.append(time.perf_counter() - start)
        errors.append(error(model.predict(X_test), y_test, classes))
    return errors, times


def honesty(models, data, classes):
    X, y, X_test, y_test = data
    if not classes:
        low, high = models["MLM"].predict_interval(X_test)
        return [100 * np.mean((low <= y_test) & (y_test <= high))]
    calibrated = CalibratedClassifierCV(models["SVM"][-1].best_estimator_, ensemble=False)
    theirs = make_pipeline(StandardScaler(), calibrated).fit(X, y).predict_proba(X_test)
    ours = models["MLM"].predict_proba(X_test)
    gap = ours.max(axis=1).mean() - models["MLM"].score(X_test, y_test)
    return [100 * gap, metrics.log_loss(y_test, ours), metrics.log_loss(y_test, theirs)]


def summarize(errors):
    """Print the geometric mean of our error over each peer's; return the ratios."""
    ratios = np.array(errors)[:, :1] / np.array(errors)[:, 1:]
    row("**MLM ÷ peer**", "", *(f"**{mean:.3f}**" for mean in np.exp(np.log(ratios).mean(axis=0))))
    return ratios


def small():
    """At most 1,200 training rows, three seeds."""
    results = {}
    for classes in (False, True):
        peers = list(contestants(1, classes))
        extra = (
            ["Confidence − accuracy, points", "Log loss", "SVC's log loss"]
            if classes
            else ["90% interval covers, %"]
        )
        header("Error rate" if classes else "MSE", *peers, *extra)
        errors = []
        for name, X, y in data_sets(classes):
            runs = []
            for seed in SEEDS:
                models, data = contestants(X.shape[1], classes), split(X, y, seed, 1200)
                scores, _ = trial(models, data, classes)
                runs.append([*scores, *honesty(models, data, classes)])
            means = np.mean(runs, axis=0)
            row(name, *means)
            errors.append(means[: len(peers)])
        results["Classification error" if classes else "Regression MSE"] = (
            peers[1:],
            summarize(errors),
        )
    draw(results)


def draw(results):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(1, 2, figsize=(10, 2.9), sharex=True, layout="constrained")
    for ax, (title, (peers, ratios)) in zip(axes, results.items(), strict=True):
        for place, values in enumerate(ratios.T):
            mean = np.exp(np.log(values).mean())
            ax.plot(values, np.full(len(values), place), "o", color="tab:blue", alpha=0.35)
            ax.plot(mean, place, "|", color="tab:red", markersize=22, markeredgewidth=3)
            ax.annotate(f"{mean:.2f}", (mean, place - 0.27), ha="center", color="tab:red")
        ax.axvline(1, color="black", linewidth=0.8)
        ax.set(
            xscale="log", ylim=(len(peers) - 0.5, -0.7), title=f"{title}, {len(ratios)} data sets"
        )
        ax.set_yticks(range(len(peers)), [{"SVM": "Tuned SVM"}.get(p, p) for p in peers])
        ax.set_xticks(ticks := [0.05, 0.1, 0.25, 0.5, 1, 2], map(str, ticks))
        ax.set_xlabel("default MLM's error ÷ peer's (left of 1 is better)")
        ax.minorticks_off()
    figure.savefig(CHART, dpi=100)


def full():
    """Three quarters of each larger set, one seed. The SVM's search is run on up to 3,000 rows."""
    for classes in (False, True):
        names = ["MLM", "SVM", "Boosting", "Extra trees"]
        header(
            "Error rate" if classes else "MSE", *names, "Rows", *(f"{name}, s" for name in names)
        )
        errors = []
        for name, X, y in data_sets(classes):
            if 3 * len(y) // 4 > 1200:
                models, data = contestants(X.shape[1], classes), split(X, y, 0)
                models = {key: models[key] for key in names} | {"SVM": SearchThenRefit(classes)}
                scores, times = trial(models, data, classes)
                row(name, *scores, f"{len(data[1]):,}", *times)
                errors.append(scores)
        summarize(errors)


class SearchThenRefit:
    """The SVM, searched on a part of the rows and refitted on them all."""

    def __init__(self, classes):
        self.classes = classes

    def fit(self, X, y):
        self.model = tuned_svm(X.shape[1], self.classes, n_jobs=-1).fit(X[:3000], y[:3000])
        if len(X) > 3000:
            fitted = self.model if self.classes else self.model.regressor_
            template = self.model if self.classes else self.model.regressor
            template.steps[-1] = ("svm", fitted[-1].best_estimator_)
            self.model.fit(X, y)

    def predict(self, X):
        return self.model.predict(X)


def table_1():
    header("MSE on the paper's splits", "`MLMRegressor()`", "The paper's best method")
    for name, best in TABLE_1.items():
        X, y = load(f"paper/{name}")
        splits = np.load(data_folder() / "paper" / f"{name}_splits.npz")
        errors = [
            error(minlearn.MLMRegressor().fit(X[train], y[train]).predict(X[test]), y[test], False)
            for train, test in zip(splits["train"], splits["test"], strict=True)
        ]
        row(name, float(np.mean(errors)), best)


def several_targets():
    header("MSE ÷ variance", "One model", "One for each target", "Ratio")
    for name in ("energy", "jura", "water_quality"):
        runs = []
        for seed in SEEDS:
            X, Y, X_test, Y_test = split(*load(f"regression/{name}"), seed)
            joint = minlearn.MLMRegressor().fit(X, Y).predict(X_test)
            apart = np.transpose([minlearn.MLMRegressor().fit(X, y).predict(X_test) for y in Y.T])
            runs.append(
                [np.mean((guess - Y_test) ** 2 / Y.var(axis=0)) for guess in (joint, apart)]
            )
        joint, apart = np.mean(runs, axis=0)
        row(name, joint, apart, joint / apart)


def hard_cases():
    """Problems on which learning a metric is most tempted by noise."""
    rng = np.random.default_rng(0)
    for n_rows in (200, 800):
        X = rng.normal(size=(n_rows + 3000, 20))
        noise = rng.normal(size=len(X))
        radius = (X**2).sum(axis=1) - 19.3 + 4 * noise
        yield (
            f"sum of 20 features + noise, {n_rows} rows",
            X,
            X.sum(axis=1) + 4 * noise,
            False,
            n_rows,
        )
        yield f"radius of 20 features + noise, {n_rows} rows", X, radius, False, n_rows
        yield f"sign of that sum, {n_rows} rows", X, X.sum(axis=1) + 4 * noise > 0, True, n_rows
        yield f"sign of that radius, {n_rows} rows", X, radius > 0, True, n_rows
    for name in (
        "regression/concrete",
        "paper/boston",
        "classification/vehicle",
        "classification/sonar",
    ):
        X, y = load(name)
        X = np.c_[X, rng.normal(size=(len(X), 50))]
        yield f"{name.split('/')[1]} + 50 noise columns", X, y, name.startswith("class"), 1200


def scaling():
    header("Error", '`"auto"`', '`"standard"`', "Ratio")
    real = [(*item, classes, 1200) for classes in (False, True) for item in data_sets(classes)]
    for name, X, y, classes, n_rows in [*hard_cases(), *real]:
        Model = minlearn.MLMClassifier if classes else minlearn.MLMRegressor
        models = {choice: Model(scaling=choice) for choice in ("auto", "standard")}
        auto, plain = np.mean([trial(models, split(X, y, s, n_rows), classes)[0] for s in SEEDS], 0)
        row(name, auto, plain, auto / plain)


def few_label_errors(X, y, labeled):
    few, hidden = np.full(len(y), -1), np.setdiff1d(np.arange(len(y)), labeled)
    few[labeled] = y[labeled]
    guesses = [
        minlearn.LapRLSClassifier().fit(X, few).transduction_,
        minlearn.RLSClassifier().fit(X[labeled], y[labeled]).predict(X),
        *(
            LabelSpreading("knn", n_neighbors=k, alpha=a, max_iter=1000).fit(X, few).transduction_
            for k in (5, 10, 50)
            for a in (0.2, 0.9)
        ),
    ]
    return [100 * error(guess[hidden], y[hidden], True) for guess in guesses]


def misleading(rng):
    """Problems whose clusters run across the classes."""
    X = rng.normal(size=(1000, 2)) * [3, 0.15] + np.outer(rng.integers(4, size=1000), [0, 2])
    yield "stripes across the boundary", X, X[:, 0] > 0
    X = rng.normal(size=(1000, 10)) + 4 * rng.normal(size=(6, 10))[rng.integers(6, size=1000)] * (
        np.arange(10) > 0
    )
    yield "clusters in the idle features", X, X[:, 0] > 0
    X = minlearn.datasets.make_two_moons(noise=0.1, n_angles=56)[0]
    yield "moons cut down the middle", X, X[:, 0] > 0.8


def few_labels():
    header(
        "Error with 50 labels, %",
        "`LapRLSClassifier()`",
        "Labels-only RLS",
        "Best of six `LabelSpreading`",
    )
    problems = []
    for name in ("g50c", "uspst"):
        X, y = load(f"ssl/{name}")
        splits = np.load(data_folder() / "ssl" / f"{name}_splits.npz")["labeled"]
        problems.append((name, X, np.unique(y, return_inverse=True)[1], splits))
    rng = np.random.default_rng(0)
    for name, X, y in misleading(rng):
        problems.append(
            (
                name,
                *standardized(X),
                y.astype(int),
                [rng.choice(len(y), 50, False) for _ in range(10)],
            )
        )
    for name, X, y, splits in problems:
        means = np.mean([few_label_errors(X, y, labeled) for labeled in splits], axis=0)
        row(name, means[0], means[1], means[2:].min())


if __name__ == "__main__":
    run([small, full, table_1, several_targets, scaling, few_labels])
