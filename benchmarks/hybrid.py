"""Hybrid actions, bonuses and teams: steps and seconds until a score, or the score that a budget reaches."""

from functools import partial

import quickstudy as qs
from benchmarks.harness.learning import by_seed, scored
from quickstudy.tasks.team_soccer import TeamSoccer

HOUR = 3_600
SOCCER, CAR = "quickstudy/Soccer-v0", "MountainCarContinuous-v0"
PLAIN_SAC = qs.SAC(novelty=0, sparse_targets=False, stray=0)
GOAL, GOAL_ONLY = qs.Environment("quickstudy/Goal-v0", {"published": True}), qs.Environment(SOCCER, {"reward": "goal"})
WITHOUT = dict(
    multi_pass=False, dueling=False, twin=False, stray=0, extremes=0, optimism=0, prioritized=False, averaging=1
)
ABLATED = {f"{name}={off}": qs.PADDPG(**{name: off}) for name, off in WITHOUT.items()}


def until(env, algorithm, measure, target, every, budget, episodes, seed):
    agent, curve = qs.Agent(env, algorithm, seed=seed), []
    for evaluation, seconds in scored(agent, env, every, budget, episodes):
        curve.append(round(getattr(evaluation, measure), 3))
        if curve[-1] >= target or seconds >= HOUR:
            break
    return {"solved": curve[-1] >= target, "steps": agent.steps, measure: curve[-1], "seconds": seconds, "curve": curve}


def scoring(env, algorithm, target, budget, every=50_000):
    return partial(until, env, algorithm, "success_rate", target, every, budget, 100)


def platform(algorithm, budget):
    return partial(until, "quickstudy/Platform-v0", algorithm, "mean", 0.95, 5_000, budget, 100)


def goal(algorithm, budget):
    return scoring(GOAL, algorithm, 0.75, budget, every=15_000)


def climbing(learner):
    return partial(until, CAR, learner, "mean", 90, 2_000, 50_000, 20)


def with_bonuses(measure, algorithm):
    bonuses = {bonus: qs.Curious(algorithm, bonus=bonus) for bonus in ("rnd", "curiosity")}
    return {label: measure(learner) for label, learner in (bonuses | {"no bonus": algorithm}).items()}


# name: (seeds, {label: function of the seed})
PARTS = {
    "platform": (5, {"defaults": platform(qs.PADDPG(), 100_000)}),
    "remedies": (3, {label: platform(learner, 50_000) for label, learner in ABLATED.items()}),
    "goal": (5, {"defaults": goal(qs.PADDPG(), 300_000)}),
    "goal-remedies": (
        3,
        {label: goal(learner, 150_000) for label, learner in ({"defaults": qs.PADDPG()} | ABLATED).items()},
    ),
    "soccer": (3, {"defaults": scoring(SOCCER, qs.PADDPG(), 0.9, 1_000_000)}),
    "soccer-textbook": (1, {"textbook": scoring(SOCCER, qs.PADDPG(**qs.PADDPG.recipes["textbook"]), 0.9, 1_000_000)}),
    "team": (
        3,
        {
            f"share={share}": scoring(TeamSoccer, qs.Team(qs.PADDPG(), share=share), 0.9, 300_000)
            for share in (True, False)
        },
    ),
    "car": (5, with_bonuses(climbing, PLAIN_SAC)),
    "car-search": (5, with_bonuses(climbing, qs.SAC())),
    "goal-only": (1, with_bonuses(lambda learner: scoring(GOAL_ONLY, learner, 0.9, 100_000), qs.PADDPG())),
}


def run(part, bench):
    seeds, runs = PARTS[part]
    by_seed(bench.results(f"hybrid-{part}"), bench.seeds(seeds), runs)


def smoke():
    return until("quickstudy/Platform-v0", qs.PADDPG(), "mean", 0.95, every=5, budget=5, episodes=1, seed=0)
