"""Option-Critic and flat PPO in four rooms: what the options are, and how soon each adapts when the goal moves."""

from functools import partial
from itertools import combinations

import numpy as np
from harness import Results, arguments, print_table
from scipy.stats import bootstrap
from scores import report

import quickstudy as qs
from quickstudy.agent.evaluation import lent_simulator
from quickstudy.runs.options import by_cell, trace_options

ROOMS, MOVED = "quickstudy/FourRooms-v0", {"goal": (10, 9)}
LEARNERS = {
    "Option-Critic": qs.OptionCritic(),
    "flat PPO": qs.PPO(),
    "plain gradient": qs.OptionCritic(inner="gradient", rollout=64),
}
BEFORE, AFTER, EVERY, COPIES = 40_000, 40_000, 2_000, 8


def options(seed):
    agent = qs.Agent(ROOMS, qs.OptionCritic(), seed=seed).learn(100_000)
    with lent_simulator(agent, ROOMS) as simulator:
        traces = trace_options(agent, simulator, 1_000)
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


def transfer(algorithm, seed, folder):
    agent = qs.Agent(qs.Environment(ROOMS, in_process=True), algorithm, seed=seed, copies=COPIES)
    learned = steps_to_learn(agent, {}, BEFORE)
    agent.save(saved := folder / "rooms.safetensors")
    recovered = steps_to_learn(qs.load(saved, qs.Environment(ROOMS, MOVED, in_process=True)), MOVED, AFTER)
    saved.unlink()
    return {"learned": learned, "recovered": recovered}


def summary(values, budget):
    """A run that never got there counts as its whole budget."""
    steps = [value or budget for value in values]
    interval = bootstrap([steps], np.mean, method="percentile", rng=0).confidence_interval
    return [
        f"{sum(map(bool, values))} of {len(values)}",
        f"{np.mean(steps):,.0f} ({interval.low:,.0f} to {interval.high:,.0f})",
    ]


if __name__ == "__main__":
    parsed = arguments(__doc__, ["options", "transfer"])
    results = Results(parsed.out / f"rooms-{parsed.name}.jsonl")
    if parsed.name == "options":
        for seed in range(parsed.seeds or 5):
            results.ensure(partial(options, seed), label="Option-Critic", seed=seed)
        report(results, ["Option-Critic"])
    else:
        for seed in range(parsed.seeds or 20):
            for label, algorithm in LEARNERS.items():
                results.ensure(partial(transfer, algorithm, seed, parsed.out), label=label, seed=seed)
        table = []
        for label in LEARNERS:
            learned, recovered = ([row[key] for row in results.rows(label=label)] for key in ("learned", "recovered"))
            table.append([label, *summary(learned, BEFORE), *summary(recovered, AFTER)])
        print_table(
            ["Learner", "Learned", "Mean steps (95% interval)", "Recovered", "Mean steps (95% interval)"], table
        )
