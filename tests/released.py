"""Problems and settings whose answers were recorded with earlier releases. Never change them."""

import inspect

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

import minlearn as ml

PAPER = {"references": "random", "output_references": "paired", "alpha": 0, "scaling": None}
SPLINE = {"alpha": 0.1, "scaling": "standard"}
RBF = {"gamma": 0.5, "alpha": 0.1}
GRAPH = RBF | {"graph_alpha": 0.3, "n_neighbors": 5, "graph_power": 2}
METHODS = ("predict", "decision_function", "predict_proba", "predict_distances", "transform")

# name: (class, parameters, the form of the data)
EXPLICIT = {
    "paper": ("MLMRegressor", PAPER | {"n_references": 20}, "real"),
    "paper_exact": ("MLMRegressor", PAPER | {"n_references": 1.0}, "real"),
    "paper_cv": ("MLMRegressor", PAPER | {"n_references": "cv"}, "real"),
    "paper_classes": ("MLMClassifier", PAPER | {"n_references": 20, "solver": "lm"}, "classes"),
    "paired_past_64": ("MLMRegressor", PAPER | {"n_references": 66, "alpha": 0.1}, "real"),
    "maximin": ("MLMRegressor", SPLINE | {"n_references": 12, "references": "maximin"}, "real"),
    "kmeans_rows": ("MLMRegressor", SPLINE | {"n_references": 12, "references": "kmeans"}, "real"),
    "manhattan": ("MLMRegressor", SPLINE | {"metric": "manhattan", "n_references": 9}, "real"),
    "chebyshev": ("MLMRegressor", SPLINE | {"metric": "chebyshev"}, "real"),
    "cosine": ("MLMClassifier", {"metric": "cosine", "alpha": 0.1}, "classes"),
    "shared_references": ("MLMRegressor", SPLINE | {"output_references": 7}, "3 targets"),
    "six_targets": ("MLMRegressor", SPLINE | {"n_references": 8}, "6 targets"),
    "distances": ("MLMRegressor", {"metric": "precomputed", "alpha": 0.1}, "distances"),
    "balanced": ("MLMClassifier", SPLINE | {"class_weight": "balanced"}, "classes"),
    "multilabel": ("MLMClassifier", SPLINE | {"n_references": 8}, "multilabel"),
    "rbf": ("RLSRegressor", RBF, "3 targets"),
    "alpha_list": ("RLSRegressor", {"gamma": 0.5, "alpha": [1e-3, 0.1, 10]}, "real"),
    "reduced": ("RLSRegressor", RBF | {"n_references": 8}, "weighted"),
    "preconditioned": ("RLSRegressor", {"gamma": 0.01, "alpha": 1e-6, "n_references": 12}, "real"),
    "poly": ("RLSRegressor", RBF | {"kernel": "poly", "degree": 2, "coef0": 0.5}, "real"),
    "linear": ("RLSRegressor", SPLINE | {"kernel": "linear", "fit_intercept": False}, "real"),
    "laplacian": ("RLSRegressor", RBF | {"kernel": "laplacian"}, "real"),
    "matern32": ("RLSRegressor", RBF | {"kernel": "matern32"}, "real"),
    "matern52": ("RLSClassifier", RBF | {"kernel": "matern52"}, "classes"),
    "gram": ("RLSClassifier", {"kernel": "precomputed", "alpha": 0.1}, "gram"),
    "rls_multilabel": ("RLSClassifier", RBF, "multilabel"),
    "centres": ("KMeansRLSRegressor", RBF | {"n_clusters": 7, "scaling": "standard"}, "weighted"),
    "centres_by_class": ("KMeansRLSClassifier", RBF | {"n_clusters": 7}, "classes"),
    "graph": ("LapRLSRegressor", GRAPH | {"n_references": 15, "references": "random"}, "few real"),
    "graph_classes": ("LapRLSClassifier", GRAPH, "few classes"),
    "clusters": ("KMeans", {"n_clusters": 4}, "weighted"),
}
AUTOMATIC = {
    "three_targets": ("MLMRegressor", {"n_references": 12}, "3 targets"),
    "full_metric": ("MLMRegressor", {"n_references": 12, "scaling": "learned"}, "ridge"),
}
SAVED = [
    *AUTOMATIC,
    *("paired_past_64", "six_targets", "distances", "gram", "poly", "multilabel"),
    *("reduced", "preconditioned"),
]


