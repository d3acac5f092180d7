"""Refusing a state that cannot fit in memory, before the first step."""

import math
from pathlib import Path

import jax
import psutil

from quickstudy.core import Algorithm, State
from quickstudy.errors import Error

CONTAINER_LIMITS = Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")
USABLE = 0.8  # the rest is for the simulator, the programs and their scratch space


def _bytes(tree: object) -> int:
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def available_bytes(device: jax.Device) -> int:
    if on_device := (device.memory_stats() or {}).get("bytes_limit"):
        return on_device
    limits = [path.read_text().strip() for path in CONTAINER_LIMITS if path.exists()]
    return min([psutil.virtual_memory().available, *(int(limit) for limit in limits if limit.isdigit())])


def require_room(
    template: State, algorithm: Algorithm | None, device: jax.Device, held: int = 0, times: int = 1
) -> None:
    """For the state, so many `times`. `held` bytes are in memory already. Without an algorithm, settings are fixed."""
    needed, room = times * _bytes(template), int(USABLE * (available_bytes(device) + held))
    if needed <= room:
        return
    rows = getattr(algorithm, "replay_size", None)
    remedy = "Use smaller networks or rollouts." if algorithm else "Free some, or load best.safetensors instead."
    if rows:
        in_replay = times * _bytes([leaf for leaf in jax.tree.leaves(template.memory) if leaf.shape[:1] >= (rows,)])
        if in_replay and (fits := int(0.9 * rows * (room - (needed - in_replay)) / in_replay)) > 0:
            remedy = f"replay_size={round(fits, 2 - len(str(fits)))} would fit."
    raise Error(f"This agent needs {needed / 1e9:,.1f} GB of memory, and {room / 1e9:,.1f} GB can be spared. {remedy}")
