"""Learning from distances: the Minimal Learning Machine and Regularized Least Squares."""

from . import datasets
from ._models.geometry import multilaterate, pairwise_distances
from ._models.kmeans import KMeans
from ._models.kmeans_rls import KMeansRLSClassifier, KMeansRLSRegressor
from ._models.laplacian_rls import LapRLSClassifier, LapRLSRegressor
from ._models.mlm import MLMClassifier, MLMRegressor
from ._models.rls import RLSClassifier, RLSRegressor
from ._models.saving import load, save

__version__ = "0.1.0"

__all__ = [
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
    "save",
]