def data(form):
    """Return the arguments of `fit`, those of a later batch, and rows to predict."""
    rng = np.random.default_rng(7)
    X = rng.normal(size=(90, 3))
    X[5], X[:, 2] = X[4], np.exp(X[:, 2])
    y = np.sin(X[:, 0]) + np.log(X[:, 2]) + 0.1 * rng.normal(size=90)
    classes, known = np.digitize(y, [-0.5, 0.5]), np.arange(90) % 3 == 0
    y = {
        "classes": classes,
        "gram": classes,
        "3 targets": np.c_[y, 50 * X[:, 1], X[:, 0] ** 2],
        "6 targets": np.c_[y, X, X[:, :2] ** 2],
        "multilabel": (X[:, :2] > 0).astype(int),
        "few real": np.where(known, y, np.nan),
        "few classes": np.where(known, classes, -1),
        "ridge": np.sin(2 * X[:, 0] + 2 * X[:, 1]),
    }.get(form, y)
    if form in ("distances", "gram"):
        X = cdist(X, X[:72]) if form == "distances" else np.exp(-cdist(X, X[:72]))
    weights = rng.uniform(0.5, 2, 72) if form == "weighted" else None
    return (X[:72], y[:72], weights), (X[72:87], y[72:87]), X[87:]


def answers(model, queries):
    found = {name: getattr(model, name)(queries) for name in METHODS if hasattr(model, name)}
    if hasattr(model, "predict_distances"):
        found["predict_distances"] = found["predict_distances"][:, ::7]
    return found


def signatures():
    """Describe the arguments of every public function, class and method."""
    public = {name: getattr(ml, name) for name in ml.__all__ if name != "datasets"}
    public |= {f"datasets.{name}": getattr(ml.datasets, name) for name in ml.datasets.__all__}
    for name, value in list(public.items()):
        if isinstance(value, type):
            methods = inspect.getmembers(value, inspect.isfunction)
            public |= {f"{name}.{m}": method for m, method in methods if not m.startswith("_")}
    return {
        name: [
            f"{'*' * (p.kind >= p.KEYWORD_ONLY)}{p.replace(annotation=p.empty)}"
            for p in inspect.signature(value).parameters.values()
        ]
        for name, value in public.items()
    }


# name: (class, rows, the form of y). These were saved by release 0.2.0, from `table`.
TABLES = {
    "frame": ("MLMRegressor", 120, "price"),
    "two_targets": ("MLMRegressor", 60, "two"),
    "kernel": ("RLSRegressor", 120, "price"),
    "large": ("MLMRegressor", 2500, "price"),
    "two_classes": ("MLMClassifier", 120, "dear"),
    "large_two_classes": ("MLMClassifier", 2500, "dear"),
}


def table(n_rows, form):
    """Return a raw table and its targets, then a later batch, then rows to predict."""
    rng, n = np.random.RandomState(3), n_rows + 46  # this generator's stream is frozen
    area, street, day = rng.uniform(30, 200, n).round(1), rng.randint(40, size=n), rng.rand(n)
    days = np.datetime64("2023-01-01") + (700 * day).astype(int)
    X = pd.DataFrame({"area": area, "street": np.char.add("é", street.astype(str)), "day": days})
    X.loc[3::17, "area"], X.loc[5::19, "street"] = np.nan, None
    logs = np.log(area) + np.sin(street) + np.sin(area * day / 4) / 2 + rng.normal(0, 0.2, n)
    y = {"price": np.exp(logs), "two": np.c_[logs, -area], "dear": logs > 4.7}[form]
    return (X[:n_rows], y[:n_rows]), (X[n_rows:-6], y[n_rows:-6]), X[-6:]


def error_bars(model, queries):
    if not hasattr(model, "predict_quantiles"):
        return {}
    quantiles = model.predict_quantiles(queries, [0.001, 0.1, 0.5, 0.95])
    return {"quantiles": quantiles, "std": model.predict(queries, return_std=True)[1]}


def table_answers(model, queries):
    found = answers(model, queries) | error_bars(model, queries)
    return found | {"importances": model.feature_importances_}


