"""What every algorithm promises."""

import jax
import numpy as np
import pytest
from toys import ALGORITHMS, HERE, LEVER, MODES, SWITCH, Drift, Loop, actions_for, chosen, make, push, same_run

import quickstudy as qs
from quickstudy import algorithms
from quickstudy.settings import annotations, description

ON_POLICY = "ppo", "option-critic"
pytestmark = [
    pytest.mark.parametrize("name", ALGORITHMS),
    pytest.mark.filterwarnings("ignore:The options"),
    pytest.mark.usefixtures("optimised"),
]


def test_the_table_and_the_settings_are_complete(name):
    cls = algorithms.named(name)
    assert {*ALGORITHMS, "regulator"} == set(algorithms.ALGORITHMS) and getattr(qs, cls.__name__) is cls
    assert all(description(cls, setting) for setting in annotations(cls))
    assert [cls(**cls.recipes[recipe]).auto_scale for recipe in ("textbook", "paper")] == [False, False]


def test_the_seed_decides_the_run(name):
    run = make(name, Drift, seed=3).learn(150)
    assert same_run(run, make(name, Drift, seed=3).learn(150))
    assert not same_run(run, make(name, Drift, seed=4).learn(150))


def test_splitting_predicting_and_evaluating_change_nothing(name):
    agent = make(name, Drift)
    for steps in (1, 0, 33, 64, 53):
        agent.learn(steps)
        agent.predict(HERE, deterministic=False)
        qs.evaluate(agent, Drift(actions_for(name)), episodes=1)
    assert agent.steps == 151 and same_run(agent, make(name, Drift).learn(151))


def test_resuming_at_an_episodes_end_is_exact(name, tmp_path):
    make(name, Drift).learn(90).save(tmp_path / "agent")
    resumed = qs.load(tmp_path / "agent", Drift(actions_for(name))).learn(110)
    assert same_run(resumed, make(name, Drift).learn(200))


def test_a_file_saved_mid_episode_loads_whole(name, tmp_path):
    agent = make(name, Drift).learn(93)
    agent.save(tmp_path / "agent")
    assert same_run(qs.load(tmp_path / "agent"), agent)
    assert qs.load(tmp_path / "agent").predict(HERE)[0] == agent.predict(HERE)[0]
    assert qs.load(tmp_path / "agent", Drift(actions_for(name))).learn(50).steps == 143


def test_nothing_is_compiled_once_a_run_is_under_way(name):
    agent, compiled = make(name, Drift).learn(70), []

    def listen(event, *_, **__):
        compiled.extend([event] * ("compile" in event))

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        agent.learn(300)
        assert not compiled
        jax.jit(lambda x: x + 1)(1)
        assert compiled, "the listener hears nothing"
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def test_a_simulator_that_reuses_its_array_gives_the_same_run(name):
    class Reusing(Drift):
        shared = np.zeros(2, "float32")

        def look(self):
            self.shared[:] = super().look()
            return self.shared

    assert same_run(make(name, Reusing).learn(130), make(name, Drift).learn(130))


def test_a_rig_that_owns_the_loop_gets_the_same_run(name):
    starts = []

    class Noting(Drift):
        def reset(self, *, seed=None, options=None):
            starts.append(seed)
            return super().reset(seed=seed)

    expected, rig = make(name, Noting).learn(130), Drift(actions_for(name))
    agent = qs.Agent(qs.Spaces(rig.observation_space, rig.action_space), ALGORITHMS[name])
    for seed in starts:
        observation, _ = rig.reset(seed=seed)
        for _ in range(10):
            action = agent.act(observation)
            after, reward, terminated, truncated, _ = rig.step(action)
            agent.observe(observation, action, reward, after, terminated, truncated)
            observation = after
    assert same_run(agent, expected)


@pytest.mark.parametrize(("both_flags", "best"), [(False, 1), (True, 0)])
def test_a_time_limit_keeps_the_bootstrap_and_termination_cuts_it(name, both_flags, best):
    agent = make(name, Loop, both_flags=both_flags).learn(1_000 if name not in ON_POLICY else 10_000)
    assert chosen(agent.predict(HERE)[0]) == best


def test_it_learns(name):
    agent = make(name, Drift).learn(600 if name not in ON_POLICY else 3_000)
    assert qs.evaluate(agent, Drift(actions_for(name))).mean > -2  # random actions get about -6


def test_a_batch_is_predicted_like_its_rows(name):
    agent, observations = make(name, Drift).learn(200), np.array([[-1, 7], [1, 7], [0.3, 7]])
    actions, _ = agent.predict(observations)
    alone = [push(agent.predict(row)[0]) for row in observations]
    np.testing.assert_allclose(list(map(push, actions)), alone, atol=1e-5)


def test_a_wrong_pairing_names_every_algorithm_that_fits(name):
    if name in ON_POLICY:
        assert type(qs.Agent(Drift(LEVER), ALGORITHMS[name]).predict(HERE)[0]) is np.ndarray
    for space, fitting in [
        (SWITCH, "dqn, option-critic, ppo"),
        (LEVER, "mbpo, sac, td3, option-critic, ppo"),
        (MODES, "paddpg"),
    ]:
        if name not in fitting:
            with pytest.raises(qs.Error, match=f"does not fit.*that fit: {fitting}\\."):
                qs.Agent(Drift(space), name)
