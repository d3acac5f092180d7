"""Stores of experience. They are values: each change returns a new one, which XLA writes in place."""

from quickstudy.memory.hindsight import drawn, with_hindsight
from quickstudy.memory.imagined import Imagined
from quickstudy.memory.priorities import Priorities
from quickstudy.memory.replay import Batch, Replay
from quickstudy.memory.returns import Returns
from quickstudy.memory.rollout import Rollout, drain, rollout_store
from quickstudy.memory.spans import steady_steps, unchanged_steps
from quickstudy.memory.windows import rewritten, windows_from, windows_over

__all__ = [
    "Batch",
    "Imagined",
    "Priorities",
    "Replay",
    "Returns",
    "Rollout",
    "drain",
    "drawn",
    "rewritten",
    "rollout_store",
    "steady_steps", "unchanged_steps",
    "windows_from",
    "windows_over",
    "with_hindsight",
]  # fmt: skip
