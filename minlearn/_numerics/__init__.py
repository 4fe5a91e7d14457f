"""Arrays in, arrays out: the compiled loops and the linear algebra.

Nothing here knows about estimators, and input arrives already checked.
"""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
