import random
import signal
from dataclasses import dataclass, replace

import gymnasium as gym
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from toys import ALGORITHMS, HERE, LEVER, PAIR, Drift, Steady, make, same_run

import quickstudy as qs
from quickstudy.core import Phase, Plan, State

SAC = ALGORITHMS["sac"]


@dataclass(frozen=True)
class Counting:
    """An algorithm of a user's own, which only counts."""

    rate: float = 0.3

    def resolve(self, spec):
        return self

    def plan(self, spec):
        return Plan((Phase(self.count, self.rate, start=10),), chunk=4)

    def init(self, spec, key):
        return State(jnp.zeros(1), jnp.int32(0), jnp.float32(0))

    def act(self, policy, carry, observation, key, *, explore):
        return jnp.tile(policy, (len(observation.vector), 1)), None

    def observe(self, state, steps):
        return state._replace(memory=state.memory + steps.reward.sum())

    def count(self, state, key):
        return state._replace(learner=state.learner + 1), {}


@pytest.mark.filterwarnings("ignore:The reward has been")
@pytest.mark.parametrize("copies", [1, 6])
def test_steps_and_updates_do_not_depend_on_the_copies(copies):
    envs = []
    env = qs.Environment(lambda: envs.append(Steady()) or envs[-1], in_process=True)
    agent = qs.Agent(env, Counting(), copies=copies).learn(1_001)
    assert agent.steps == sum(env.steps for env in envs) == 1_001 and len(envs) == copies
    assert (agent.state.memory, agent.state.learner) == (1_000, 1 + 297)


def test_copies_split_exactly_and_play_different_episodes():
    agent = make("sac", Drift, copies=3).learn(41).learn(60)
    assert same_run(agent, make("sac", Drift, copies=3).learn(101))
    replay = agent.state.memory
    assert len(set(replay.rows.vector[:3, 0].tolist())) == 3
    assert np.array_equal(replay.rows.next_vector[:27], replay.rows.vector[3:30]) and replay.ahead[26:30].tolist() == [
        3,
        0,
        0,
        0,
    ]


def test_the_users_algorithm_is_saved_and_asked_for_again(tmp_path):
    qs.Agent(Steady, Counting(rate=1)).learn(20).save(tmp_path / "agent")
    with pytest.raises(qs.Error, match=r"your own algorithm, Counting.*algorithm="):
        qs.load(tmp_path / "agent")
    assert qs.load(tmp_path / "agent", Steady, algorithm=Counting()).learn(20).state.learner == 31


@pytest.mark.parametrize("form", [int, np.array, lambda reward: np.array([reward], "float32")])
def test_a_reward_may_have_any_form_of_one_number(form):
    env = gym.wrappers.TransformReward(Steady(), form)
    assert same_run(qs.Agent(env, SAC).learn(40), make("sac", Steady).learn(40))


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ((np.array([0, np.nan]), 0), r"observation\[1\] is NaN"),
        ((HERE, np.inf), "the reward is inf"),
        ((HERE, np.zeros(2)), "the reward must be one number"),
        ((np.zeros(3), 0), r"observation has shape \(3,\), but its space has \(2,\)"),
        ((None, 0), "observation has shape"),
    ],
)
def test_a_bad_value_stops_at_its_step_and_nothing_of_it_is_stored(fault, said):
    class Faulty(Drift):
        def respond(self, action):
            return (*fault, False, False) if self.steps == 137 else super().respond(action)

    agent = make("sac", Faulty)
    with pytest.raises(qs.Error, match=f"At step 137, {said}"):
        agent.learn(200)
    assert same_run(agent, make("sac", Drift).learn(136))
    assert agent.learn(4).state.memory.ahead[134:137].tolist() == [1, 0, 1]  # no transition spans the fault


def test_divergence_is_reported_and_never_saved(tmp_path):
    agent = qs.Agent(Drift, replace(SAC, learning_rate=1e30))
    with pytest.raises(qs.Error, match=r"diverged.*Lower learning_rate"):
        agent.learn(200)
    with pytest.raises(qs.Error, match="diverged"):
        agent.save(tmp_path / "agent")
    assert not list(tmp_path.iterdir())


def test_global_generators_are_neither_used_nor_touched():
    def states():
        return np.random.get_state()[1].tolist(), np.random.get_state()[2], random.getstate()  # noqa: NPY002

    before, quiet = states(), make("sac", Drift).learn(60)
    assert states() == before
    assert same_run(quiet, make("sac", Drift).learn(60, lambda _: np.random.random()))  # noqa: NPY002


def test_a_callback_sees_each_step_and_can_stop():
    seen = []
    agent = make("sac", Steady).learn(100, lambda progress: seen.append(progress) or progress.step < 5)
    assert agent.steps == 5 and [(p.episode_return, p.episode_ended) for p in seen[3:]] == [(4, True), (1, False)]


def test_ctrl_c_stops_between_steps_and_learning_can_go_on():
    class Interrupting(Drift):
        def respond(self, action):
            if self.steps == 25:
                signal.raise_signal(signal.SIGINT)
            return super().respond(action)

    agent, before = make("sac", Interrupting), signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            agent.learn(100)
    finally:
        signal.signal(signal.SIGINT, before)
    assert agent.steps == 25 and same_run(agent.learn(75), make("sac", Drift).learn(100))


