"""Plain warnings for the commonest reasons why an agent does not learn."""

import math
import warnings
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from quickstudy.core import Algorithm, Spec

WINDOW = 1_000  # steps of evidence that a warning rests on, and steps between looks
GOAL_CHECKS = 100  # steps
SATURATED = 0.9  # the mean distance of an action from the middle of its range, where 1 is the bound
HIGH_MULTIPLIER = 20.0  # in units of reward; one or two usually hold a limit
POOR_MODEL = 0.5  # the share of the variance that the model leaves unexplained


class Symptoms:
    """Each is reported once."""

    def __init__(self, algorithm: Algorithm, spec: Spec):
        self.algorithm, self.spec = algorithm, spec
        self._actions: deque[np.ndarray] = deque(maxlen=WINDOW)
        self._steps, self._lowest, self._highest, self._terminated = 0, math.inf, -math.inf, False
        self._reported: set[str] = set()

    def note(self, action: Any, reward: float, terminated: bool) -> None:
        if not self._steps and self.spec.limits and getattr(self.algorithm, "ignores_limits", False):
            warnings.warn(
                "This algorithm cannot hold limits, and learns as if there were none. "
                "These can, with continuous actions: sac, mbpo and regulator. Or charge for a violation in the reward.",
                stacklevel=2,
            )
        self._actions.append(action)
        self._steps += 1
        self._terminated |= terminated
        if not self._lowest <= reward <= self._highest:
            self.note_rewards(reward, reward)

    def note_rows(self, actions: np.ndarray, rewards: np.ndarray, terminated: np.ndarray) -> None:
        self.note(actions[0], float(rewards[0]), bool(terminated.any()))
        if self.spec.kind == "continuous":
            self._actions.extend(actions[1:][-WINDOW:])
        self._steps += len(rewards) - 1
        self.note_rewards(float(rewards.min()), float(rewards.max()))

    def note_goal(self, vector: np.ndarray, reward: float) -> None:
        """Compares the first rewards with what hindsight will take them to be."""
        goal, relabels = self.spec.goal, getattr(self.algorithm, "hindsight", 0)
        if goal and goal.judge and relabels and self._steps < GOAL_CHECKS and "goal" not in self._reported:
            (computed,), _ = goal.judge(vector[None, goal.achieved], vector[None, goal.desired])
            if not np.isclose(computed, reward, rtol=1e-3, atol=1e-4):
                self._reported.add("goal")
                warnings.warn(
                    f"A step paid {reward:.4g}, where compute_reward gives {computed:.4g}. Hindsight replay takes the "
                    "difference to be the same for every goal. If it is not, set hindsight=0.",
                    stacklevel=2,
                )

    def note_rewards(self, lowest: float, highest: float) -> None:
        self._lowest, self._highest = min(self._lowest, lowest), max(self._highest, highest)

    def warn(self, metrics: Mapping[str, float]) -> None:
        for check in (self._flat_reward, self._saturation, self._runaway_critic, self._poor_model, self._broken_limit):
            if self._steps >= WINDOW and check.__name__ not in self._reported:
                for message in check(metrics):
                    self._reported.add(check.__name__)
                    warnings.warn(message, stacklevel=2)

    def warn_of_outliers(self, policy: object) -> None:
        from quickstudy.nets.rewards import outliers

        for reward, paid in outliers(policy):
            if "outliers" not in self._reported:
                self._reported.add("outliers")
                warnings.warn(
                    f"A rare reward of {reward:.4g} is far beyond the usual ones, so learning counts it as {paid:.4g}; "
                    "scores keep it whole. If it is no fault and must count in full, set auto_scale=False.",
                    stacklevel=2,
                )

    def _flat_reward(self, metrics: Mapping[str, float]) -> Iterator[str]:
        # A constant reward does teach, where episodes terminate: to last, or to finish soon.
        # Many copies make many steps before any has got far.
        flat = self._lowest == self._highest and self._steps >= WINDOW * self.spec.copies / 4
        if flat and not (self._terminated and self._lowest) and not getattr(self.algorithm, "hindsight", 0):
            remedy = "or wait while `novelty` seeks it" if getattr(self.algorithm, "novelty", 0) else "or set bonus=rnd"
            yield (
                f"The reward has been {self._lowest:g} at each of {self._steps:,} steps, so there is nothing to learn "
                f"from yet. Check the reward. If it is rare, also pay for coming closer, {remedy}."
            )

    def _saturation(self, metrics: Mapping[str, float]) -> Iterator[str]:
        if self.spec.kind != "continuous":
            return
        distance = np.minimum(np.abs(self._actions), 1).mean(axis=0) * np.less(self.spec.low, self.spec.high)
        if distance[worst := int(distance.argmax())] > SATURATED:
            yield (
                f"Action {worst} is saturated: for {WINDOW:,} steps it has kept close to its bounds, "
                f"{self.spec.low[worst]:g} and {self.spec.high[worst]:g}. Unless that is the best control, check the "
                "reward's sign, charge for effort, or widen the bounds."
            )

    def _runaway_critic(self, metrics: Mapping[str, float]) -> Iterator[str]:
        from quickstudy.nets import limits, rewards

        def setting(name: str, otherwise: float) -> float:
            return getattr(self.algorithm, name, otherwise)

        if (gamma := setting("gamma", 1)) == 1:
            return
        unscaled = (max(-self._lowest, self._highest) + abs(setting("reward_offset", 0))) * setting("reward_scale", 1)
        reward = rewards.LARGEST if setting("auto_scale", False) else max(unscaled, 1)
        possible = (reward + len(self.spec.limits) * limits.MOST_COST * metrics.get("multiplier", 0)) / (1 - gamma)
        for name, power in (("q", 1), ("critic_loss", 0.5), ("value_loss", 0.5)):
            if not abs(metrics.get(name, 0)) ** power <= 3 * possible:
                yield (
                    f"The critic is diverging: {name} is {metrics[name]:.3g}, and the rewards cannot add up to more "
                    f"than {possible:.3g}. Lower learning_rate, updates_per_step or gamma."
                )
                return

    def _broken_limit(self, metrics: Mapping[str, float]) -> Iterator[str]:
        if metrics.get("violations", 0) > 0.01 and metrics.get("multiplier", 0) > HIGH_MULTIPLIER:
            yield (
                f"A limit is broken in {metrics['violations']:.0%} of recent steps, although its penalty is now very "
                "high. Check that episodes start within it, and that the actuators can hold it."
            )

    def _poor_model(self, metrics: Mapping[str, float]) -> Iterator[str]:
        if metrics.get("model_error", 0) > POOR_MODEL:
            parts = [name for name in metrics if name.startswith("model_error_")]
            worst = max(parts, key=metrics.__getitem__, default="").removeprefix("model_error_")
            yield (
                f"The model predicts badly: it misses {metrics['model_error']:.0%} of the variance, most of all in "
                f"{worst or 'its targets'}. If the plant has hidden state, set history. If it is noisy, use sac."
            )
        elif metrics.get("model_trust") == 0:
            of_state = metrics.get("model_error", 0)
            of_reward = 0 if getattr(self.algorithm, "reward_fn", None) else metrics.get("model_error_reward", 0)
            cause = f"{of_state:.0%} of the state's variance."
            if of_reward > of_state:
                cause = f"{of_reward:.0%} of the reward's variance. If you know the reward, set reward_fn."
            yield f"The model goes unused: it misses {cause} While that lasts, sac does as well, and faster."
