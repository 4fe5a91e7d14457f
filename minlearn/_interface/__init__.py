"""What users and scikit-learn see: the estimator protocol, input checks, saving and progress.

Input is checked once, here. Nothing in this package knows how a model is fitted.
"""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
