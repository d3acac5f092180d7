"""What is due when. It is worked out from whole numbers, so a run does not depend on how it is split."""

import functools
from dataclasses import dataclass
from fractions import Fraction

from quickstudy.core import MOST_WARMUPS, Phase, Plan


@dataclass
class Counters:
    steps: int = 0
    episodes: int = 0  # begun
    rows: int = 0  # steps since the memory was last empty
    endings: int = 0  # episodes finished since then
    head_start: int = 0  # steps that were prefilled, or taken in the run that this one started from
    masked: bool = False  # whether a mask has ever ruled out an action
    logged: int = 0  # of the head start: those that were prefilled in this run

    @property
    def inherited(self) -> int:
        """Of the head start: those of the run that this one started from."""
        return self.head_start - self.logged


def warmup_left(plan: Plan, counters: Counters, copies: int) -> int:
    # Not `endings`, which starts again when the replay is dropped, and would bring back the random actions.
    episodes_over = max(0, counters.episodes - copies)
    stretch = MOST_WARMUPS if episodes_over < plan.warmup_episodes and not counters.head_start else 1
    return max(0, stretch * plan.warmup - counters.steps - counters.head_start)


def due(plan: Plan, counters: Counters, new_endings: int) -> list[int]:
    """How often each phase runs after the latest chunk, in which this many episodes ended."""

    def times(phase: Phase) -> int:
        count, new = (counters.endings, new_endings) if phase.per_episode else (counters.rows, plan.chunk)
        return _runs_by(phase, count) - _runs_by(phase, count - new)

    return list(map(times, plan.phases))


def _runs_by(phase: Phase, count: int) -> int:
    """How often a phase has run in all, once `count` steps or episodes have been handed over."""
    if count < max(phase.start, 1):
        return 0
    runs, steps = _exact(phase.rate)
    return 1 + int((count - phase.start) * runs // steps)


@functools.cache
def _exact(rate: float) -> tuple[int, int]:
    return Fraction(rate).limit_denominator(2**31).as_integer_ratio()
