"""The stores against a plain list of what happened."""

import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from toys import KEY, LEVER_SPEC, steps

from quickstudy.core import Image, Observation, Spec, Steps
from quickstudy.memory import Imagined, Priorities, Replay, drain

COPIES, CHUNK, CAPACITY, STACK = 2, 3, 31, 3
SPEC = Spec((True,), (Image((STACK, 1, 1), "uint8", 255, STACK),), (-1.0,), (1.0,), copies=COPIES)
ENDINGS = st.lists(st.sampled_from([None, None, None, "terminated", "truncated"]), min_size=CHUNK, max_size=110)
add, read = jax.jit(Replay.add), jax.jit(Replay.read, static_argnums=(2, 3))
follow = jax.jit(Priorities.follow, static_argnums=3)


def history(endings):
    """Copies take turns. Each frame has a number of its own, and each row its index as vector and reward."""
    rows, stacks, frames = [], [None] * COPIES, iter(range(1, 256))
    for index, ending in enumerate(endings[: len(endings) // CHUNK * CHUNK]):
        copy = index % COPIES
        before = stacks[copy] or [next(frames)] * STACK
        after = [*before[1:], next(frames)]
        rows.append({"before": before, "after": after, "ending": ending, "follows": COPIES if stacks[copy] else 0})
        stacks[copy] = None if ending else after
    return rows


def stored(rows):
    replay, priorities = Replay.empty(SPEC, CAPACITY, CHUNK), Priorities.empty(CAPACITY)
    for start in range(0, len(rows), CHUNK):
        chunk, index = rows[start : start + CHUNK], np.arange(start, start + CHUNK, dtype="float32")
        column = {key: np.array([row[key] for row in chunk]) for key in chunk[0]}
        now, then = (
            Observation(index[:, None], (column[key].astype("uint8")[..., None, None],)) for key in ("before", "after")
        )
        flags = column["ending"] == "terminated", column["ending"] == "truncated"
        before, replay = (
            replay,
            add(replay, Steps(now, index[:, None], index, then, *flags, column["follows"].astype("int32"))),
        )
        priorities = follow(priorities, before, replay, CHUNK)
    return replay, priorities


@given(ENDINGS)
def test_n_step_returns_and_frames(endings):
    rows = history(endings)
    replay, _ = stored(rows)
    size = int(replay.size)
    assert min(len(rows), CAPACITY // 2) <= size <= CAPACITY
    batch = jax.tree.map(np.asarray, read(replay, replay.slot(jnp.arange(CAPACITY)), 0.5, 3))
    for position, first in enumerate(range(len(rows) - size, len(rows))):
        chain = [first]
        while len(chain) < 3 and not rows[chain[-1]]["ending"] and chain[-1] + COPIES < len(rows):
            chain.append(chain[-1] + COPIES)
        assert batch.reward[position] == sum(0.5**k * index for k, index in enumerate(chain))
        assert batch.discount[position] == (0 if rows[chain[-1]]["ending"] == "terminated" else 0.5 ** len(chain))
        assert batch.next_observation.vector[position] == chain[-1]
        assert batch.observation.images[0][position].ravel().tolist() == rows[first]["before"]
        assert batch.next_observation.images[0][position].ravel().tolist() == rows[chain[-1]]["after"]


@given(ENDINGS)
def test_exactly_the_live_rows_have_a_priority(endings):
    replay, priorities = stored(history(endings))
    live = np.asarray(replay.slot(np.arange(int(replay.size))))
    assert set(np.flatnonzero(priorities.levels[0])) == set(live)
    assert priorities.levels[-1].sum() == len(live)


def test_long_episodes_keep_the_whole_ring():
    assert stored(history([None] * 99))[0].size == CAPACITY


def test_an_atari_step_takes_one_frame():
    spec = Spec((), (Image((4, 84, 84), "uint8", 255, 4),), choices=(18,))
    shapes = jax.eval_shape(lambda: Replay.empty(spec, 100_000, 8))
    assert sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(shapes)) / 100_000 < 7_500


def test_priorities_in_a_part_filled_ring_of_odd_size():
    values = np.array([1e-6, 1, 1e6, 3e6, 1e-3], "float32")
    priorities = Priorities.empty(1_001).set(jnp.array([0, 15, 16, 300, 1_000]), values)
    slots, weights = map(np.asarray, priorities.draw(KEY, 20_000, 0.5))
    assert set(slots) <= {0, 15, 16, 300, 1_000} and np.mean(slots == 300) == approx(0.75, abs=0.01)
    assert weights[slots == 16][0] / weights[slots == 300][0] == approx(3**0.5) and weights.max() == 1


def test_sequences_are_contiguous_and_stop_at_an_episodes_end():
    replay = Replay.empty(LEVER_SPEC, 8, 5).add(steps([1, 2, 3, 4, 5], truncated=[2]))
    batch, real = replay.sequences(jnp.array([0, 1, 3]), 3, 0.9)
    assert (batch.reward * real).tolist() == [[1, 2, 3], [2, 3, 0], [4, 5, 0]]


def test_draining_gives_every_row_once_in_order():
    rollout, replay = drain(Replay.empty(LEVER_SPEC, 4, 1).add(steps([1, 2, 3], terminated=[0])), 0.5)
    assert (rollout.batch.reward * rollout.live).tolist() == [1, 2, 3, 0] and rollout.ahead.tolist() == [0, 1, 0, 0]
    rollout, _ = drain(replay.add(steps([4, 5])), 0.5)
    assert (rollout.batch.reward * rollout.live).tolist() == [4, 5, 0, 0]


def test_imagined_rows_come_from_the_last_rounds_only():
    imagined, source = (
        Imagined.empty(LEVER_SPEC, 3, rounds=2),
        Replay.empty(LEVER_SPEC, 9, 9).add(steps(np.arange(1, 10))),
    )
    for round_, keep in enumerate([[1, 1, 1], [1, 0, 1], [0, 1, 1]]):
        imagined = imagined.new_round().add(source.read(jnp.arange(3) + 3 * round_, 1), jnp.array(keep, bool))
    assert set(imagined.sample(KEY, 200).reward.tolist()) == {4, 6, 8, 9}
