"""Measurements of cost, each for a process of its own."""

import resource
import sys
import tempfile
from functools import partial
from statistics import median

import gymnasium as gym
import numpy as np

from benchmarks.probes.clock import seconds


def replay(algorithm, sizes=(10_000, 1_000_000), filled=2_000, turns=12):
    """Milliseconds per step with a full replay of each size, timed in turns."""
    import quickstudy as qs
    from quickstudy.algorithms import named

    agents = []
    for rows in sizes:
        agent = qs.Agent("Pendulum-v1", named(algorithm)(replay_size=rows)).learn(filled)
        _fill(agent.session.engine, filled)
        agents.append(agent.learn(100))
    times = [[seconds(lambda agent=agent: agent.learn(250)) / 250 * 1e3 for agent in agents] for _ in range(turns)]
    small, large = map(median, zip(*times, strict=True))
    return {f"ms at {sizes[0]:,} rows": small, f"ms at {sizes[1]:,} rows": large, "ratio": large / small}


def _fill(engine, rows):
    """Repeats the first rows through the whole ring, which a million real steps would take half an hour to do."""
    arrays = {name: np.array(array) for name, array in engine.arrays().items()}
    memory = engine.state.memory
    ring, prefix = (memory.real, "memory/real/") if hasattr(memory, "real") else (memory, "memory/")
    for name in [name for name in arrays if name.startswith(prefix + "rows/") and len(arrays[name])]:
        arrays[name] = np.resize(arrays[name][:rows], (ring.capacity, *arrays[name].shape[1:]))
    arrays[prefix + "size"] = np.array(ring.capacity, "int32")
    engine.restore(arrays, engine.counters)


def demo():
    from quickstudy.cli import main

    with tempfile.TemporaryDirectory() as folder:
        assert main(["train", "Pendulum-v1", "--algo", "mbpo", "--steps", "2000", "--out", folder]) == 0
    unit = 1 if sys.platform == "darwin" else 1024
    return {"peak MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6}


def atari_replay():
    import jax

    import quickstudy as qs

    agent = qs.Agent("ALE/Pong-v5", qs.DQN(replay_size=100_000, prioritized=True))
    return {"bytes per step": sum(leaf.nbytes for leaf in jax.tree.leaves(agent.state.memory)) / 100_000}


class Screens(gym.Env):
    """Atari's shapes without the emulator's cost."""

    observation_space, action_space = gym.spaces.Box(0, 255, (84, 84), np.uint8), gym.spaces.Discrete(6)
    frames = np.random.default_rng(0).integers(0, 256, (50, 84, 84), np.uint8)

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return self.frames[0], {}

    def step(self, action):
        self.time += 1
        return self.frames[self.time % 50], float(action == 0), False, self.time == 200, {}


def pixel_update(library):
    """Plain DQN with the standard body and batch 32, its sampling and Adam included."""
    env = gym.wrappers.FrameStackObservation(Screens(), 4)
    if library == "ours":
        import quickstudy as qs

        plain = dict(double=False, dueling=False, n_step=1, layer_norm=False, clip_norm=10)
        dqn = qs.DQN(hidden=(512,), warmup=1_000, replay_size=10_000, train_every=1, updates_per_step=20, **plain)
        agent = qs.Agent(env, dqn).learn(1_001)
        return {"ms": median(seconds(lambda: agent.learn(1)) for _ in range(5)) / 20 * 1e3}
    from stable_baselines3 import DQN

    model = DQN("CnnPolicy", env, buffer_size=10_000, learning_starts=1_000, batch_size=32).learn(1_020)
    return {"ms": median(seconds(lambda: model.train(20, 32)) for _ in range(5)) / 20 * 1e3}


def sac_update(library, width):
    """The paper's SAC on Hopper, with two layers and a batch of this width, and 20 updates to a call."""
    width, env = int(width), gym.make("Hopper-v5")
    if library == "ours":
        import quickstudy as qs

        sizes = dict(hidden=(width, width), batch_size=width, warmup=1_000, updates_per_step=20)
        agent = qs.Agent(env, qs.SAC(**qs.SAC.recipes["paper"] | sizes)).learn(1_001)
        call = partial(agent.learn, 1)
    else:
        from benchmarks.probes import peers

        sizes = dict(batch_size=width, policy_kwargs={"net_arch": [width, width]})
        model = peers.module(library).SAC("MlpPolicy", env, learning_starts=1_000, gradient_steps=20, **sizes)
        model.learn(1_002)

        def call():
            model.train(20, width)
            peers.finish_queued_work(library)

    rate = 20 / median(seconds(call) for _ in range(2_560 // width))
    # A pass costs 2 operations a weight and row. A gradient adds one pass for the inputs, and one for the weights.
    actor, critic = width * (11 + width + 6), width * (14 + width + 1)
    operations = 2 * width * (actor * (1 + 3) + 2 * critic * (1 + 3 + 2))
    square, out = np.ones((2, width, width), "float32")
    multiplying = 2 * width**3 / median(seconds(partial(np.dot, square, square, out)) for _ in range(500))
    return {"updates per second": rate, "share of NumPy's multiplying rate": rate * operations / multiplying}


def ppo(library):
    """With Stable-Baselines3's default settings, which are the paper recipe's."""
    if library == "ours":
        import quickstudy as qs

        learner = qs.Agent("CartPole-v1", qs.PPO(**qs.PPO.recipes["paper"]))
    else:
        from stable_baselines3 import PPO

        learner = PPO("MlpPolicy", "CartPole-v1")
    learner.learn(2_048)
    return {"steps per second": 10_240 / seconds(lambda: learner.learn(10_240))}
