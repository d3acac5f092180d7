"""Vector and gymnax environments: PPO's steps for each CPU second, and where DQN and SAC spend their time."""

import os
from functools import partial
from itertools import product

from benchmarks.harness import in_process, print_rows
from benchmarks.probes import speed

PARTS = ["vector", "gymnax", "shares", "cohort"]
STEPS, PLAIN_STEPS = 50 * speed.ROLLOUT, 2 * speed.ROLLOUT
COHORTS = {"ppo": STEPS, "dqn": 4_000}
SHARES = [("dqn", "CartPole-v1", 2_000), ("sac", "Pendulum-v1", 1_000)]


def runs(part):
    """label: (the probe, its arguments before the seed, its steps, its environment variables)."""
    if part == "gymnax":
        return {"ours": (speed.ppo, ["gymnax"], STEPS, {}), "rejax": (speed.rejax_ppo, [], STEPS, {})}
    earlier = {"PYTHONPATH": os.environ["EARLIER"]} if "EARLIER" in os.environ else None
    return {
        "vector": (speed.ppo, ["vector"], STEPS, {}),
        "own": (speed.ppo, ["own"], STEPS, {}),
        **({"own, earlier": (speed.ppo, ["own"], STEPS, earlier)} if earlier else {}),
        **({"plain, earlier": (speed.ppo, ["plain"], PLAIN_STEPS, earlier)} if earlier else {}),
        "plain": (speed.ppo, ["plain"], PLAIN_STEPS, {}),
    }


def run(part, bench):
    results = bench.results(f"batches-{part}")
    if part == "shares":
        for algorithm, env_id, steps in SHARES:
            for copies in (1, 16):
                measure = partial(in_process, speed.shares, algorithm, env_id, copies, 0, steps)
                results.ensure(measure, algorithm=algorithm, copies=copies)
    elif part == "cohort":
        for (algorithm, steps), together in product(COHORTS.items(), (False, True)):
            measure = partial(in_process, speed.cohort, algorithm, bench.asked_seeds or 8, together, steps)
            results.ensure(measure, algorithm=algorithm, together=together)
    else:
        for seed, (label, (probe, arguments, steps, variables)) in product(bench.seeds(3), runs(part).items()):
            results.ensure(partial(in_process, probe, *arguments, seed, steps, **variables), run=label, seed=seed)
    print_rows(results.rows())


def smoke():
    import quickstudy as qs

    return speed.shares(qs.DQN(warmup=10, hidden=(8,), replay_size=100), "CartPole-v1", 2, 0, 50)