# name: (class, parameters, rows, the form of y). These were saved in format 3, from `shop`.
SHOPS = {
    "sales": ("MLMRegressor", {}, 100, "sales"),
    "visits": ("MLMRegressor", {"monotonic_cst": {"area": 1, "grade": 1}}, 100, "visits"),
    "tariff": ("MLMRegressor", {"loss": "poisson", "interaction_cst": "pairwise"}, 100, "visits"),
    "busy": ("MLMClassifier", {}, 100, "busy"),
    "tiers": ("MLMClassifier", {}, 100, "tiers"),
    "kernel_sales": ("RLSRegressor", {}, 100, "sales"),
    "many_sales": ("MLMRegressor", {}, 2500, "sales"),
}


def shop(n_rows, form):
    """Return a table with ordered levels, a trend and, if short, free text; then later rows."""
    (X, prices), _, later = table(n_rows, "price")
    X = pd.concat([X, later.assign(day=later.day + np.timedelta64(500, "D"))])
    rng, n = np.random.RandomState(4), len(X)
    X["grade"] = pd.Categorical.from_codes(rng.randint(3, size=n), ["c", "b", "a"], ordered=True)
    if n_rows < 1000:
        words = ["a", "very", "small", "old", "shop", "by", "the", "sea"]
        X["note"] = [" ".join(rng.choice(words, 6)) for _ in range(n)]
    X, later = X[:n_rows], X[n_rows:]
    growth = np.exp(X.grade.cat.codes.to_numpy() / 4 + (X.day - X.day.min()).dt.days / 200)
    sales = prices * growth.to_numpy() / 1000
    y = {"visits": rng.poisson(sales), "busy": sales > 1, "tiers": np.digitize(sales, [0.4, 1.5])}
    return X, y.get(form, sales), later


def format_3_queries(name):
    if name in SHOPS:
        return shop(*SHOPS[name][2:])[2]
    return data((EXPLICIT | AUTOMATIC)[name][2])[2]


def format_3_answers(model, queries):
    found = answers(model, queries) | error_bars(model, queries)
    if hasattr(model, "predict_set") and model.predict(queries).ndim == 1:
        found["predict_set"] = model.predict_set(queries).astype(int)
    if hasattr(model, "kneighbors") and getattr(model, "kernel", "") != "precomputed":
        found["distances"], found["neighbors"] = model.kneighbors(queries, 1)
    return found


def panel():
    """Return series as a spreadsheet spells them, with one wild target; then later rows."""
    rng, step = np.random.RandomState(5), np.arange(50).repeat(3)
    months = pd.date_range("2019", periods=50, freq="MS") + pd.Timedelta(days=14)
    costs = rng.uniform(900, 1200, 150)
    X = pd.DataFrame({"shop": [*"abc"] * 50, "day": months[step].strftime("%d.%m.%Y")})
    X["cost"] = [f"${cost:,.2f}" for cost in costs]
    X["opens"] = [f"{hour}:30" for hour in rng.randint(7, 11, 150)]
    y = 300 + np.tile([4, 1, -3], 50) * step + costs / 10 + rng.normal(0, 3, 150)
    y[70] = 50_000
    return X[:144], y[:144], X[144:]


def detail():
    """Return enough rows, with enough detail, for local fits and target encodings; then others."""
    rng = np.random.RandomState(6)
    X = pd.DataFrame(rng.normal(size=(7006, 2)), columns=["a", "b"])
    shop = rng.randint(150, size=len(X))
    y = np.sin(4 * X.a) * np.sin(4 * X.b) + rng.normal(0, 0.2, 150)[shop] + X.a * X.b / 4
    X["shop"] = np.char.add("shop ", shop.astype(str))
    return X[:-6], (y + rng.normal(0, 0.05, len(X)))[:-6], X[-6:]


def format_4_queries(name):
    own = {"panel": panel, "detail": detail}
    return own[name]()[2] if name in own else format_3_queries(name.removeprefix("compact_"))


def format_4_answers(model, queries):
    found = answers(model, queries) | error_bars(model, queries)
    if hasattr(model, "predict_set") and model.predict(queries).ndim == 1:
        found["predict_set"] = model.predict_set(queries).astype(int)
    return found
