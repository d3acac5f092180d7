"""Algorithms that are built around another."""

from typing import Any

from quickstudy.core import Algorithm
from quickstudy.errors import Error


class Wrapper:
    algorithm: Any

    def __post_init__(self) -> None:
        if not isinstance(self.algorithm, Algorithm) or isinstance(self.algorithm, type | type(self)):
            name = type(self).__name__
            raise Error(f"{name} takes one algorithm, as in qs.{name}(qs.SAC()), not {self.algorithm!r:.80}.")

    def __getattr__(self, name: str) -> Any:
        """The inner algorithm's settings, and its `diagnose` and `readings` if it has them."""
        if name.startswith("_") or name == "algorithm":
            raise AttributeError(name)
        return getattr(self.algorithm, name)


def bare(algorithm: Algorithm) -> Algorithm:
    """Without its bonus and its team, if it has them."""
    return bare(algorithm.algorithm) if isinstance(algorithm, Wrapper) else algorithm
