"""Saving and loading estimators."""

from typing import Any

import numpy as np

from .._io import archive, format4, migrations
from .._io.archive import FilePath
from .base import Estimator
from .kmeans import KMeans
from .kmeans_rls import KMeansRLSClassifier, KMeansRLSRegressor
from .laplacian_rls import LapRLSClassifier, LapRLSRegressor
from .mlm import MLMClassifier, MLMRegressor
from .rls import RLSClassifier, RLSRegressor

_ESTIMATORS: dict[str, Any] = {
    cls.__name__: cls
    for cls in (
        KMeans, KMeansRLSClassifier, KMeansRLSRegressor, LapRLSClassifier, LapRLSRegressor,
        MLMClassifier, MLMRegressor, RLSClassifier, RLSRegressor,
    )
}  # fmt: skip


def save(model: Estimator, path: FilePath) -> None:
    """Write a fitted estimator to one ``.npz`` file of arrays and JSON.

    The file is replaced in one step, so a failed save leaves the old one whole. It holds the
    references, and other training rows too: treat it as you would the data.

    Parameters
    ----------
    model : estimator
        Any fitted minlearn estimator whose kernel is not a callable.
    path : str or path
        Used as given; no suffix is added.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from minlearn import MLMRegressor, load, save
    >>> model = MLMRegressor().fit([[0], [1], [2]], [0, 2, 4])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(model, pathlib.Path(folder, "model.npz"))
    ...     load(pathlib.Path(folder, "model.npz"))
    MLMRegressor()
    """
    name = type(model).__name__
    if _ESTIMATORS.get(name) is not type(model):
        raise TypeError(
            f"save(model, path) takes one of minlearn's own estimators, not a {name}. For a "
            "pipeline or a subclass, use pickle or joblib."
        )
    for part in model._state.models:
        if part.uncertainty:
            part.uncertainty.learn()
    content = {"class": name, "params": model.get_params()} | format4.to_records(model._state)
    archive.write(path, format4.VERSION, content)


def load(path: FilePath) -> Any:
    """Read an estimator that `save` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    estimator
        It predicts as the saved one did, and can go on with `partial_fit`.

    Raises
    ------
    ValueError
        If the file is truncated, foreign, inconsistent, or from a newer minlearn.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from minlearn import KMeans, load, save
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(KMeans(1).fit([[0], [2]]), path := pathlib.Path(folder, "model.npz"))
    ...     load(path).cluster_centers_
    array([[1.]])
    """
    version, decode = archive.read(path, newest=format4.VERSION)
    try:
        content = decode()
        name = content["class"]
        if name not in _ESTIMATORS:
            raise archive.Unknown(f"the estimator {name!r}")
        for key in content["params"].keys() - _ESTIMATORS[name]().get_params().keys():
            raise archive.Unknown(f"the parameter {key!r}")
        for migrate in migrations.STEPS[version - 1 :]:
            content = migrate(content)
        model = _ESTIMATORS[name](**content["params"])
        state = format4.from_records("state", content["state"], content["rows"])
        if not all(key.endswith("_") and key[0] != "_" for key in state.public):
            raise ValueError("it holds unknown attributes")
        model._adopt(state)
        for part in state.models or [model]:  # they must fit together
            part.predict(np.zeros((1, len(state.schema.kinds))))
    except MemoryError:
        raise
    except archive.Unknown as novelty:
        raise archive.newer(path, str(novelty)) from None
    except Exception as error:
        raise archive.damaged(path, repr(error)) from error
    return model
