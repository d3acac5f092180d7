"""Stepping and resetting the copies that we opened, in this process or in workers."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy as shallow_copy
from typing import Any

import numpy as np
from gymnasium import spaces

from quickstudy.agent.loop import Episode, Loop, Progress, Report
from quickstudy.agent.self_play import SelfPlay
from quickstudy.engine import seeds
from quickstudy.envs.batches import BatchCodec, checked_rewards
from quickstudy.envs.copies import Copy, forgive
from quickstudy.envs.simulator import Outcome, Simulator
from quickstudy.envs.worker import Worker
from quickstudy.errors import RunError, SimulatorFailed

FEWEST_IN_A_BATCH = 8  # below this, NumPy's calls cost more than they save


class OwnCopies:
    """Many in this process are checked and stored a round at a time. A run takes the same course either way."""

    def __init__(self, loop: Loop, simulators: Sequence[Copy]):
        self.loop, self.simulators, codec = loop, simulators, loop.codec
        many = len(simulators) >= FEWEST_IN_A_BATCH
        # In a game, the opponent is the policy as it is at that very step.
        local = all(isinstance(each, Simulator) and not each.takes_turns for each in simulators)
        flat = not (codec.history.length or isinstance(codec.observations.space, spaces.Dict | spaces.Tuple))
        self._batch = BatchCodec(codec, len(simulators)) if many and local and flat else None

    def take(self, most: int, left: int) -> Iterable[Report]:
        """Records from one to `most` steps. Workers get going on the rest of the round too, as far as `left`."""
        copies = len(self.simulators)
        copy = self.loop.engine.counters.steps % copies
        if self._batch and not copy and most >= copies and self.loop.codec.precision.is_plain:
            return ((progress, None) for progress in self._round(self._batch))
        return [(self._step(copy, left), None)]

    def in_episode(self, copy: int | None = None) -> bool:
        """Whether one is under way in this copy, or in any."""
        return any(self.loop.episodes) if copy is None else self.loop.episodes[copy] is not None

    def _step(self, copy: int, left: int) -> Progress:
        loop, simulator = self.loop, self.simulators[copy]
        while True:
            episode = loop.episodes[copy]
            if episode is None or episode.action is None:
                self._choose(copy)
                episode = loop.episodes[copy]
            assert episode is not None and episode.action is not None
            if isinstance(simulator, Worker):
                self._set_going(self.simulators, range(copy, min(len(self.simulators), copy + left)))
            loop.episodes[copy] = None  # if the step fails, so has the episode
            try:
                outcome = simulator.step(loop.codec.actions.decode(episode.action))
            except SimulatorFailed as fault:
                forgive(simulator, fault, f"step {loop.engine.counters.steps + 1}")
            else:
                return loop.record(copy, episode, outcome)

    def _round(self, batch: BatchCodec) -> Iterator[Progress]:
        loop, outcomes = self.loop, []
        self._choose(0)
        episodes = list(filter(None, loop.episodes))
        actions = loop.codec.actions.decode_batch(np.array([episode.action for episode in episodes]))
        try:
            for copy, simulator in enumerate(self.simulators):
                loop.episodes[copy] = None  # until its step has been recorded
                outcomes.append(_detached(simulator.step(actions[copy])))
        except Exception as fault:
            yield from self._one_by_one(episodes, outcomes)
            if isinstance(fault, SimulatorFailed):
                forgive(simulator, fault, f"step {loop.engine.counters.steps + 1}")
            raise
        observations, rewards, terminated, truncated, masks, _ = map(list, zip(*outcomes, strict=True))
        given = masks if any(mask is not None for mask in masks) else None
        try:
            after = batch.encode(observations, given, np.logical_or(terminated, truncated))
            reward = checked_rewards(rewards, len(outcomes))
        except RunError:
            yield from self._one_by_one(episodes, outcomes)
        else:
            yield from loop.record_round(episodes, outcomes, after, reward)

    def _one_by_one(self, episodes: Sequence[Episode], outcomes: Sequence[Outcome]) -> Iterator[Progress]:
        """After a fault, this keeps the steps before it, and names the one that it is in."""
        return map(self.loop.record, range(len(outcomes)), episodes, outcomes)

    def _choose(self, first: int) -> None:
        # Resetting only now leaves a simulator free between episodes, for evaluation.
        if not all(self.loop.episodes):
            self._reset_idle(first)
        self.loop.choose(first)

    def _set_going(self, workers: Sequence[Any], copies: range) -> None:
        for copy in copies:
            episode = self.loop.episodes[copy]
            if episode and episode.action is not None and not workers[copy].busy:
                workers[copy].ask("step", self.loop.codec.actions.decode(episode.action))

    def _reset_idle(self, first: int) -> None:
        loop, simulators, counters = self.loop, self.simulators, self.loop.engine.counters
        while idle := [copy for copy in range(first, len(simulators)) if loop.episodes[copy] is None]:
            starts = {copy: seeds.reset_seed(loop.engine.seed, counters.episodes + n) for n, copy in enumerate(idle)}
            try:
                for copy, seed in starts.items():
                    if isinstance(worker := simulators[copy], Worker):
                        worker.ask("reset", seed)
                for copy, seed in starts.items():
                    loop.begin(copy, *self._reset(simulators[copy], seed))
            except SimulatorFailed as fault:
                forgive(simulators[copy], fault, f"the reset before step {counters.steps + 1}")
                counters.episodes += 1  # that start may be what it cannot bear

    def _reset(self, simulator: Copy, seed: int) -> tuple[object, object]:
        if isinstance(simulator, Simulator) and simulator.takes_turns:
            return simulator.reset(seed, SelfPlay(self.loop.engine, self.loop.codec, seed))
        return simulator.reset(seed)


def _detached(outcome: Outcome) -> Outcome:
    """The next copy's step may write into the same arrays."""
    observation, reward, terminated, truncated, mask, info = outcome
    observation, reward, mask, info = map(shallow_copy, (observation, reward, mask, info))
    return Outcome(observation, reward, terminated, truncated, mask, info)
