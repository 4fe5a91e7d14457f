import matplotlib
import numpy as np
import pytest
import sklearn
from helpers import (
    CLASSIFIERS,
    ESTIMATORS,
    REGRESSORS,
    SUPERVISED,
    close,
    compiled,
    each,
    problem,
    quick,
)
from scipy.spatial.distance import cdist
from sklearn import ensemble, metrics
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import SelectFromModel
from sklearn.inspection import DecisionBoundaryDisplay
from sklearn.model_selection import GridSearchCV, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import minlearn as ml

pytestmark = compiled
EXCUSED = {
    ml.KMeans: "the seeding is random, and the check shuffles the rows",
    ml.LapRLSRegressor: "repeated rows change the automatic graph",
    ml.LapRLSClassifier: "repeated rows change the automatic graph",
}
QUICK = ml.MLMRegressor, ml.KMeans


@each([M if M in QUICK else pytest.param(M, marks=pytest.mark.slow) for M in ESTIMATORS])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_check_estimator(Model):
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    excused = dict.fromkeys(names, EXCUSED[Model]) if Model in EXCUSED else None
    estimator_checks.check_estimator(Model(), expected_failed_checks=excused)
    estimator_checks.check_dataframe_column_names_consistency(Model.__name__, quick(Model))


@pytest.mark.parametrize(
    "check",
    [
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_get_feature_names_out_error",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
        "check_set_output_transform_polars",
    ],
)
def test_kmeans_names_its_output(check):
    getattr(estimator_checks, check)("KMeans", ml.KMeans())


def test_set_output_in_a_pipeline():
    pipeline = clone(make_pipeline(StandardScaler(), ml.KMeans(2)).set_output(transform="pandas"))
    assert list(pipeline.fit_transform(problem()[0]).columns) == ["kmeans0", "kmeans1"]


def test_check_clustering():
    estimator_checks.check_clustering("KMeans", ml.KMeans())


@each(SUPERVISED)
def test_score_equals_sklearns(rng, Model):
    (X, y), weights = problem(Model), rng.random(30)
    model = quick(Model).fit(X[:15], y[:15])
    score = metrics.accuracy_score if Model in CLASSIFIERS else metrics.r2_score
    close(model.score(X, y, weights), score(y, model.predict(X), sample_weight=weights))


@each([ml.MLMRegressor, ml.LapRLSClassifier])
def test_grid_search_of_a_pipeline_with_two_jobs(Model):
    pipeline = make_pipeline(StandardScaler(), quick(Model))
    name = f"{Model.__name__.lower()}__alpha"
    search = GridSearchCV(pipeline, {name: [1e4, 0.1]}, n_jobs=2, cv=3).fit(*problem(Model, 90))
    assert search.best_params_ == {name: 0.1}


def test_cross_validation_of_precomputed_input():
    X, y = problem(n_rows=60)
    D = cdist(X, X)
    close(
        cross_val_score(ml.MLMRegressor(metric="precomputed"), D, y),
        cross_val_score(ml.MLMRegressor(scaling=None), X, y),
    )
    close(
        cross_val_score(ml.RLSRegressor("precomputed"), np.exp(-(D**2)), y),
        cross_val_score(ml.RLSRegressor(gamma=1), X, y),
    )


@pytest.mark.parametrize("Models", [REGRESSORS, CLASSIFIERS])
def test_ensembles(Models):
    X, y = problem(Models[0], 300)
    kind, members = (
        "Regressor" if Models is REGRESSORS else "Classifier",
        [quick(M) for M in Models],
    )
    models = [getattr(ensemble, f"Bagging{kind}")(member, 3, random_state=0) for member in members]
    models.append(getattr(ensemble, f"Stacking{kind}")([(type(m).__name__, m) for m in members]))
    models += [CalibratedClassifierCV(member) for member in members if Models is CLASSIFIERS]
    # An ensemble is at least about as good as the worst of its members.
    scores = [each.fit(X[:150], y[:150]).score(X[150:], y[150:]) for each in models + members]
    assert min(scores[: len(models)]) > min(scores[len(models) :]) - 0.05


@each([ml.MLMRegressor, ml.LapRLSClassifier])
def test_metadata_routing(rng, Model):
    (X, y), weights, folds = problem(Model), rng.random(30), [(np.arange(20), np.arange(20, 30))]
    with sklearn.config_context(enable_metadata_routing=True):
        with pytest.raises(ValueError, match="not explicitly"):
            cross_validate(quick(Model), X, y, cv=folds, params={"sample_weight": weights})
        model = clone(
            quick(Model).set_fit_request(sample_weight="w").set_score_request(sample_weight="w")
        )
        score = cross_validate(model, X, y, cv=folds, params={"w": weights})["test_score"]
    close(score, model.fit(X[:20], y[:20], weights[:20]).score(X[20:], y[20:], weights[20:]))


def test_feature_selection():
    selector = SelectFromModel(ml.MLMRegressor(), threshold=0.05).fit(
        *problem(n_rows=100, n_features=5)
    )
    assert selector.get_support(indices=True).tolist() == [0, 4]


@each([*CLASSIFIERS, ml.KMeans])
def test_decision_boundary_display(Model):
    matplotlib.use("agg")
    X, y = problem(ml.MLMClassifier, n_features=2)
    display = DecisionBoundaryDisplay.from_estimator(
        quick(Model).fit(X, y > 0),
        X,
        grid_resolution=9,
        response_method="predict" if Model is ml.KMeans else "auto",
    )
    assert display.response.shape == (9, 9)
    assert np.ptp(display.response) > 0
