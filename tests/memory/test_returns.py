import jax
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from toys import LEVER_SPEC, steps

from quickstudy.memory import Replay, Returns

CAPACITY, CHUNK, GAMMA = 7, 3, 0.5


@jax.jit
def add(replay, returns, chunk):
    replay = replay.add(chunk)
    return replay, returns.follow(replay, chunk, GAMMA)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.lists(st.sampled_from("......TL"), min_size=24, max_size=24), st.integers(1, 8))
def test_returns_match_a_plain_model_with_open_episodes_and_ones_longer_than_the_ring(ends, chunks):
    """T terminates, and L is a time limit."""
    ends = ends[: CHUNK * chunks]
    where = {flag: [row for row, end in enumerate(ends) if end == flag] for flag in "TL"}
    everything = steps(np.arange(len(ends)) + 1, terminated=where["T"], truncated=where["L"])
    replay, returns = Replay.empty(LEVER_SPEC, CAPACITY, CHUNK), Returns.empty(CAPACITY)
    for start in range(0, len(ends), CHUNK):
        replay, returns = add(replay, returns, jax.tree.map(lambda a, at=start: a[at : at + CHUNK], everything))

    batch = jax.jit(Returns.read)(returns, replay, np.arange(CAPACITY))
    for row in range(max(0, len(ends) - CAPACITY), len(ends)):
        last = next((later for later in range(row, len(ends)) if ends[later] != "."), row)
        slot = row % CAPACITY
        assert np.isclose(batch.reward[slot], sum(GAMMA ** (t - row) * (t + 1) for t in range(row, last + 1)))
        assert batch.discount[slot] == (0 if ends[last] == "T" else GAMMA ** (last - row + 1))
        assert batch.next_observation.vector[slot, 0] == last + 1
