"""The types that a fit works with.

A `Model` is f(x) = kernel(features(x), references) · coef + intercept, decoded by its `Targets`.
It is fitted to `Data`, which may be too large for memory; so every choice is made on a `Sample`,
and judged on a `Holdout` of that sample's rows.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

# Wraps the steps of a long loop, with a label, to show progress.
Track: TypeAlias = Callable[[Sequence[Any], str], Iterable[Any]]


def untracked(steps: Sequence[Any], label: str) -> Iterable[Any]:
    """Show no progress."""
    return steps


class Cached:
    """Keeps what a ``cached_property`` has prepared out of pickles and copies."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}
