"""A task whose every step can be checked, in Gymnasium's form and in gymnax's, and an algorithm that keeps them all."""

from dataclasses import dataclass
from types import SimpleNamespace

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
from toys import PAIR, SWITCH

from quickstudy.core import Plan, State

LIMIT = 4


class Climb(gym.Env):
    """It shows its height and the time. 1 climbs, and pays the time. Height 3 terminates, and time 4 truncates."""

    observation_space, action_space = PAIR, SWITCH

    def reset(self, *, seed=None, options=None):
        self.now = np.zeros(2, "float32")
        return self.now, {"height": -1}

    def step(self, action):
        self.now += (action, 1)  # the same array each time
        top = bool(self.now[0] == 3)
        return self.now, float(action * self.now[1]), top, not top and self.now[1] == LIMIT, {"height": self.now[0]}


class Masked(Climb):
    """Climbing is forbidden at odd times, and everything at the end."""

    def mask(self):
        return np.array([1, self.now[1] % 2 == 0], "int8") * (self.now[1] < 4)

    def reset(self, **options):
        return super().reset()[0], {"action_mask": self.mask()}

    def step(self, action):
        assert self.mask()[action]
        return *super().step(action)[:4], {"action_mask": self.mask()}


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Params:
    max_steps_in_episode: int = LIMIT
    pay: float = 1.0


class OldJaxClimb:
    """As before gymnax 1.0: one flag for both kinds of end, and `step` hides the last observation."""

    default_params = Params()

    def observation_space(self, params):
        return SimpleNamespace(low=-np.inf, high=np.inf, shape=(2,), dtype=jnp.float32)

    def action_space(self, params):
        return SimpleNamespace(n=2)

    def reset_env(self, key, params):
        return jnp.zeros(2), jnp.zeros(2)

    reset = reset_env

    def step_env(self, key, state, action, params):
        now = state + jnp.array([action, 1])
        done = (now[0] == 3) | (now[1] >= params.max_steps_in_episode)
        return now, now, params.pay * action * now[1], done, {"height": now[0]}

    def step(self, key, state, action, params):
        now, _, reward, done, info = self.step_env(key, state, action, params)
        return now * ~done, now * ~done, reward, done, info


class JaxClimb(OldJaxClimb):
    def step(self, key, state, action, params):
        now, _, reward, done, info = self.step_env(key, state, action, params)
        info |= {"final_observation": now}
        return now * ~done, now * ~done, reward, now[0] == 3, now[1] >= params.max_steps_in_episode, info


@dataclass(frozen=True)
class Keeper:
    """It acts at random, or else takes the last legal action. Its carry counts an episode's steps."""

    warmup: int = 0

    def resolve(self, spec):
        return self

    def plan(self, spec):
        return Plan((), chunk=300, warmup=self.warmup, carry=1)

    def init(self, spec, key):
        return State(jnp.zeros(1), None, None)

    def act(self, policy, carry, observation, key, *, explore):
        scores = jax.random.uniform(key, observation.mask.shape) if explore else jnp.arange(2)
        return jnp.where(observation.mask, scores, -1).argmax(axis=1)[:, None], carry + 1

    def observe(self, state, steps):
        return state


def kept(agent):
    return agent.session.engine.pending()


def assert_true_to_climb(agent):
    steps = kept(agent)
    now, after, action = steps.observation.vector[:, :2], steps.next_observation.vector[:, :2], steps.action[:, 0]
    assert len(now) == agent.steps and steps.terminated.any() and steps.truncated.any()
    np.testing.assert_array_equal(after, now + np.column_stack([action, np.ones_like(action)]))
    np.testing.assert_array_equal(steps.reward, action * after[:, 1])
    np.testing.assert_array_equal(steps.terminated, after[:, 0] == 3)
    np.testing.assert_array_equal(steps.truncated, (after[:, 0] < 3) & (after[:, 1] == LIMIT))
    np.testing.assert_array_equal(steps.carry[:, 0], after[:, 1])
    np.testing.assert_array_equal(steps.follows == 0, now[:, 1] == 0)
    linked = np.flatnonzero(steps.follows)
    earlier = linked - steps.follows[linked]
    assert len(set(earlier)) == len(earlier)
    np.testing.assert_array_equal(steps.observation.vector[linked], steps.next_observation.vector[earlier])

    returns, heights = steps.reward.copy(), after[:, 0].copy()
    for row, before in zip(linked, earlier, strict=True):
        returns[row], heights[row] = returns[row] + returns[before], heights[row] + heights[before]
    ends, log = np.flatnonzero(steps.terminated | steps.truncated), agent.episodes
    np.testing.assert_array_equal(log["step"], ends + 1)
    np.testing.assert_array_equal(log["return"], returns[ends])
    np.testing.assert_array_equal(log["length"], after[ends, 1])
    np.testing.assert_array_equal(log["last_height"], after[ends, 0])
    np.testing.assert_allclose(log["mean_height"], heights[ends] / after[ends, 1], rtol=1e-6)
