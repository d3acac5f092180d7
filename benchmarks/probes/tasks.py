"""The tasks of the race. This file imports nothing, since a runner's clock covers its imports."""

# name: (id, threshold, steps between evaluations, budget)
TASKS = {
    "pendulum": ("Pendulum-v1", -200, 200, 12_000),
    "pendulum-units": ("Pendulum-v1", -200, 200, 12_000),
    "inverted-pendulum": ("InvertedPendulum-v5", 950, 500, 30_000),
    "reacher": ("Reacher-v5", -5.5, 1_000, 30_000),
    "lander-continuous": ("LunarLanderContinuous-v3", 200, 5_000, 150_000),
    "cartpole": ("CartPole-v1", 475, 1_000, 60_000),
    "acrobot": ("Acrobot-v1", -100, 2_000, 60_000),
    "lander": ("LunarLander-v3", 200, 5_000, 150_000),
    "double-pendulum": ("InvertedDoublePendulum-v5", 9_100, 1_000, 50_000),
    "pusher": ("Pusher-v5", -40, 2_000, 50_000),
    "half-cheetah": ("HalfCheetah-v5", 4_800, 5_000, 100_000),
}
# Steps between evaluations, where a ratio of steps is to be told.
FINE = {
    "pendulum": 50,
    "inverted-pendulum": 50,
    "reacher": 500,
    "lander-continuous": 2_000,
    "double-pendulum": 250,
    "pusher": 500,
    "half-cheetah": 2_500,
}
# What our SAC's discount comes to under these tasks' short time limits. Lean peers are given it, but for
# Pusher's 0.95, with which SBX did worse.
SHORT_GAMMA = {"Pendulum-v1": 0.975, "Reacher-v5": 0.95}
