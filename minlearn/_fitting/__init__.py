"""The least-squares core that every supervised model shares.

A model is f(x) = k(scaler(x), references) · coef + intercept, decoded into targets. `pipeline`
makes each choice on a `Sample` that fits in memory, then solves by the `exact` route or by the
`reduced` one, which sums over the whole `Table` block by block.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

# Wraps the steps of a long loop, with a label, to show progress.
Track: TypeAlias = Callable[[Sequence[Any], str], Iterable[Any]]


def untracked(steps: Sequence[Any], label: str) -> Iterable[Any]:
    """Show no progress."""
    return steps
