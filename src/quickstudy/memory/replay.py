"""The ring of real steps, read as n-step transitions."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, Protocol, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from quickstudy.core import Observation, Spec, Steps
from quickstudy.memory.frames import Frames

Cost = Callable[[Array], Array]  # from the next observations' vectors to what is taken off each step's reward


class Scaling(Protocol):
    def observation(self, raw: Observation) -> Observation: ...

    def reward(self, raw: Array, discount: Array) -> Array: ...


class Batch(NamedTuple):
    """Transitions whose value is `reward + discount * value(next_observation)`. Endings are in the discount."""

    observation: Observation
    action: Array
    reward: Array
    discount: Array
    next_observation: Observation

    def scaled(self, scaler: Scaling) -> "Batch":
        return self._replace(
            observation=scaler.observation(self.observation),
            reward=scaler.reward(self.reward, self.discount),
            next_observation=scaler.observation(self.next_observation),
        )


class Rows(NamedTuple):
    vector: Array
    mask: Array | None
    action: Array
    reward: Array
    next_vector: Array
    next_mask: Array | None
    terminated: Array
    carry: Array | None


class Replay(eqx.Module):
    """Rows from all copies share the ring, and each row links to the next step of its own episode.

    A row has no link at an episode's end, at the write position, and where a run was cut mid-episode. So one
    rule stops a return at all three.
    """

    rows: Rows
    frames: tuple[Frames, ...]
    ahead: Array  # how many slots on the successor lies; 0 for none
    cursor: Array  # the next slot to write
    size: Array  # how many rows before the cursor are live

    @classmethod
    def empty(cls, spec: Spec, capacity: int, chunk: int, *, carry: int = 0, spare_frames: float = 0.04) -> Self:
        capacity = max(capacity, chunk, spec.copies)

        def column(*shape: int, dtype: str = "float32") -> Array:
            return jnp.zeros((capacity, *shape), dtype)

        vector = column(spec.features)
        mask = column(sum(spec.choices), dtype="bool") if spec.choices else None
        action = column(spec.action_size, dtype=spec.action_dtype)
        rows = Rows(
            vector, mask, action, column(), vector, mask, column(dtype="bool"), column(carry) if carry else None
        )
        spare = max(spare_frames, chunk / capacity)
        frames = tuple(Frames.empty(image, capacity, spec.copies, spare) for image in spec.images)
        return cls(rows, frames, column(dtype="int32"), jnp.int32(0), jnp.int32(0))

    @property
    def capacity(self) -> int:
        return len(self.ahead)

    @property
    def holds_termination(self) -> Array:
        return self.rows.terminated.any()

    def slot(self, position: Array) -> Array:
        """Position 0 is the oldest live row."""
        return (self.cursor - self.size + position) % self.capacity

    def add(self, steps: Steps, *, link_if_terminal: bool = False) -> Self:
        """Rows are always linked. `link_if_terminal` is taken, for subclasses that pass it, and changes nothing."""
        count, capacity = len(steps.reward), self.capacity
        slots = (self.cursor + jnp.arange(count)) % capacity
        now, then = steps.observation, steps.next_observation
        new = Rows(
            now.vector, now.mask, steps.action, steps.reward, then.vector, then.mask, steps.terminated, steps.carry
        )
        written = replace(self, rows=jax.tree.map(lambda column, values: column.at[slots].set(values), self.rows, new))

        predecessor_survives = steps.follows + jnp.arange(count)[::-1] < capacity
        predecessors = jnp.where(
            (steps.follows > 0) & predecessor_survives, (slots - steps.follows) % capacity, capacity
        )
        images = zip(self.frames, now.images, then.images, strict=True)
        added = replace(
            written,
            frames=tuple(frames.add(slots, steps.follows, image, after) for frames, image, after in images),
            ahead=self.ahead.at[slots].set(0).at[predecessors].set(steps.follows, mode="drop"),
            cursor=(self.cursor + count) % capacity,
            size=jnp.minimum(self.size + count, capacity),
        )
        return replace(added, size=_unexpired(added)) if self.frames else added

    def draw(self, key: Array, count: int) -> Array:
        """Slots of live rows, uniformly."""
        return self.slot(jax.random.randint(key, (count,), 0, self.size))

    def read(
        self, slots: Array, gamma: float, n_step: int = 1, *, span: Array | None = None, cost: Cost | None = None
    ) -> Batch:
        """The transitions that start at these slots and span up to `n_step` steps, or `span` if that is less."""
        rows = self.rows

        def reward_at(slots: Array) -> Array:
            return rows.reward[slots] - cost(rows.next_vector[slots]) if cost else rows.reward[slots]

        last, reward, discount = slots, reward_at(slots), jnp.full(slots.shape, gamma, "float32")
        for taken in range(1, n_step):
            ahead = self.ahead[last] * (span is None or taken < span)
            last = (last + ahead) % self.capacity
            reward += jnp.where(ahead > 0, discount * reward_at(last), 0)
            discount *= jnp.where(ahead > 0, gamma, 1)
        # Only termination cuts the bootstrap. A time limit does not.
        discount = jnp.where(rows.terminated[last], 0, discount)
        now, then = self._observation(slots, after=False), self._observation(last, after=True)
        return Batch(now, rows.action[slots], reward, discount, then)

    def sample(self, key: Array, count: int, gamma: float, n_step: int = 1) -> Batch:
        return self.read(self.draw(key, count), gamma, n_step)

    def successors(self, slots: Array) -> tuple[Array, Array]:
        """The slot of each row's next step, and whether it has one. If not, it is the row's own."""
        ahead = self.ahead[slots]
        return (slots + ahead) % self.capacity, ahead > 0

    def sequences(self, slots: Array, length: int, gamma: float) -> tuple[Batch, Array]:
        """Successive steps from these slots as [slot, time], and which are real: the last repeats past a break."""

        def advance(at: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], tuple[Batch, Array]]:
            slots, real = at
            following, linked = self.successors(slots)
            return (following, real & linked), (self.read(slots, gamma), real)

        _, by_time = jax.lax.scan(advance, (slots, jnp.ones(len(slots), "bool")), length=length)
        return jax.tree.map(lambda array: array.swapaxes(0, 1), by_time)

    def _observation(self, slots: Array, *, after: bool) -> Observation:
        vector, mask = (self.rows.next_vector, self.rows.next_mask) if after else (self.rows.vector, self.rows.mask)
        images = tuple(frames.read(slots, after=after) for frames in self.frames)
        return Observation(vector[slots], images, None if mask is None else mask[slots])


def _unexpired(replay: Replay) -> Array:
    """How many of the newest rows still have their frames."""

    def oldest_expired(size: Array) -> Array:
        slot = (replay.cursor - size) % replay.capacity
        return (size > 0) & jnp.stack([frames.expired(slot) for frames in replay.frames]).any()

    return jax.lax.while_loop(oldest_expired, lambda size: size - 1, replay.size)
