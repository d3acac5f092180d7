"""The table of algorithms, and the choice among them."""

from typing import Any

from quickstudy.algorithms.dqn import DQN
from quickstudy.algorithms.mbpo import MBPO
from quickstudy.algorithms.option_critic import OptionCritic
from quickstudy.algorithms.ppo import PPO
from quickstudy.algorithms.sac import SAC
from quickstudy.algorithms.td3 import TD3
from quickstudy.core import Algorithm, Spec
from quickstudy.errors import Error, suggest

ALGORITHMS: dict[str, Any] = {
    "mbpo": MBPO,
    "sac": SAC,
    "td3": TD3,
    "dqn": DQN,
    "option-critic": OptionCritic,
    "ppo": PPO,
}
DEFAULTS = {"continuous": "sac", "discrete": "dqn"}  # by the kind of action


def named(name: str) -> Any:
    """The class of a built-in algorithm."""
    if name.lower() not in ALGORITHMS:
        raise Error(f"There is no algorithm {name!r}. {suggest(name, ALGORITHMS)} Your own goes by file.py:Name.")
    return ALGORITHMS[name.lower()]


def name_of(algorithm: Algorithm) -> str | None:
    """None for the user's own."""
    return next((name for name, cls in ALGORITHMS.items() if type(algorithm) is cls), None)


def fitting(spec: Spec) -> list[str]:
    """The built-in algorithms that can learn this task."""

    def fits(cls: Any) -> bool:
        try:
            cls().resolve(spec)
        except Error:
            return False
        return True

    return [name for name, cls in ALGORITHMS.items() if fits(cls)]


def resolved(algorithm: Algorithm, spec: Spec) -> Algorithm:
    try:
        return algorithm.resolve(spec)
    except Error as reason:
        others = ", ".join(fitting(spec)) or "none"
        raise Error(
            f"{type(algorithm).__name__} does not fit this task: {reason}. Algorithms that fit: {others}."
        ) from None
