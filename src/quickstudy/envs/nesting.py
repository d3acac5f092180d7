"""Spaces within Tuples and Dicts."""

from collections.abc import Iterator
from typing import Any

from gymnasium import spaces

from quickstudy.errors import Error

MOST_DEPTH = 32
Path = tuple[Any, ...]  # the keys and indices that lead to a part


def is_nested(space: Any) -> bool:
    return isinstance(space, spaces.Tuple | spaces.Dict)


def children(space: Any) -> list[tuple[Any, Any]]:
    return list(space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces))


def leaves(space: Any, name: str, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each part that holds no others, in order. `name` is what an error calls the space."""
    if len(path) > MOST_DEPTH:
        raise Error(f"The {name} space is nested more than {MOST_DEPTH} deep. Flatten it.")
    if not is_nested(space):
        yield path, space
        return
    for key, part in children(space):
        yield from leaves(part, name, (*path, key))
