"""Choosing actions and recording steps, for whoever steps the simulators. It knows no algorithm."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from quickstudy import terminal
from quickstudy.agent.controller import Controller
from quickstudy.agent.symptoms import WINDOW, Symptoms
from quickstudy.core import Observation, Steps, Supervised
from quickstudy.engine import seeds
from quickstudy.engine.seeds import Stream
from quickstudy.envs.codec import Codec, batch, unbatched
from quickstudy.envs.info import succeeded
from quickstudy.envs.simulator import Outcome, checked_reward
from quickstudy.errors import RunError

if TYPE_CHECKING:
    from quickstudy.engine.engine import Engine

UNGUARDED = "It goes on without its controller, so nothing takes a straying plant back. Load it with controller=."
HANDOVER = 5  # warm-ups, over which the controller lets go


class Progress(NamedTuple):
    """What the loop reports after each step."""

    step: int
    copy: int
    episode_return: float  # raw, so far
    episode_length: int
    episode_ended: bool
    info: object = None  # the simulator's; from a worker process, only its numbers

    @property
    def success(self) -> bool | None:
        """At an episode's end: whether it reached its goal, if the simulator says."""
        return succeeded(self.info)


Sums = dict[str, list[float]]  # of an episode's `info` values, by name: their total, their count and the last
Report = tuple[Progress, Sums | None]  # of each step; or of some, with the sums of an episode that has ended


@dataclass
class Episode:
    """One under way."""

    observation: Observation
    raw: Any  # the observation as the simulator gave it
    carry: np.ndarray | None
    action: np.ndarray | None = None  # chosen and not yet taken
    total: float = 0.0
    length: int = 0
    last_row: int = 0  # of its latest step; 0 if the next step has none to link to
    control: Callable[[Any], np.ndarray] | None = None


class naming:
    """Says where a bad value from the simulator came. It is entered at every step, and a generator would cost more."""

    def __init__(self, place: str):
        self.place = place

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, fault: object, traceback: object) -> None:
        if isinstance(fault, RunError):
            raise RunError(f"At {self.place}, {fault}. Nothing from it was stored. Check the simulator.") from None


