"""A whole small script in a new process, with and without compiled code on disk."""

SCRIPT = """
import numpy, minlearn
X = numpy.random.default_rng(0).normal(size=(300, 8))
minlearn.MLMRegressor().fit(X, X[:, 0] * X[:, 1]).predict(X)
"""


def timeraw_import():
    return "import minlearn"


def timeraw_warm_cache():
    return SCRIPT


def timeraw_cold_start():
    empty_cache = """
import os, tempfile
folder = tempfile.TemporaryDirectory()
os.environ["NUMBA_CACHE_DIR"] = folder.name
"""
    return SCRIPT, empty_cache
