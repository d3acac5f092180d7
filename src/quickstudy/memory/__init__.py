"""Stores of experience. They are values: each change returns a new one, which XLA writes in place."""

from quickstudy.memory.imagined import Imagined
from quickstudy.memory.replay import Batch, Replay

__all__ = ["Batch", "Imagined", "Replay"]
