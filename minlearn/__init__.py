"""Learning from distances: the Minimal Learning Machine and Regularized Least Squares."""

from . import datasets
from ._estimators.geometry import multilaterate, pairwise_distances
from ._estimators.inspection import Effect, Explanation, plot_effects
from ._estimators.kmeans import KMeans
from ._estimators.kmeans_rls import KMeansRLSClassifier, KMeansRLSRegressor
from ._estimators.laplacian_rls import LapRLSClassifier, LapRLSRegressor
from ._estimators.mlm import MLMClassifier, MLMRegressor
from ._estimators.rls import RLSClassifier, RLSRegressor
from ._estimators.saving import load, save, to_onnx

__version__ = "0.4.0"

__all__ = [
    "Effect",
    "Explanation",
    "KMeans",
    "KMeansRLSClassifier",
    "KMeansRLSRegressor",
    "LapRLSClassifier",
    "LapRLSRegressor",
    "MLMClassifier",
    "MLMRegressor",
    "RLSClassifier",
    "RLSRegressor",
    "datasets",
    "load",
    "multilaterate",
    "pairwise_distances",
    "plot_effects",
    "save",
    "to_onnx",
]
