"""What is learned, seed by seed, where there is no peer to race."""

import tempfile
from functools import partial

import gymnasium as gym
import numpy as np

import quickstudy as qs
from benchmarks.harness.examples import PLANTS
from benchmarks.harness.learning import by_seed, scored
from benchmarks.probes.tasks import TASKS
from quickstudy.runs.folder import Folder


def until_solved(env, algorithm, threshold, every, budget, seed, again=False):
    """Steps until 20 deterministic episodes average the threshold; with `again`, also the score at twice that."""
    agent = qs.Agent(env, algorithm, seed=seed)
    for evaluation, _ in scored(agent, env, every, budget):
        if evaluation.mean >= threshold:
            break
    result = {"solved": evaluation.mean >= threshold, "steps": agent.steps, "score": round(evaluation.mean, 1)}
    return result | ({"score at twice": round(qs.evaluate(agent.learn(agent.steps), env).mean, 1)} if again else {})


def preset(name, seed, **options):
    with tempfile.TemporaryDirectory() as out:
        agent, path, _ = qs.train(preset=name, seed=seed, out=out, **options)
        evaluations, episodes = Folder(path).evaluations.rows(), Folder(path).episodes.rows()
    if "until" not in options:
        return {"score": round(qs.evaluate(agent, options["env"]).mean, 1)}
    last = next((row for row in evaluations if row["mean"] >= options["until"]), evaluations[-1])
    played = sum(row["step"] <= last["step"] for row in episodes)
    result = {"solved": last["mean"] >= options["until"], "steps": int(last["step"]), "episodes": played}
    return result | {"score": round(last["mean"], 1), "seconds": round(last["seconds"])}


def minatar(game, seed):
    """As the published DQN was scored: all six actions, and a tenth of them random."""
    env, generator = f"MinAtar/{game}-v0", np.random.default_rng(seed)
    agent = qs.Agent(env, qs.DQN(), seed=seed).learn(500_000)

    def policy(observation):
        return generator.integers(6) if generator.random() < 0.1 else agent.predict(observation)[0]

    return {"score": round(qs.evaluate(policy, env, episodes=100).mean, 1)}


def after(env, steps, seed, algorithm=None, every=20_000):
    """The curve is for looking at; only its end counts."""
    evaluations, seconds = zip(*scored(qs.Agent(env, algorithm, seed=seed), env, every, steps, 10), strict=True)
    curve = [round(evaluation.mean) for evaluation in evaluations]
    return {"score": curve[-1], "seconds": seconds[-1], "curve": curve}


class Fined(gym.Wrapper):
    """The double pendulum with a plant's reward: each step earns less by `charge`, and a fall costs 100."""

    def __init__(self, charge):
        super().__init__(gym.make("InvertedDoublePendulum-v5"))
        self.charge = charge

    def step(self, action):
        observation, reward, fell, *rest = self.env.step(action)
        return observation, -100.0 if fell else reward - self.charge, fell, *rest


def falls(charge, seed, steps=4_000):
    """In training, once as many steps have gone before."""
    agent, ended = qs.Agent(partial(Fined, charge), qs.SAC(), seed=seed).learn(steps), []
    agent.learn(steps, lambda at: ended.append(at.episode_length) if at.episode_ended else None)
    return {"falls": sum(length < 1_000 for length in ended)}


def in_levels(plant):
    """With nine positions for each actuator."""
    env = plant()
    low, high = env.action_space.low, env.action_space.high
    levels = gym.spaces.MultiDiscrete([9] * len(low))
    return gym.wrappers.TransformAction(env, lambda action: low + (high - low) * action / 8, levels)


def on_plant(name, algorithm, seed):
    plant, _ = PLANTS[name]
    env = partial(in_levels, plant) if isinstance(algorithm, qs.DQN) else plant
    return {"score": round(qs.evaluate(qs.Agent(env, algorithm, seed=seed).learn(4_000), env).mean, 1)}


def changed(settings):
    return ", ".join(f"{name}={value}" for name, value in settings.items()) or "defaults"


def raced(task, algorithm):
    env, *measure = TASKS[task]
    return partial(until_solved, env, algorithm, *measure)


def option_critic(env, threshold, every, budget, inner="ppo", **more):
    return partial(until_solved, env, qs.OptionCritic(inner=inner), threshold, every, budget, **more)


