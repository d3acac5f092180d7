import jax
import numpy as np
import pytest
from batched import JaxClimb, Keeper, Params, assert_true_to_climb, kept
from toys import ALGORITHMS

import quickstudy as qs
from quickstudy.core import Phase, Plan
from quickstudy.errors import RunError


def test_each_seed_takes_the_steps_that_it_would_alone():
    cohort = qs.Cohort(JaxClimb(), Keeper(warmup=7), seeds=[4, 5], copies=3).learn(100).learn(250)
    for seed, agent in zip([4, 5], cohort.agents, strict=True):
        alone = qs.Agent(JaxClimb(), Keeper(warmup=7), seed=seed, copies=3).learn(350)
        jax.tree.map(np.testing.assert_array_equal, kept(agent), kept(alone))
        np.testing.assert_array_equal(agent.episodes["return"], alone.episodes["return"])
    assert not np.array_equal(*(kept(agent).action for agent in cohort.agents))


@pytest.mark.parametrize(("name", "steps"), [("ppo", 300), ("dqn", 130)])
def test_each_seed_learns_what_it_would_alone_and_goes_on_from_a_file(name, steps, tmp_path):
    first, second = qs.Cohort(JaxClimb(), ALGORITHMS[name], seeds=range(2), copies=3).learn(50).learn(steps - 50).agents
    alone = qs.Agent(JaxClimb(), ALGORITHMS[name], seed=1, copies=3).learn(steps)
    seen = np.array([[0, 0], [1, 2], [2, 3]], "float32")
    assert alone.metrics and second.metrics == pytest.approx(alone.metrics, rel=0.01, abs=1e-4)
    assert second.values(seen) == pytest.approx(alone.values(seen), rel=0.01, abs=1e-3)
    assert first.values(seen) != pytest.approx(alone.values(seen), rel=0.01, abs=1e-3)
    second.save(tmp_path / "second")
    assert qs.load(tmp_path / "second", JaxClimb()).learn(100).steps == steps + 100


def test_a_phase_that_counts_episodes_runs_as_often_as_each_seed_is_due():
    class Counting(Keeper):
        def plan(self, spec):
            count = Phase(lambda state, key: (state._replace(policy=state.policy + 1), {}), 1, per_episode=True)
            return Plan((count,), chunk=30, carry=1)

    agents = qs.Cohort(JaxClimb(), Counting(), seeds=range(2), copies=3).learn(300).agents
    counts = [int(agent.state.policy[0]) for agent in agents]
    alone = [qs.Agent(JaxClimb(), Counting(), seed=seed, copies=3).learn(300) for seed in range(2)]
    assert counts == [int(agent.state.policy[0]) for agent in alone] and counts[0] != counts[1]


def test_one_may_go_on_alone_and_then_the_cohort_cannot():
    cohort = qs.Cohort(JaxClimb(), Keeper(), seeds=range(2), copies=3).learn(100)
    assert_true_to_climb(cohort.agents[1].learn(100))
    with pytest.raises(qs.Error, match="no longer have the same settings and steps"):
        cohort.learn(10)


def test_a_fault_names_its_seed_and_leaves_the_agents_whole():
    cohort = qs.Cohort((JaxClimb(), Params(pay=np.nan)), Keeper(), seeds=[8, 9])
    with pytest.raises(RunError, match=r"(?s)reward is not finite.*seed 8"):
        cohort.learn(5)
    assert [(agent.steps, agent.predict([0, 0])[0]) for agent in cohort.agents] == [(0, 1), (0, 1)]


@pytest.mark.parametrize("seeds", [[], [1, 1], 10])
def test_seeds_must_be_listed_and_differ(seeds):
    with pytest.raises(qs.Error, match="different numbers"):
        qs.Cohort(JaxClimb(), Keeper(), seeds=seeds)


def test_a_simulator_in_python_is_pointed_to_a_study():
    with pytest.raises(qs.Error, match=r"qs\.study"):
        qs.Cohort("CartPole-v1", Keeper(), seeds=range(2))
