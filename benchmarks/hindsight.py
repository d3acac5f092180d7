"""Hindsight replay: the share of goals reached, on bit flipping and on the Fetch arm."""

import time
from functools import partial

import quickstudy as qs
from benchmarks.harness import HERE, print_rows

BITS = f"{HERE.parent / 'examples' / 'bit_flipping.py'}:BitFlipping"
SETTINGS = {"push": qs.SAC(gamma=0.95)}  # as RL Zoo has it, for episodes of 50 steps
# name: (environment, seeds, steps between evaluations, budget, the share at which it stops)
PARTS = {
    "bits": (BITS, 3, 1_000, 30_000, 1),
    "reach": ("gymnasium_robotics:FetchReach-v4", 3, 500, 4_000, 1),
    "push": ("gymnasium_robotics:FetchPush-v4", 1, 10_000, 250_000, 0.8),
}


def reached(env, every, budget, enough, seed, algorithm=None, episodes=30):
    agent, curve, seconds = qs.Agent(env, algorithm, seed=seed), [], 0
    while agent.steps < budget and not (curve and curve[-1] >= enough):
        started = time.process_time()
        agent.learn(every)
        seconds += time.process_time() - started
        curve.append(round(qs.evaluate(agent, env, episodes).success_rate, 2))
        print(f"{agent.steps:,} steps, {seconds:.0f} s: {curve[-1]}", flush=True)
    return {"steps": agent.steps, "success": curve[-1], "seconds": round(seconds), "curve": curve}


def run(part, bench):
    (env, seeds, *measure), results = PARTS[part], bench.results("hindsight")
    for seed in bench.seeds(seeds):
        results.ensure(partial(reached, env, *measure, seed, SETTINGS.get(part)), task=part, seed=seed)
    print_rows(results.rows(task=part))


def smoke():
    return {"success": qs.evaluate(lambda _: 0, BITS, 1).success_rate}
