"""Pure functions on arrays."""

from quickstudy.maths.distributions import gaussian_log_density, squashed_gaussian
from quickstudy.maths.trees import polyak, select

__all__ = ["gaussian_log_density", "polyak", "select", "squashed_gaussian"]
