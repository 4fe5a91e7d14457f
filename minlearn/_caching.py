"""Values that a frozen object works out once, on first use."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class cached(Generic[Value]):
    """``functools.cached_property`` without its lock, which a forked child could inherit held."""

    def __init__(self, method: Callable[[Any], Value]) -> None:
        self.method = method

    def __get__(self, holder: object, owner: type) -> Value:
        if holder is None:
            return self  # type: ignore[return-value]
        return vars(holder).setdefault(self.method.__name__, self.method(holder))


class Cached:
    """Keeps what `cached` methods have prepared out of pickles and copies."""

    def __getstate__(self) -> dict[str, object]:
        return {
            name: value
            for name, value in vars(self).items()
            if not isinstance(getattr(type(self), name, None), cached)
        }
