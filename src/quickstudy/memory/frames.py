"""Images for replay, with each frame stored once."""

from dataclasses import replace
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from quickstudy.core import Image


class Frames(eqx.Module):
    """A ring of frames, and for each replay row the frames that its two observations are made of.

    A step adds one frame, and an episode's first step two. So where episodes are short the frames wrap before the
    rows do, and replay must drop the rows that `expired` names.
    """

    pool: Array  # [frames, pixels]
    numbers: Array  # [rows, stack + 1]: the observation is all but the last, the next one all but the first
    written: Array
    image: Image = eqx.field(static=True)
    span: int = eqx.field(static=True)  # the most frames that can be written between a row's first and last

    @classmethod
    def empty(cls, image: Image, rows: int, copies: int, spare: float) -> Self:
        channels, height, width = image.shape
        span = 2 * (image.stack + 1) * copies
        pool = jnp.zeros((int(rows * (1 + spare)) + span + 2, channels // image.stack * height * width), image.dtype)
        return cls(pool, jnp.zeros((rows, image.stack + 1), "int32"), jnp.int32(0), image, span)

    def add(self, slots: Array, follows: Array, images: Array, next_images: Array) -> Self:
        def newest(stacks: Array) -> Array:
            return stacks.reshape(len(slots), self.image.stack, -1)[:, -1]

        first = follows == 0
        last_numbers = self.written + jnp.cumsum(1 + first) - 1

        def link(row: Array, numbers: Array) -> Array:
            # An episode's first observation is its first frame, repeated.
            earlier = numbers[(slots[row] - follows[row]) % len(numbers), 1:]
            earlier = jnp.where(first[row], last_numbers[row] - 1, earlier)
            return numbers.at[slots[row]].set(jnp.append(earlier, last_numbers[row]))

        size = len(self.pool)
        pool = self.pool.at[jnp.where(first, (last_numbers - 1) % size, size)].set(newest(images), mode="drop")
        pool = pool.at[last_numbers % size].set(newest(next_images))
        numbers = jax.lax.fori_loop(0, len(slots), link, self.numbers)
        return replace(self, pool=pool, numbers=numbers, written=last_numbers[-1] + 1)

    def expired(self, slot: Array) -> Array:
        return self.numbers[slot, -1] - self.span < self.written - len(self.pool)

    def read(self, slots: Array, *, after: bool) -> Array:
        numbers = self.numbers[slots]
        numbers = numbers[:, 1:] if after else numbers[:, :-1]
        # A loop copies whole frames. A gather would be fused into the network, and index them again for each pixel.
        frames = jax.lax.map(lambda number: self.pool[number], numbers.ravel() % len(self.pool))
        return frames.reshape(len(slots), *self.image.shape)
