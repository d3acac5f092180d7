"""Stable-Baselines3 and SBX, with RL Baselines3 Zoo's settings where TUNED has them, and else their defaults."""

import importlib

import numpy as np

from benchmarks.probes.tasks import SHORT_GAMMA

LANDER_DQN = dict(
    learning_rate=6.3e-4, batch_size=128, buffer_size=50_000, learning_starts=0, target_update_interval=250,
    train_freq=4, gradient_steps=-1, exploration_steps=12_000, exploration_final_eps=0.1, net_arch=[256, 256],
)  # fmt: skip
TUNED = {
    ("Pendulum-v1", "sac"): dict(learning_rate=1e-3),
    ("Pendulum-v1", "td3"): dict(
        learning_rate=1e-3, gamma=0.98, buffer_size=200_000, learning_starts=1_000, net_arch=[400, 300]
    ),
    ("LunarLanderContinuous-v3", "sac"): dict(
        learning_rate=7.3e-4, tau=0.01, learning_starts=1_000, net_arch=[400, 300]
    ),
    ("CartPole-v1", "dqn"): dict(
        learning_rate=2.3e-3, batch_size=64, buffer_size=100_000, learning_starts=1_000, target_update_interval=10,
        train_freq=256, gradient_steps=128, exploration_steps=8_000, exploration_final_eps=0.04, net_arch=[256, 256],
    ),
    ("Acrobot-v1", "dqn"): LANDER_DQN,
    ("LunarLander-v3", "dqn"): LANDER_DQN,
}  # fmt: skip
LEAN = dict(learning_rate=3e-3, batch_size=64, tau=0.02, gradient_steps=4, learning_starts=200, net_arch=[64, 64])


def module(library):
    return importlib.import_module({"sb3": "stable_baselines3", "sbx": "sbx"}[library])


def make(library, algorithm, lean, env, env_id, budget, seed):
    settings = dict(LEAN, gamma=SHORT_GAMMA.get(env_id, 0.98)) if lean else dict(TUNED.get((env_id, algorithm), {}))
    network = {"net_arch": settings.pop("net_arch")} if "net_arch" in settings else {}
    if lean and library == "sbx":
        network["layer_norm"] = True
    if "exploration_steps" in settings:  # the Zoo gives a share of its own budget
        settings["exploration_fraction"] = settings.pop("exploration_steps") / budget
    if algorithm == "td3":
        from stable_baselines3.common.noise import NormalActionNoise

        shape = env.action_space.shape
        settings["action_noise"] = NormalActionNoise(np.zeros(shape), np.full(shape, 0.1))
    learner = getattr(module(library), algorithm.upper())
    return learner("MlpPolicy", env, seed=seed, policy_kwargs=network, **settings)


def finish_queued_work(library):
    if library == "sbx":
        import jax

        jax.block_until_ready([array for array in jax.live_arrays() if not array.is_deleted()])