def test_bounds_and_a_time_limit_for_a_simulator_that_lacks_them(tmp_path):
    env, ends = Steady(spaces.Box(-np.inf, np.inf, (1,))), []
    agent = qs.Agent(qs.Environment(env, time_limit=3, action_bounds=(-1, 1)), SAC)
    agent.learn(30, lambda progress: ends.append(progress.episode_ended))
    assert agent.action_space == LEVER and ends == [False, False, True] * 10
    agent.save(tmp_path / "agent")
    assert qs.load(tmp_path / "agent", env).learn(5).action_space == LEVER


def test_nested_observations_train_save_and_predict_in_batches(tmp_path):
    space = spaces.Dict([("z", spaces.Tuple([PAIR, spaces.Discrete(19, start=2)])), ("a", spaces.MultiBinary(1))])
    env = gym.wrappers.TransformObservation(Drift(), lambda x: {"a": [1], "z": (x, 20)}, space)
    agent = qs.Agent(env, SAC).learn(60)
    agent.save(tmp_path / "agent")
    one, many = {"z": ([0.5, 7], 20), "a": [1]}, {"a": [[1], [1]], "z": ([[0.5, 7]] * 2, [20, 20])}
    action, loaded = agent.predict(one)[0], qs.load(tmp_path / "agent")
    for form in (many, [one, one]):
        np.testing.assert_allclose(loaded.predict(form)[0], [action, action], atol=1e-6)


def test_the_default_algorithm_is_announced(capsys):
    assert isinstance(qs.Agent(Drift).algorithm, qs.SAC) and "Using sac" in capsys.readouterr().err


def test_evaluating_a_function_on_fixed_starts():
    result = qs.evaluate(lambda _: np.zeros(1, "float32"), Drift, episodes=3, seed=5)
    expected = [-10 * abs(float(Drift().reset(seed=seed)[0][0])) for seed in (5, 6, 7)]
    assert result.returns == pytest.approx(expected) and result.lengths == [10] * 3
    assert result.mean == pytest.approx(np.mean(expected))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: qs.Agent(Drift, "mpbo"), "Did you mean 'mbpo'"),
        (lambda: qs.Agent(Drift, object()), "not an algorithm"),
        (lambda: qs.Agent(Drift, SAC, seed=-1), "seed=-1"),
        (lambda: qs.Agent(Drift(), SAC, copies=2), "one instance"),
        (lambda: qs.Agent(Drift, SAC, device="abacus"), "no device 'abacus'"),
        (lambda: qs.Agent(Drift, SAC).learn(1.5), "whole number"),
        (lambda: qs.Agent(Drift, SAC).predict([1, 2, 3]), r"shape \(3,\)"),
        (lambda: qs.Agent(qs.Spaces(PAIR, LEVER), SAC).learn(1), "no environment"),
        (lambda: qs.Agent(qs.Spaces(PAIR, LEVER), SAC).observe(HERE, [3], 0, HERE, False, False), "outside"),
        (lambda: qs.evaluate(qs.Agent(Drift, SAC), "Pendulum-v1"), "observation space"),
        (lambda: qs.SAC(gama=0.9), "Did you mean 'gamma'"),
        (lambda: qs.SAC(gamma=1.5), "gamma=1.5.*<= 1"),
        (lambda: qs.SAC(tau=None), "tau=None"),
        (lambda: qs.SAC(learning_rate=float("nan")), "learning_rate=nan"),
        (lambda: qs.SAC(target_entropy=float("inf")), "finite"),
        (lambda: qs.SAC(hidden=(64, 0)), "hidden"),
        (lambda: qs.SAC(batch_size=True), "batch_size"),
        (lambda: qs.SAC(0.9), "by name"),
        (lambda: qs.MBPO(elites=9), "more than members"),
        (lambda: qs.MBPO(reward_fn=3), "must be a function"),
    ],
)
def test_refusals(call, cause):
    with pytest.raises(qs.Error, match=cause):
        call()


def test_settings_take_the_forms_that_people_write():
    assert qs.SAC(hidden=64, warmup=1e3, gamma=np.float64(0.5)) == qs.SAC(hidden=[64], warmup=1_000, gamma=0.5)


def test_a_rig_may_write_every_observation_into_one_array():
    agent, shared = qs.Agent(qs.Spaces(PAIR, LEVER), SAC), np.zeros(2)
    for _ in range(5):
        action = agent.act(shared)
        shared += 1
        agent.observe(shared, action, 0, shared, False, False)
    rows = agent.state.memory.rows
    assert (rows.vector[:5, 0].tolist(), rows.next_vector[:5, 0].tolist()) == ([0, 1, 2, 3, 4], [1, 2, 3, 4, 5])


def test_simulators_are_closed_after_a_failure_but_not_while_they_are_needed(tmp_path):
    class Licensed(Drift):
        closed = 0

        def close(self):
            self.closed += 1

        def respond(self, action):
            return 1 / 0 if self.steps == 30 else super().respond(action)

    only = Licensed()
    qs.evaluate(qs.Agent(lambda: only, SAC), lambda: only, episodes=1)
    assert only.closed == 0
    with pytest.raises(qs.Error, match="does not fit"):
        qs.Agent(lambda: only, "dqn")
    with pytest.raises(ZeroDivisionError):
        qs.train(lambda: only, SAC, out=tmp_path)
    assert only.closed == 2
