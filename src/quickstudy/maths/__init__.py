"""Pure functions on arrays."""

from quickstudy.maths.distributions import Categorical, Gaussian, squashed_gaussian
from quickstudy.maths.hybrid import Hybrid, inverted
from quickstudy.maths.policy_gradient import advantages, clipped_surrogate, mean_over, standardised
from quickstudy.maths.trees import averaged, pick, polyak, select
from quickstudy.maths.values import epsilon_greedy, greedy, project, ramp, support

__all__ = [
    "Categorical", "Gaussian", "Hybrid", "advantages", "averaged", "clipped_surrogate", "epsilon_greedy", "greedy",
    "inverted", "mean_over", "pick", "polyak", "project", "ramp", "select", "squashed_gaussian", "standardised",
    "support",
]  # fmt: skip
