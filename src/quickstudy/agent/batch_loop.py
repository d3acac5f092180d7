"""The loop for simulators that step many copies in one call. Python runs for each batch and each episode's end."""

from __future__ import annotations

from typing import Any, NamedTuple, Protocol

import numpy as np

from quickstudy.agent.loop import Loop, Progress, Report
from quickstudy.agent.symptoms import WINDOW
from quickstudy.core import Observation, Steps


class Block(NamedTuple):
    """Real steps, in the order in which they are to be recorded."""

    steps: Steps
    copy: np.ndarray
    info: dict[str, np.ndarray]  # NaN where a step has none


class Source(Protocol):
    def gather(self) -> Block:
        """The next steps, by the engine's policy as it is now. There may be none."""

    def abandon(self) -> None:
        """The next steps are to begin an episode in every copy."""


def picked(steps: Steps, rows: slice | np.ndarray) -> Steps:
    def observation(seen: Observation) -> Observation:
        mask = None if seen.mask is None else seen.mask[rows]
        return Observation(seen.vector[rows], tuple(image[rows] for image in seen.images), mask)

    def of(part: Any) -> Any:
        return observation(part) if type(part) is Observation else None if part is None else part[rows]

    return Steps(*map(of, steps))


class BatchLoop:
    """Steps beyond those that were asked for wait for the next call, so a run does not depend on how it is split."""

    def __init__(self, loop: Loop, source: Source):
        self.loop, self.engine, self.source, self.symptoms = loop, loop.engine, source, loop.symptoms
        self.abandon()

    def abandon(self) -> None:
        """Ends the episodes under way. The steps that wait are dropped."""
        self.source.abandon()
        self._block: Block | None = None
        self._taken = 0
        self._returns, self._lengths = np.zeros(self.engine.spec.copies), np.zeros(self.engine.spec.copies, int)
        self._sums: dict[str, np.ndarray] = {}  # [total, count and last; copy]

    def in_episode(self, copy: int | None = None) -> bool:
        return self._block is not None

    @property
    def waiting(self) -> int:
        """Steps that have been gathered, and not yet recorded."""
        return len(self._block.copy) - self._taken if self._block else 0

    def give(self, block: Block) -> None:
        self._block, self._taken = block, 0

    def take(self, most: int, left: int = 0) -> list[Report]:
        """Records from one to `most` steps. It reports each that ends an episode, and the last."""
        engine, counters = self.engine, self.engine.counters
        self.loop.warn_if_unguarded()
        try:
            while self._block is None or not self.waiting:
                self.give(self.source.gather())
        except BaseException:
            self.abandon()  # no one knows where the copies stand
            raise
        block, first, before = self._block, self._taken, counters.steps
        self._taken = min(first + most, len(block.copy))
        steps = (
            block.steps if self._taken - first == len(block.copy) else picked(block.steps, slice(first, self._taken))
        )
        ends = np.flatnonzero(steps.terminated | steps.truncated).tolist()
        counters.episodes += len(ends)  # each is followed by another
        engine.record_rows(steps)
        self.symptoms.note_rows(steps.action, steps.reward, steps.terminated)
        if counters.steps // WINDOW > before // WINDOW:
            self.symptoms.warn(engine.metrics(lagging=True))

        reports, start, last = [], first, len(steps.reward) - 1
        for row in ends if ends[-1:] == [last] else [*ends, last]:
            self._add(block, slice(start, start := first + row + 1))
            reports.append(self._report(block, first + row, before + row + 1))
        return reports

    def _add(self, block: Block, rows: slice) -> None:
        copies = block.copy[rows]
        np.add.at(self._returns, copies, block.steps.reward[rows])
        np.add.at(self._lengths, copies, 1)
        for name, column in block.info.items():
            if name not in self._sums:
                self._sums[name] = np.zeros((3, len(self._returns)))
            (total, count, last), given = self._sums[name], ~np.isnan(column[rows])
            where, values = copies[given], column[rows][given]
            np.add.at(total, where, values)
            np.add.at(count, where, 1.0)
            last[where] = values

    def _report(self, block: Block, row: int, step: int) -> Report:
        copy, ended = int(block.copy[row]), bool(block.steps.terminated[row] or block.steps.truncated[row])
        info = {name: float(column[row]) for name, column in block.info.items() if not np.isnan(column[row])}
        progress = Progress(step, copy, float(self._returns[copy]), int(self._lengths[copy]), ended, info)
        if not ended:
            return progress, {}
        sums = {name: sums[:, copy].tolist() for name, sums in self._sums.items() if sums[1, copy]}
        for running in (self._returns, self._lengths, *self._sums.values()):
            running[..., copy] = 0
        return progress, sums
