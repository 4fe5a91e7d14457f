"""How each part of a model declares its form in a saved file."""

from collections.abc import Callable
from typing import TypeVar

Class = TypeVar("Class", bound=type)

RECORDS: dict[str, tuple[type, list[str]]] = {}


def record(name: str, keys: str) -> Callable[[Class], Class]:
    """Give a dataclass its name in the file, and a key for each of its leading fields.

    Keys go with fields by position, so the class and its fields may be renamed freely. The name
    and the keys are the file format, which docs/file-format.md specifies.
    """

    def register(cls: Class) -> Class:
        RECORDS[name] = cls, keys.split()
        return cls

    return register
