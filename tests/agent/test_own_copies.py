"""Many copies in this process are checked and stored a round at a time. A callback has them taken one by one."""

import csv
from itertools import count

import jax
import numpy as np
import pytest
from batched import Climb, Keeper, Masked, assert_true_to_climb, kept

import quickstudy as qs
from quickstudy.agent.loop import Loop
from quickstudy.errors import RunError

COPIES = 8


def agent_on(task, algorithm=None):
    return qs.Agent(qs.Environment(task, in_process=True), algorithm or Keeper(), copies=COPIES)


@pytest.fixture
def rounds(monkeypatch):
    """The step at which each batched round began."""
    begun, record_round = [], Loop.record_round

    def noted(loop, *arguments):
        begun.append(loop.engine.counters.steps)
        return record_round(loop, *arguments)

    monkeypatch.setattr(Loop, "record_round", noted)
    return begun


class SharedArray(Climb):
    """As a wrapper of a C library may be: every copy answers in one array."""

    answer = np.zeros(2, "float32")

    def step(self, action):
        self.answer[:], *rest = super().step(action)
        return self.answer, *rest


@pytest.mark.parametrize("task", [Climb, Masked, SharedArray])
def test_rounds_store_what_single_steps_would(task, rounds):
    single = agent_on(task).learn(203, lambda progress: True)
    assert not rounds
    batched = agent_on(task).learn(101).learn(102)
    assert len(rounds) > 15
    jax.tree.map(np.testing.assert_array_equal, kept(batched), kept(single))
    if task is not Masked:  # which never reaches the top
        assert_true_to_climb(batched)


def test_rounds_learn_what_single_steps_would(rounds):
    sac = qs.SAC(hidden=(8,), warmup=50, updates_per_step=1, replay_size=500)
    single, batched = agent_on("Pendulum-v1", sac).learn(400, lambda progress: True), agent_on("Pendulum-v1", sac)
    batched.learn(400)
    assert rounds
    jax.tree.map(np.testing.assert_array_equal, batched.session.engine.state, single.session.engine.state)


def test_a_run_logs_the_same_episodes_either_way(tmp_path, rounds):
    def episodes(name, **options):
        env = qs.Environment(Climb, in_process=True)
        dqn = qs.DQN(hidden=(8,), warmup=2_000, replay_size=1_000)
        _, path, _ = qs.train(env, dqn, steps=600, copies=COPIES, eval_every=0, out=tmp_path / name, **options)
        with (path / "episodes.csv").open() as file:
            return [{**row, "seconds": None} for row in csv.DictReader(file)]

    single = episodes("single", callback=lambda progress: True)
    assert len(single) > 100 and not rounds
    assert episodes("batched") == single and rounds


@pytest.mark.parametrize(
    "fault, kind, message",
    [
        (lambda now, reward: (now * np.nan, reward), RunError, "(?i)At step 100, .*nan"),
        (lambda now, reward: (now, np.inf), RunError, "At step 100, the reward is inf"),
        (lambda now, reward: (now, 1 / 0), ZeroDivisionError, "by zero"),
    ],
)
def test_a_fault_within_a_round_keeps_the_steps_before_it(fault, kind, message, rounds):
    calls = count(1)

    class Faulty(Climb):
        def step(self, action):
            now, reward, *rest = super().step(action)
            return *(fault(now, reward) if next(calls) == 100 else (now, reward)), *rest

    agent = agent_on(Faulty)
    with pytest.raises(kind, match=message):
        agent.learn(200)
    assert agent.steps == 99 and rounds[-1] == 88
    steps = kept(agent.learn(50))
    np.testing.assert_array_equal(steps.next_observation.vector[:, 1], steps.observation.vector[:, 1] + 1)