class Loop:
    """Copies' steps are recorded in turn. Their actions are chosen together, at the start of each round."""

    def __init__(self, engine: Engine, codec: Codec, controller: Controller | None = None):
        self.engine, self.codec, self.controller = engine, codec, controller
        self.episodes: list[Episode | None] = [None] * engine.spec.copies
        self.symptoms = Symptoms(engine.algorithm, engine.spec)
        self.supervised = engine.algorithm if isinstance(engine.algorithm, Supervised) else None
        self.unguarded = False  # it was trained beside a controller, and has not yet been told that it has none now

    def begin(self, copy: int, observation: object, mask: object) -> Episode:
        counters, size = self.engine.counters, self.engine.plan.carry
        with naming(f"the reset before step {counters.steps + 1}"):
            first = self.codec.encode(observation, mask, training=True)
        counters.episodes += 1
        episode = self.episodes[copy] = Episode(first, observation, np.zeros(size, "float32") if size else None)
        return episode

    def choose(self, first: int) -> None:
        """Picks the next action of each copy from `first` on that has none."""
        engine, steps = self.engine, self.engine.counters.steps
        open_episodes = [episode for episode in self.episodes[first:] if episode is not None]
        self.warn_if_unguarded()
        warming, supervised, reach = self.warmup_left, self.supervised, self._reach()
        for episode in open_episodes:
            if supervised and self.controller and episode.action is None and episode.carry is not None:
                episode.carry = supervised.advised(episode.carry[None], self._advice(episode)[None])[0]
        if warming < len(open_episodes):
            # The batch always has the same size, so that one program serves.
            rows = open_episodes + open_episodes[:1] * (len(self.episodes) - len(open_episodes))
            carry = np.array([episode.carry for episode in rows]) if engine.plan.carry else None
            key = seeds.key_data(engine.seed, Stream.ACT, steps)
            seen = batch([episode.observation for episode in rows])
            actions, carry = engine.act(seen, carry, key, explore=True, training=True)
        for row, episode in enumerate(open_episodes):
            if episode.action is not None:
                continue
            if row < warming and self.controller:
                episode.action = self._advice(episode)
            elif row < warming:
                generator = seeds.generator(engine.seed, Stream.WARMUP, steps + row)
                episode.action = self.codec.actions.random(generator, episode.observation.mask)
            else:
                episode.action, episode.carry = actions[row], None if carry is None else carry[row]
                if reach < 2:
                    advice = self._advice(episode)
                    episode.action = np.clip(episode.action, advice - reach, advice + reach)
                if supervised and supervised.gave_way(carry, actions)[row]:
                    terminal.say(f"At step {steps + row + 1:,} the plant strayed, so the controller takes it back.")

    def warn_if_unguarded(self) -> None:
        if self.unguarded:
            self.unguarded = False
            warnings.warn(UNGUARDED, stacklevel=1)

    @property
    def warmup_left(self) -> int:
        """A log takes the place of random actions, but not of the controller."""
        return max(self.engine.warmup_left, self.engine.plan.warmup - self._driven if self.controller else 0)

    @property
    def _driven(self) -> int:
        """Steps on the simulator, in this run and any that it started from."""
        return self.engine.counters.steps + self.engine.counters.inherited

    def _reach(self) -> float:
        """How far an action may lie from the controller's. A critic that has seen no others cannot judge them yet."""
        warmup = self.engine.plan.warmup
        if not (self.controller and warmup and self.engine.spec.kind == "continuous"):
            return 2
        return 0.1 + 1.9 * (max(0, self._driven - warmup) / (HANDOVER * warmup)) ** 2

    def _advice(self, episode: Episode) -> np.ndarray:
        assert self.controller
        episode.control = episode.control or self.controller.begin()
        return episode.control(episode.raw)

    def record(self, copy: int, episode: Episode, outcome: Outcome) -> Progress:
        step, ended = self.engine.counters.steps + 1, outcome.terminated or outcome.truncated
        with naming(f"step {step}"):
            reward = checked_reward(outcome.reward)
            before = episode.observation, episode.action
            after = self.codec.encode(outcome.observation, outcome.mask, final=ended, after=before, training=True)
        row = self.engine.counters.rows + 1
        follows = row - episode.last_row if episode.last_row else 0
        flags = outcome.terminated, outcome.truncated
        self.engine.record(Steps(episode.observation, episode.action, reward, after, *flags, follows, episode.carry))
        self.symptoms.note_goal(after.vector, reward)
        self.symptoms.note(episode.action, reward, outcome.terminated)
        return self._moved_on(copy, episode, outcome, after, reward, step, row)

    def record_round(
        self, episodes: Sequence[Episode], outcomes: Sequence[Outcome], after: Observation, reward: np.ndarray
    ) -> list[Progress]:
        """A step of every copy, as `record` would take them. `after` and `reward` have been checked."""
        counters, copies = self.engine.counters, len(episodes)
        terminated, truncated = np.array([(outcome.terminated, outcome.truncated) for outcome in outcomes]).T
        steps, rows = counters.steps + 1 + np.arange(copies), counters.rows + 1 + np.arange(copies)
        last_rows = np.array([episode.last_row for episode in episodes])
        seen, follows = batch([episode.observation for episode in episodes]), np.where(last_rows, rows - last_rows, 0)
        actions = np.array([episode.action for episode in episodes])
        carry = np.array([episode.carry for episode in episodes]) if self.engine.plan.carry else None
        self.engine.record_rows(Steps(seen, actions, reward, after, terminated, truncated, follows, carry))
        self.symptoms.note_rows(actions, reward, terminated)
        each = episodes, outcomes, unbatched(after), reward.tolist(), steps.tolist(), rows.tolist()
        return list(map(self._moved_on, range(copies), *each))

    def _moved_on(
        self, copy: int, episode: Episode, outcome: Outcome, after: Observation, reward: float, step: int, row: int
    ) -> Progress:
        ended = outcome.terminated or outcome.truncated
        episode.observation, episode.raw, episode.action, episode.last_row = after, outcome.observation, None, row
        episode.total += reward
        episode.length += 1
        self.episodes[copy] = None if ended else episode
        if step % WINDOW == 0:
            self.symptoms.warn(self.engine.metrics(lagging=True))
        return Progress(step, copy, episode.total, episode.length, ended, outcome.info)
