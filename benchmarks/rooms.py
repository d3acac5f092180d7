"""Four rooms: what Option-Critic's options are, and how soon it and PPO adapt when the goal moves."""

import tempfile
from functools import partial
from itertools import combinations

import numpy as np
from scipy.stats import bootstrap

import quickstudy as qs
from benchmarks.harness import print_table
from benchmarks.harness.learning import by_seed
from quickstudy.agent.evaluation import lent_simulator
from quickstudy.playback.options import by_cell, trace_options

PARTS = ["options", "transfer"]
ROOMS, MOVED = "quickstudy/FourRooms-v0", {"goal": (10, 9)}
LEARNERS = {
    "Option-Critic": qs.OptionCritic(),
    "no diversity": qs.OptionCritic(diversity=0),
    "flat PPO": qs.PPO(),
    "plain gradient": qs.OptionCritic(inner="gradient", rollout=64),
}
BEFORE, AFTER, EVERY, COPIES = 40_000, 40_000, 2_000, 8


def options(seed, steps=100_000, episodes=1_000, **settings):
    agent = qs.Agent(ROOMS, qs.OptionCritic(**settings), seed=seed).learn(steps)
    with lent_simulator(agent, ROOMS) as simulator:
        traces = trace_options(agent, simulator, episodes)
    ran, began = (np.concatenate([getattr(trace, field) for trace in traces]) for field in ("options", "began"))
    usage = np.bincount(ran) / len(ran)
    used, (actions, _) = np.flatnonzero(usage >= 0.1), by_cell(agent, agent.observation_space.n)
    differences = [np.mean(actions[:, a] != actions[:, b]) for a, b in combinations(used, 2)]
    return {
        "steps to the goal": len(ran) / len(traces),
        "steps per option": round(len(ran) / began.sum(), 1),
        "options used a tenth of the time": len(used),
        "cells where the two most alike differ": round(min(differences, default=0), 2),
    }


def steps_to_learn(agent, args, budget):
    """Trains for the whole budget or, after the move, until the goal is reached in 20 steps on average."""
    test, start, needed = qs.Environment(ROOMS, args, time_limit=100), agent.steps, None
    while agent.steps - start < budget and not (needed and args):
        agent.learn(EVERY)
        # Twenty episodes of 20 steps need 400 in all, so a few bad ones settle the matter early.
        hopeful = not needed and sum(qs.evaluate(agent, test, episodes=5).lengths) <= 400
        if hopeful and np.mean(qs.evaluate(agent, test).lengths) <= 20:
            needed = agent.steps - start
    return needed


def transfer(algorithm, seed):
    agent = qs.Agent(qs.Environment(ROOMS, in_process=True), algorithm, seed=seed, copies=COPIES)
    learned = steps_to_learn(agent, {}, BEFORE)
    with tempfile.TemporaryDirectory() as folder:
        agent.save(saved := f"{folder}/rooms.safetensors")
        agent = qs.load(saved, qs.Environment(ROOMS, MOVED, in_process=True))
    return {"learned": learned, "recovered": steps_to_learn(agent, MOVED, AFTER)}


def summary(values, budget):
    """A run that never got there counts as its whole budget."""
    steps = [value or budget for value in values]
    interval = bootstrap([steps], np.mean, method="percentile", rng=0).confidence_interval
    return [
        f"{sum(map(bool, values))} of {len(values)}",
        f"{np.mean(steps):,.0f} ({interval.low:,.0f} to {interval.high:,.0f})",
    ]


def run(part, bench):
    results, table = bench.results(f"rooms-{part}"), []
    if part == "options":
        by_seed(results, bench.seeds(5), {"Option-Critic": options, "no diversity": partial(options, diversity=0)})
        return
    for seed in bench.seeds(20):
        for label, algorithm in LEARNERS.items():
            results.ensure(partial(transfer, algorithm, seed), label=label, seed=seed)
    for label in LEARNERS:
        if rows := results.rows(label=label):
            learned, recovered = ([row[key] for row in rows] for key in ("learned", "recovered"))
            table.append([label, *summary(learned, BEFORE), *summary(recovered, AFTER)])
    print_table(["Learner", "Learned", "Mean steps (95% interval)", "Recovered", "Mean steps (95% interval)"], table)


def smoke():
    return options(seed=0, steps=5, episodes=1)
