"""The states of several seeds along a first axis, so that one program acts for them all, and one learns."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np

from quickstudy.engine.capacity import require_room
from quickstudy.engine.engine import Engine
from quickstudy.engine.programs import Programs
from quickstudy.engine.rollouts import Dynamics, Request, Rollouts


def stacked(trees: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def unstacked(tree: Any, count: int) -> list[Any]:
    leaves, structure = jax.tree.flatten(tree)
    arrays = list(map(np.asarray, leaves))
    return [jax.tree.unflatten(structure, [array[index, ...] for array in arrays]) for index in range(count)]


class Stack:
    """For engines that differ only in their seeds, and have all recorded as many steps."""

    def __init__(self, engines: Sequence[Engine], dynamics: Dynamics):
        self.engines, first = engines, engines[0]
        self.programs = Programs(first.algorithm, first.spec, first.device, stacked=True)
        self._rollouts = Rollouts(self.programs, dynamics)
        self._leaves: list[jax.Array] = []

    @contextmanager
    def borrowing(self) -> Iterator[None]:
        """Within this, the stack learns for the engines."""
        device, count = self.programs.device, len(self.engines)
        require_room(self.programs.template, self.programs.algorithm, device, times=2 * count)
        self._leaves = jax.device_put(stacked([engine.lend() for engine in self.engines]), device)
        try:
            yield
        finally:
            for engine, own in zip(self.engines, unstacked(self._leaves, count), strict=True):
                engine.take_back(jax.device_put(list(map(np.array, own)), device))
            self._leaves = []

    def roll_out(self, requests: Sequence[Request]) -> list[Any]:
        """What `Rollouts.run` gives for each."""
        policy = self._leaves[: self.programs.policy_structure.num_leaves]
        return unstacked(self._rollouts.run(policy, stacked(requests)), len(self.engines))

    def learn(self) -> None:
        """From the chunks that have been completed."""
        while all(queues := [engine.lessons or [] for engine in self.engines]):
            lessons = [queue.pop(0) for queue in queues]
            reports = self.programs.advance(self._leaves, *stacked(lessons))
            for engine, lesson, own in zip(self.engines, lessons, unstacked(reports, len(lessons)), strict=True):
                engine.note(lesson, own)
