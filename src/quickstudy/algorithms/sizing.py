"""Checks and defaults that follow from a task's spaces."""

import math

import numpy as np

from quickstudy.core import Spec
from quickstudy.errors import Error


def require(spec: Spec, kind: str) -> None:
    if spec.kind != kind:
        raise Error(f"it needs {kind} actions, and these are {spec.kind}")


def default_replay_size(spec: Spec) -> int:
    """A million rows, or what fits in a gigabyte."""
    frames = sum(math.prod(image.shape) // image.stack * np.dtype(image.dtype).itemsize for image in spec.images)
    row = frames + 4 * (2 * spec.features + spec.action_size + 3) + 2 * sum(spec.choices)
    return max(100, min(1_000_000, 10**9 // row))
