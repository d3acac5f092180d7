"""Stores of experience. They are values: each change returns a new one, which XLA writes in place."""

from quickstudy.memory.imagined import Imagined
from quickstudy.memory.priorities import Priorities
from quickstudy.memory.replay import Batch, Replay
from quickstudy.memory.returns import Returns
from quickstudy.memory.rollout import Rollout, drain, rollout_store

__all__ = ["Batch", "Imagined", "Priorities", "Replay", "Returns", "Rollout", "drain", "rollout_store"]
