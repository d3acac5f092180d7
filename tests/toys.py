"""Small tasks whose right answers are known, and small algorithms to try them on.

Most share their spaces, since each new pair of algorithm and spaces costs seconds of compilation.
"""

import functools

import gymnasium as gym
import jax
import numpy as np
from gymnasium import spaces

import quickstudy as qs
from quickstudy.core import Observation, Spec, Steps

SMALL = dict(gamma=0.9, hidden=(32,), batch_size=32)
OFF_POLICY = dict(SMALL, warmup=20, replay_size=2_000, learning_rate=3e-3, updates_per_step=2, train_every=5, tau=0.05)
ON_POLICY = dict(SMALL, rollout=64, learning_rate=3e-3, epochs=4)
ALGORITHMS = {
    "sac": qs.SAC(**OFF_POLICY),
    "mbpo": qs.MBPO(
        **OFF_POLICY,
        model_hidden=(32,),
        patience=2,
        members=3,
        elites=2,
        rollouts=100,
        holdout_rows=32,
        rollout_length=3,
        real_share=0.5,
    ),
    "td3": qs.TD3(**OFF_POLICY),
    "dqn": qs.DQN(**OFF_POLICY, epsilon_steps=200),
    "ppo": qs.PPO(**ON_POLICY),
    "option-critic": qs.OptionCritic(**ON_POLICY, options=2),
    "paddpg": qs.PADDPG(**OFF_POLICY, epsilon_steps=200, monte_carlo=0.2),
}
CONTINUOUS, DISCRETE = ["sac", "mbpo", "td3"], ["dqn", "ppo", "option-critic"]
LEVER, SWITCH = spaces.Box(-1, 1, (1,)), spaces.Discrete(2)
MODES = spaces.Tuple([SWITCH, spaces.Tuple([LEVER, LEVER])])
PAIR = spaces.Box(-np.inf, np.inf, (2,))
HERE = np.zeros(2, "float32")


def actions_for(name):
    return LEVER if name in CONTINUOUS else MODES if name == "paddpg" else SWITCH


def make(name, task, seed=0, copies=1, **arguments):
    env = qs.Environment(lambda: task(actions_for(name), **arguments), in_process=True)
    return qs.Agent(env, ALGORITHMS[name], seed=seed, copies=copies)


def chosen(action):
    """A continuous action's sign stands for 0 or 1."""
    return int(np.ravel(action[0] if isinstance(action, tuple) else action)[0] > 0)


def push(action):
    """From -1 to 1. A hybrid action's choice is the direction, and its parameter the force."""
    if isinstance(action, tuple):
        return push(action[0]) * (1 + float(action[1][action[0]][0])) / 2
    return float(action[0]) if np.ndim(action) else 2 * action - 1


class Toy(gym.Env):
    observation_space = PAIR

    def __init__(self, action_space=LEVER):
        self.action_space, self.time, self.steps, self.taken = action_space, 0, 0, []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.start(), {}

    def start(self):
        return HERE

    def step(self, action):
        assert self.action_space.contains(action), action
        self.time += 1
        self.steps += 1
        self.taken.append(action)
        return *self.respond(action), {}


class Loop(Toy):
    """0 pays 1 and terminates. 1 pays 0.2 and truncates, which at gamma 0.9 is worth 2."""

    def __init__(self, action_space, both_flags=False):
        super().__init__(action_space)
        self.both_flags = both_flags

    def respond(self, action):
        return (HERE, 0.2, self.both_flags, True) if chosen(action) else (HERE, 1.0, True, False)


class Steady(Toy):
    """Pays 1 whatever is done, under a time limit."""

    def respond(self, action):
        return HERE, 1.0, False, self.time == 4


class Drift(Toy):
    """Keep a point near zero for ten steps. It refuses a step after its end."""

    def start(self):
        self.position = self.np_random.uniform(-1, 1)
        return self.look()

    def look(self):
        return np.array([self.position, 7], "float32")

    def respond(self, action):
        assert self.time <= 10, "stepped after truncation"
        self.position += 0.2 * push(action)
        return self.look(), -abs(self.position), False, self.time == 10


class Target(Toy):
    """One step that pays minus the squared distance to a fixed action, in units of the range."""

    def distance(self, action):
        low, high = self.action_space.low.astype(float), self.action_space.high.astype(float)
        return (action - (low + 0.75 * (high - low))) / np.where(high > low, high - low, 1)

    def respond(self, action):
        return HERE, -float(np.sum(self.distance(action) ** 2)), True, False


def arrays(agent):
    return {name: np.array(array) for name, array in agent.session.engine.arrays().items()}


def same_run(a, b):
    left, right = arrays(a), arrays(b)
    return left.keys() == right.keys() and all(left[name].tobytes() == right[name].tobytes() for name in left)


def same_tree(a, b):
    return all(np.array_equal(x, y) for x, y in zip(jax.tree.leaves(a), jax.tree.leaves(b), strict=True))


def sight(*vectors, legal=None):
    vectors = np.array(vectors, "float32")
    return Observation(vectors, (), None if legal is None else np.array([legal] * len(vectors), bool))


LEVER_SPEC, SWITCH_SPEC = Spec((True, True), low=(-1.0,), high=(1.0,)), Spec((True, True), choices=(2,))


def steps(rewards, *, spec=LEVER_SPEC, terminated=(), truncated=(), actions=None, vectors=None, carry=None):
    """Successive steps of one copy. Observation t is [t, 0]; the flags are given as lists of rows."""
    count, rows = len(rewards), np.arange(len(rewards))
    terminated, truncated = np.isin(rows, terminated), np.isin(rows, truncated)
    vectors = [[time, 0] for time in range(count + 1)] if vectors is None else vectors
    legal = [True] * sum(spec.choices) if spec.choices else None
    actions = np.zeros(count) if actions is None else actions
    return Steps(
        sight(*vectors[:-1], legal=legal),
        np.array(actions, spec.action_dtype).reshape(count, -1),
        np.array(rewards, "float32"),
        sight(*vectors[1:], legal=legal),
        terminated,
        truncated,
        np.append(0, ~(terminated | truncated)[:-1]).astype("int32"),
        None if carry is None else np.array(carry, "float32"),
    )


KEY = jax.random.key(0)


def started(algorithm, spec):
    """The resolved algorithm and its first state, for calling its pure functions directly."""
    algorithm = algorithm.resolve(spec)  # before the cache, to which a default and the same value set by hand are equal
    return algorithm, _first_state(algorithm, spec)


@functools.cache
def _first_state(algorithm, spec):
    return jax.jit(lambda key: algorithm.init(spec, key), compiler_options={"xla_backend_optimization_level": 0})(KEY)


@functools.cache
def jitted(algorithm, method):
    """Tests with equal settings share it, so it is compiled once."""
    return jax.jit(getattr(algorithm, method))
