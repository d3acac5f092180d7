"""Runs on whichever device JAX has, in a process of its own, timed by the wall clock."""

from pathlib import Path

import gymnasium as gym

from benchmarks.probes.clock import seconds
from benchmarks.probes.costs import Screens


def workloads():
    """name: (the environment, the algorithm, the steps that compile all its programs, the steps that are timed)."""
    import quickstudy as qs

    screens = gym.wrappers.FrameStackObservation(Screens(), 4)
    wide = qs.SAC(hidden=(256, 256), batch_size=256, updates_per_step=1)
    return {
        "ppo": ("CartPole-v1", qs.PPO(rollout=512), 512, 2_048),
        "dqn": ("CartPole-v1", qs.DQN(), 550, 500),
        "sac": ("Pendulum-v1", qs.SAC(), 250, 300),
        "mbpo": ("Pendulum-v1", qs.MBPO(), 75, 100),
        "sac 256": ("Pendulum-v1", wide, 250, 500),
        "dqn board": ("MinAtar/Breakout-v1", qs.DQN(warmup=100), 150, 1_000),
        "dqn screen": (screens, qs.DQN(warmup=100, replay_size=10_000), 150, 300),
    }


def card():
    import jax

    return jax.devices()[0].device_kind


def pace(name):
    import jax

    import quickstudy as qs

    env, algorithm, first, steps = workloads()[name]
    agent = qs.Agent(env, algorithm, device=jax.default_backend())
    start = seconds(lambda: agent.learn(first, progress=False))
    spent = seconds(lambda: agent.learn(steps, progress=False))
    return {"card": card(), "first seconds": round(start, 1), "ms a step": round(1e3 * spent / steps, 3)}


def go_on(path, steps):
    """Scores the saved agent, or a new one if there is none, before and after so many more steps. Then saves it."""
    import jax

    import quickstudy as qs

    task, device = "Pendulum-v1", jax.default_backend()
    agent = qs.load(path, task, device=device) if Path(path).exists() else qs.Agent(task, "sac", device=device)
    before = qs.evaluate(agent).mean
    agent.learn(steps, progress=False).save(path)
    return {
        "card": card(),
        "steps": agent.steps,
        "before": round(before, 3),
        "after": round(qs.evaluate(agent).mean, 3),
    }