ROBOTS = ["Hopper", "Walker2d", "HalfCheetah", "Ant", "Humanoid"]
CONTROL_SUITE = [
    "cartpole-swingup", "cartpole-swingup_sparse", "pendulum-swingup", "ball_in_cup-catch", "finger-spin",
    "reacher-hard", "walker-walk", "cheetah-run",
]  # fmt: skip
SWITCHES = [
    {}, dict(double=False), dict(dueling=False), dict(n_step=1), dict(prioritized=True), dict(noisy=True, epsilon=0),
    dict(distributional=False), dict(averaging=1),
]  # fmt: skip
SMALL_PIECES = [{}] + [
    dict(horizon_share=0) | piece
    for piece in ({}, dict(layer_norm=False), dict(auto_scale=False), dict(averaging=1), dict(updates_per_step=1))
]
PLANT_PIECES = {
    qs.TD3: [{}, dict(gamma=0.99), dict(averaging=1), dict(gamma=0.99, averaging=1)],
    qs.DQN: [{}, dict(gamma=0.99), dict(n_step=3), dict(gamma=0.99, n_step=3)],
}
LONG_RETURNS = dict(n_step_if_terminal=False, n_step_if_steady=True)
WITHOUT_FALLS = [LONG_RETURNS, LONG_RETURNS | dict(annealing=0, spared_decay=0)]
NOT_NARROW = dict(learning_rate=1e-3, annealing=0.5, action_gain=3)
# Each piece is taken away on a task that it is there for, until a step at which the defaults' curves have a score.
LARGE_PIECES = {
    ("Ant-v5", 20_000): [dict(prediction_weight=0), dict(action_gain=1), dict(damp_idle=False), dict(critic_decay=0)],
    ("Walker2d-v5", 40_000): [dict(n_step=1)],
    ("HalfCheetah-v5", 20_000): [dict(warmup_episodes=0)],
    ("dm_control/walker-walk-v0", 25_000): [dict(hope=0), dict(entropy_per_action=-1), dict(delay=1)],
    ("Ant-v5", 100_000): [dict(annealing=0)],
    ("Walker2d-v5", 100_000): [NOT_NARROW, dict(annealing=0)],
    ("HalfCheetah-v5", 100_000): [NOT_NARROW, *WITHOUT_FALLS],
    ("dm_control/cheetah-run-v0", 50_000): [NOT_NARROW, *WITHOUT_FALLS],
    ("dm_control/walker-walk-v0", 50_000): [NOT_NARROW, *WITHOUT_FALLS],
}

# name: (seeds, {label: function of the seed})
PARTS = {
    "mbpo-textbook": (5, {"preset": partial(preset, "mbpo-textbook", until=-200)}),
    "td3-textbook": (5, {"preset": partial(preset, "td3-textbook", env="Pendulum-v1", eval_every=0)}),
    "option-critic-textbook": (5, {"preset": partial(preset, "option-critic-textbook", until=475)}),
    "minatar": (3, {game: partial(minatar, game) for game in ("Breakout", "SpaceInvaders")}),
    "mujoco": (3, {name: partial(after, f"{name}-v5", 100_000) for name in ROBOTS}),
    "mujoco-mbpo": (3, {
        name: partial(after, f"{name}-v5", 20_000, algorithm=qs.MBPO(), every=5_000) for name in ROBOTS[:4]
    }),
    "mujoco-td3": (3, {
        name: partial(after, f"{name}-v5", 30_000, algorithm=qs.TD3(), every=10_000) for name in ROBOTS[:4]
    }),
    "control-suite": (3, {
        name: partial(after, f"dm_control/{name}-v0", 50_000, every=25_000) for name in CONTROL_SUITE
    }),
    "sparse": (3, {
        "MountainCarContinuous": partial(until_solved, "MountainCarContinuous-v0", qs.SAC(), 90, 1_000, 20_000)
    }),
    "falls": (3, {f"charge={charge}": partial(falls, charge) for charge in (9, 9.3, 10)}),
    "switches": (5, {changed(settings): raced("cartpole", qs.DQN(**settings)) for settings in SWITCHES}),
    "small-pieces": (5, {
        f"{task}: {changed(settings)}": raced(task, qs.SAC(**settings))
        for task in ("pendulum", "inverted-pendulum", "reacher") for settings in SMALL_PIECES
    }),
    "plant-pieces": (3, {
        f"{name}, {cls.__name__}: {changed(settings)}": partial(on_plant, name, cls(**settings))
        for name in ("water_tank", "reactor") for cls, pieces in PLANT_PIECES.items() for settings in pieces
    }),
    "large-pieces": (3, {
        f"{env}: {changed(settings)}": partial(after, env, steps, algorithm=qs.SAC(**settings), every=steps)
        for (env, steps), pieces in LARGE_PIECES.items() for settings in pieces
    }),
    "option-critic": (5, {
        "CartPole-v1": option_critic("CartPole-v1", 475, 1_000, 60_000, again=True),
        "Pendulum-v1": option_critic("Pendulum-v1", -200, 10_000, 200_000),
    }),
    "ppo": (5, {"LunarLander-v3": partial(until_solved, "LunarLander-v3", qs.PPO(), 200, 20_000, 500_000)}),
}  # fmt: skip


def run(part, bench):
    seeds, runs = PARTS[part]
    by_seed(bench.results(part), bench.seeds(seeds), runs)


def smoke():
    return preset("td3-textbook", seed=0, until=-200, steps=10, eval_episodes=1)
