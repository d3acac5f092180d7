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

# name: [(task, [runners])]. A runner is library/algorithm, then /lean, /cold, /busy (as many updates as MBPO
# makes) or /lasting (goes on to five times the steps that solved it). The first of a row stands for us.
CONTINUOUS = ["pendulum", "inverted-pendulum", "reacher", "lander-continuous"]
DISCRETE = ["cartpole", "acrobot", "lander"]
HELD_OUT = ["double-pendulum", "pusher"]  # docs/benchmarks.md must name any setting that these have led to
RACES = {
    "sac": [("pendulum", ["ours/sac", "ours/sac/cold", "ours/mbpo", "sbx/sac/lean", "sbx/sac", "sb3/sac"])],
    "td3": [("pendulum", ["ours/td3", "ours/td3/cold", "sb3/td3"])],
    "dqn": [(task, ["ours/dqn", "sb3/dqn"]) for task in DISCRETE],
    "units": [("pendulum-units", ["ours/sac", "ours/mbpo"])],
    "suite": [
        *(
            (task, ["ours/sac", "ours/sac/cold", "sbx/sac/lean", "sb3/sac/lean", "sbx/sac", "sb3/sac"])
            for task in CONTINUOUS
        ),
        *((task, ["ours/dqn", "ours/dqn/cold", "sbx/dqn", "sb3/dqn"]) for task in DISCRETE),
    ],
    "held-out": [(task, ["ours/sac", "sbx/sac/lean", "sbx/sac"]) for task in HELD_OUT],
    "model": [(task, ["ours/mbpo", "ours/sac/busy"]) for task in [*CONTINUOUS, *HELD_OUT, "half-cheetah"]],
    "lasting": [
        (task, ["ours/sac/lasting" if task in CONTINUOUS else "ours/dqn/lasting"]) for task in CONTINUOUS + DISCRETE
    ],
}
