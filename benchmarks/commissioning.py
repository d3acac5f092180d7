"""Commissioning: the controller's own trips, the handover of SAC, TD3 and MBPO, a varied plant, and a limit."""

from functools import partial
from statistics import mean

import quickstudy as qs
from benchmarks.harness import HERE, print_rows
from benchmarks.harness.examples import PLANTS
from benchmarks.regulator import task
from quickstudy.agent.loop import HANDOVER
from quickstudy.engine.seeds import reset_seed

PARTS = ["trips", "handover", "vary", "limit"]
TRIPPING = {"four_tank": 15_000, "distillation": 15_000, "boiler_drum": 15_000, "reactor.py:Reactor": 5_000}
HEATER, PID = (f"{HERE.parent / 'examples' / 'heater.py'}:{name}" for name in ("Heater", "Controller"))
FOULING, HOTTEST, STEPS = (0, 0.3), 55, 4_000
SIDES = "agent", "controller"


def played(policy, env, seed, episode):
    """On the start that this episode of training has."""
    return qs.evaluate(policy, env, episodes=1, seed=reset_seed(seed, episode))


def trips(name, seed):
    """The episodes that the controller alone ends early, on the starts of the regulator's training."""
    plant, *_, controller = task(name)
    env, lengths = plant() if callable(plant) else plant, []
    while sum(lengths) < TRIPPING[name]:
        lengths += played(controller, env, seed, len(lengths)).lengths
    return {"episodes": len(lengths), "tripped": [index for index, n in enumerate(lengths) if n < max(lengths)]}


def handover(name, algorithm, seed):
    """Each episode until the controller has let go, beside random actions on the same start."""
    (plant, controller), returns = PLANTS[name], []
    agent, env = qs.Agent(plant, algorithm, controller=controller, seed=seed), plant()
    steps = (1 + HANDOVER) * agent.session.engine.plan.warmup
    agent.learn(steps, lambda at: returns.append(at.episode_return) if at.episode_ended else None, progress=False)
    env.action_space.seed(seed)
    random = [played(lambda _: env.action_space.sample(), env, seed, index).mean for index in range(len(returns))]
    worse = sum(own < other for own, other in zip(returns, random, strict=True))
    scores = {"worst": min(returns), "mean": mean(returns), "random": mean(random), "random's worst": min(random)}
    return {"episodes": len(returns), "worse": worse} | {key: round(value, 1) for key, value in scores.items()}


def vary(seed):
    agent = qs.Agent(qs.Environment(HEATER, vary={"fouling": FOULING}), controller=PID, seed=seed).learn(STEPS)
    ends = {end: qs.compare(agent, PID, qs.Environment(HEATER, args={"fouling": end}), episodes=50) for end in FOULING}
    return {f"{side} at {end}": round(getattr(both, side)["mean"], 1) for end, both in ends.items() for side in SIDES}


def limit(seed):
    """Setpoints reach 62, so the best unlimited policy breaks the limit."""
    plant = qs.Environment(HEATER, limits={"outlet": (None, HOTTEST)})
    both = qs.compare(qs.Agent(plant, controller=PID, seed=seed).learn(STEPS), PID, plant, episodes=50)
    return {f"{side} {key}": round(getattr(both, side)[key], 4) for key in ("violations", "mean") for side in SIDES}


RUNS = {
    "trips": (trips, [{"name": name} for name in TRIPPING]),
    "handover": (
        handover,
        [{"name": name, "algorithm": each} for name in PLANTS if name != "heater" for each in ("sac", "td3", "mbpo")],
    ),
    "vary": (vary, [{}]),
    "limit": (limit, [{}]),
}


def run(part, bench):
    results, (measure, cases) = bench.results(f"commissioning-{part}"), RUNS[part]
    for seed in bench.seeds(3):
        for case in cases:
            results.ensure(partial(measure, **case, seed=seed), **case, seed=seed)
    print_rows(results.rows())


def smoke():
    plant, controller = PLANTS["reactor"]
    return played(controller, plant(), seed=0, episode=0).lengths
