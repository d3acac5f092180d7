"""The one loop. It knows no algorithm."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from quickstudy.agent import seeds
from quickstudy.agent.seeds import Stream
from quickstudy.core import Observation, Steps
from quickstudy.envs.codec import Codec, batch
from quickstudy.envs.simulator import Outcome, Simulator, checked_reward
from quickstudy.errors import RunError

if TYPE_CHECKING:
    from quickstudy.agent.engine import Engine


class Progress(NamedTuple):
    """What the loop reports after each step."""

    step: int
    copy: int
    episode_return: float  # raw, so far
    episode_length: int
    episode_ended: bool


@dataclass
class Episode:
    """One under way."""

    observation: Observation
    carry: np.ndarray | None
    action: np.ndarray | None = None  # chosen and not yet taken
    total: float = 0.0
    length: int = 0
    last_step: int = 0


@contextmanager
def naming(place: str) -> Iterator[None]:
    """Says where a bad value from the simulator came."""
    try:
        yield
    except RunError as fault:
        raise RunError(f"At {place}, {fault}. Nothing from it was stored. Check the simulator.") from None


class Loop:
    """Copies take their steps in turn. Their actions are chosen together, at the start of each round."""

    def __init__(self, engine: Engine, codec: Codec):
        self.engine, self.codec = engine, codec
        self.episodes: list[Episode | None] = [None] * engine.spec.copies

    def step(self, simulators: Sequence[Simulator]) -> Progress:
        copy = self.engine.counters.rows % len(simulators)
        episode = self.episodes[copy]
        if episode is None or episode.action is None:
            # Resetting only now leaves a simulator free between episodes, for evaluation.
            for waiting in range(copy, len(simulators)):
                if self.episodes[waiting] is None:
                    seed = seeds.reset_seed(self.engine.seed, self.engine.counters.episodes)
                    self.begin(waiting, *simulators[waiting].reset(seed))
            self.choose(copy)
            episode = self.episodes[copy]
        assert episode is not None and episode.action is not None
        self.episodes[copy] = None  # if the step fails, so has the episode
        return self.record(copy, episode, simulators[copy].step(self.codec.actions.decode(episode.action)))

    def begin(self, copy: int, observation: Any, mask: Any) -> Episode:
        counters, size = self.engine.counters, self.engine.plan.carry
        with naming(f"the reset before step {counters.steps + 1}"):
            first = self.codec.encode(observation, mask)
        counters.episodes += 1
        episode = self.episodes[copy] = Episode(first, np.zeros(size, "float32") if size else None)
        return episode

    def choose(self, first: int) -> None:
        """Picks the next action of each copy from `first` on that has none."""
        engine, steps = self.engine, self.engine.counters.steps
        open_episodes = [episode for episode in self.episodes[first:] if episode is not None]
        warming = max(0, engine.plan.warmup - steps)
        if warming < len(open_episodes):
            # The batch always has the same size, so that one program serves.
            rows = open_episodes + open_episodes[:1] * (len(self.episodes) - len(open_episodes))
            carry = np.array([episode.carry for episode in rows]) if engine.plan.carry else None
            key = seeds.key_data(engine.seed, Stream.ACT, steps)
            actions, carry = engine.act(batch([episode.observation for episode in rows]), carry, key, explore=True)
        for row, episode in enumerate(open_episodes):
            if episode.action is not None:
                continue
            if row < warming:
                generator = seeds.generator(engine.seed, Stream.WARMUP, steps + row)
                episode.action = self.codec.actions.random(generator, episode.observation.mask)
            else:
                episode.action, episode.carry = actions[row], None if carry is None else carry[row]

    def record(self, copy: int, episode: Episode, outcome: Outcome) -> Progress:
        step, ended = self.engine.counters.steps + 1, outcome.terminated or outcome.truncated
        with naming(f"step {step}"):
            reward = checked_reward(outcome.reward)
            before = episode.observation, episode.action
            after = self.codec.encode(outcome.observation, outcome.mask, final=ended, after=before)
        follows = step - episode.last_step if episode.length else 0
        flags = outcome.terminated, outcome.truncated
        self.engine.record(Steps(episode.observation, episode.action, reward, after, *flags, follows, episode.carry))

        episode.observation, episode.action, episode.last_step = after, None, step
        episode.total += reward
        episode.length += 1
        self.episodes[copy] = None if ended else episode
        return Progress(step, copy, episode.total, episode.length, ended)
