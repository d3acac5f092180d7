"""Scoring a policy on fixed starts."""

import statistics
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from quickstudy.agent.agent import Agent
from quickstudy.envs.find import described
from quickstudy.envs.simulator import Simulator, checked_reward
from quickstudy.errors import Diverged, Error, RunError
from quickstudy.settings import MOST, whole_number

DEFAULT_CAP = 30_000  # above a whole Atari game, which is cut at 27,000


@dataclass(frozen=True)
class Evaluation:
    returns: list[float]
    lengths: list[int]
    capped: int = 0  # episodes that were stopped before they ended

    @property
    def mean(self) -> float:
        return statistics.fmean(self.returns)

    @property
    def std(self) -> float:
        return statistics.pstdev(self.returns)


def evaluate(
    policy: Agent | Callable[[Any], Any], env: Any, episodes: int = 20, seed: int = 10_000, *, cap: int | None = None
) -> Evaluation:
    """Plays an agent's deterministic policy, or a function from observation to action.

    Episode i is reset with `seed + i`. An episode is stopped after `cap` steps, with a warning; by default that is
    30,000, unless the environment declares a time limit.
    """
    episodes, seed = whole_number("episodes", episodes, 1, MOST), whole_number("seed", seed, 0, 2**63)
    cap = None if cap is None else whole_number("cap", cap, 1, MOST)
    if not isinstance(policy, Agent) and not callable(policy):
        raise Error(f"{policy!r} is not a policy. Give an agent, or a function from observation to action.")
    with lent_simulator(policy, env) as simulator:
        return play(policy, simulator, episodes, seed, cap)


@contextmanager
def lent_simulator(policy: Any, env: Any) -> Iterator[Simulator]:
    simulator = Simulator(policy._environment.lend_to(env) if isinstance(policy, Agent) else described(env))
    own = policy._simulators if isinstance(policy, Agent) else []
    shared = [copy for copy, training in enumerate(own) if training.core is simulator.core]
    try:
        if isinstance(policy, Agent):
            policy._codec.require_match(simulator.env.observation_space, simulator.env.action_space)
        for copy in shared:  # its training episode cannot go on after this
            policy._loop.episodes[copy] = None
        yield simulator
    finally:
        if not shared:
            simulator.close()


def play(
    policy: Any,
    simulator: Simulator,
    episodes: int,
    seed: int,
    cap: int | None = None,
    watch: Callable[[tuple[Any, Any]], None] | None = None,
) -> Evaluation:
    """`watch` is shown each observation with the carry that the algorithm had after it."""
    cap = cap or simulator.time_limit or DEFAULT_CAP
    returns, lengths, capped = [], [], 0
    for episode in range(episodes):
        observation, mask = simulator.reset(seed + episode)
        total, state, ended = 0.0, None, False
        while not ended and simulator.length < cap:
            try:
                if isinstance(policy, Agent):
                    action, state = policy._predictor.decide(observation, mask, state)
                else:
                    action = policy(observation)
                if watch:
                    watch((observation, None if state is None else state[:, : policy._engine.plan.carry]))
                observation, reward, terminated, truncated, mask = simulator.step(action)
                total, ended = total + checked_reward(reward), terminated or truncated
            except Diverged:
                raise
            except RunError as fault:
                raise RunError(f"At step {simulator.length} of evaluation episode {episode + 1}, {fault}.") from None
        returns.append(total)
        lengths.append(simulator.length)
        capped += not ended
    if capped:
        message = (
            f"{capped} of {episodes} evaluation episodes had not ended at the cap of {cap:,} steps. Set a time limit."
        )
        warnings.warn(message, stacklevel=3)
    return Evaluation(returns, lengths, capped)
