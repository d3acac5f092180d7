"""TD3 fitted to the log of a middling policy alone, beside that policy, and as it then goes on learning."""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import quickstudy as qs
from benchmarks.harness import print_rows
from benchmarks.harness.examples import PLANTS
from quickstudy.envs.find import described

LOGGED, NOISE, DETUNED = 10_000, 0.1, 0.25  # steps; a deviation as a share of the range; a share of the gains
STOPPED_AT = 2_000  # the steps of the SAC that is logged
PARTS = ["water_tank", "reactor", "Reacher-v5"]
GOING_ON = [100, 500, 2_000]


def middling(name, seed):
    """The environment, and a policy: its controller, detuned, or a SAC that was stopped early."""
    if name in PLANTS:
        plant, controller = PLANTS[name]
        return plant, controller(DETUNED * np.array(controller.GAINS))
    agent = qs.Agent(name, qs.SAC(gamma=0.99), seed=seed).learn(STOPPED_AT)
    return name, lambda observation: agent.predict(observation)[0]


def write_log(path, env, policy, seed, noise=NOISE, steps=LOGGED):
    """Gives the mean return of the logged episodes."""
    env, generator, rows, returns = described(env).make()[0], np.random.default_rng(seed), [], []
    box = env.action_space
    while len(rows) < steps:
        (observation, _), over = env.reset(seed=int(generator.integers(2**20, 2**31))), False
        getattr(policy, "reset", lambda: None)()
        returns.append(0)
        while not over:
            action = np.clip(policy(observation) + generator.normal(0, noise * (box.high - box.low)), box.low, box.high)
            after, reward, terminated, truncated, _ = env.step(np.float32(action))
            rows.append([*observation, *action, *after, reward, terminated, truncated])
            observation, over, returns[-1] = after, terminated or truncated, returns[-1] + reward
    sizes = {"obs": len(observation), "action": len(action), "next_obs": len(observation)}
    header = [f"{group}_{index}" for group, size in sizes.items() for index in range(size)]
    np.savetxt(path, rows, "%.8g", ",", header=",".join([*header, "reward", "terminated", "truncated"]), comments="")
    return float(np.mean(returns))


def fitted(name, seed):
    env, policy = middling(name, seed)
    agent = qs.Agent(env, qs.TD3(), seed=seed)
    with tempfile.TemporaryDirectory() as folder:
        logged = write_log(Path(folder, "log.csv"), env, policy, seed)
        agent.prefill(Path(folder, "log.csv"))
    started = time.process_time()
    agent.fit()
    row = {"seconds": time.process_time() - started, "log": logged, "without noise": qs.evaluate(policy, env).mean}
    row["fitted"] = qs.evaluate(agent, env).mean
    row |= {f"after {steps}": qs.evaluate(agent.learn(steps - agent.steps), env).mean for steps in GOING_ON}
    return {name: round(value, 1) for name, value in row.items()}


def run(part, bench):
    results = bench.results("offline")
    for seed in bench.seeds(3):
        results.ensure(partial(fitted, part, seed), task=part, seed=seed)
    print_rows(results.rows(task=part))


def smoke():
    with tempfile.TemporaryDirectory() as folder:
        return write_log(Path(folder, "log.csv"), *middling("water_tank", 0), seed=0, steps=60)
