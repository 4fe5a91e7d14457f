"""The types that a fit works with.

A `Model` is a sum of terms, which its `Family` turns into a prediction. It is fitted to `Data`,
which may be too large for memory; so every choice is made on a `Sample`, and judged on a `Holdout`
of that sample's rows.
"""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class cached(Generic[Value]):
    """``functools.cached_property`` without its lock, which a forked child could inherit held."""

    def __init__(self, method: Callable[[Any], Value]) -> None:
        self.method = method

    def __get__(self, holder: Any, owner: type) -> Value:
        if holder is None:
            return self  # type: ignore[return-value]
        return vars(holder).setdefault(self.method.__name__, self.method(holder))


class Cached:
    """Keeps what a private `cached` method has prepared out of pickles and copies."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}
