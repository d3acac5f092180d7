"""What learning costs on this machine, measured on a trial's steps played back without the simulator."""

import itertools
import math
import time
from typing import NamedTuple

import psutil

from quickstudy.agent.loop import Loop
from quickstudy.agent.own_copies import OwnCopies
from quickstudy.check.trial import Episode
from quickstudy.core import Algorithm
from quickstudy.envs.codec import Codec
from quickstudy.envs.simulator import Outcome

SECONDS = 1.0


class Pace(NamedTuple):
    start_seconds: float  # compiling, mostly
    step_seconds: float  # acting and learning, once they have begun
    idle_steps: int  # before that
    memory: int  # bytes, with replay full


class Playback:
    """Stands in for the simulator, and gives what it gave whatever the action."""

    def __init__(self, episodes: list[Episode]):
        self._episodes = itertools.cycle([episode for episode in episodes if episode.outcomes])

    def reset(self, seed: int) -> tuple[object, object]:
        episode = next(self._episodes)
        *most, last = episode.outcomes
        self._outcomes = iter([*most, last._replace(truncated=True)])
        return episode.start

    def step(self, action: object) -> Outcome:
        return next(self._outcomes)


def measured_pace(algorithm: Algorithm, codec: Codec, episodes: list[Episode], device: str | None) -> Pace:
    began = time.perf_counter()
    import jax

    from quickstudy.engine.engine import Engine

    engine, process = Engine(algorithm, codec.spec(1), 0, device), psutil.Process()
    plan, copies = engine.plan, OwnCopies(Loop(engine, codec), [Playback(episodes)])  # type: ignore[list-item]

    def take(steps: int) -> None:
        for _ in range(steps):
            copies.take(1, 1)
        engine.wait()

    # The system gives replay its memory only as it fills, so the process's size alone would say too little.
    full = process.memory_info().rss + sum(leaf.nbytes for leaf in jax.tree.leaves(engine.state))
    by_step = [phase for phase in plan.phases if not phase.per_episode and phase.rate]
    idle = max([plan.warmup, *(phase.start for phase in by_step)])
    cycle = plan.chunk * max([1, *(math.ceil(1 / phase.rate / plan.chunk) for phase in by_step)])  # every phase runs
    take(plan.chunk * (idle // plan.chunk + 1))
    ready, steps = time.perf_counter(), 0
    while time.perf_counter() - ready < SECONDS:
        take(cycle)
        steps += cycle
    return Pace(ready - began, (time.perf_counter() - ready) / steps, idle, max(full, process.memory_info().rss))
