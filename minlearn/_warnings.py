"""Warnings that point at the caller's line, however deep in the library they arise."""

import sys
import warnings
from typing import Any


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn from the nearest frame outside minlearn."""
    frame: Any = sys._getframe()
    level = 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("minlearn."):
        frame = frame.f_back
        level = level + 1
    warnings.warn(message, category, stacklevel=level)


def like_sklearn(name: str, fallback: type[Any]) -> type[Any]:
    """Return scikit-learn's exception of this name if the user has loaded it, or the fallback."""
    return getattr(sys.modules.get("sklearn.exceptions"), name, fallback)
