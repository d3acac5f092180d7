"""The regulator on a lag with dead time, noise and a load. The tests share their programs, which compile slowly."""

import csv
from collections import deque
from pathlib import Path

import gymnasium as gym
import jax
import numpy as np
import pytest
from blocks import Block, Fmu
from exports import C, needs_compiler
from toys import LEVER, SWITCH, Drift, same_run

import quickstudy as qs
from quickstudy import regulation
from quickstudy.comparison.forecasts import forecast
from quickstudy.comparison.responses import record
from quickstudy.core import Observation, Setpoint, Spec, Steps
from quickstudy.memory import Replay

REGULATOR = qs.Regulator(replay_size=1_500, warmup=900, effort=0.5)
NOISE, MOST = 0.02, 68
pytestmark = [pytest.mark.filterwarnings("ignore:So far the regulator"), pytest.mark.usefixtures("optimised")]


class Lag(gym.Env):
    """Its setpoints keep well below its limit, unless `wanted` says otherwise."""

    metadata = {"names": ["level", "wanted"], "setpoints": {"level": "wanted"}, "limits": {"level": (None, MOST)}}
    observation_space, action_space = gym.spaces.Box(-200, 200, (2,)), gym.spaces.Box(0, 100, (1,))

    def __init__(self, length=100, wanted=(40, 60), load_step=0.0):
        self.length, self.range, self.load_step = length, wanted, load_step

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.load, self.wanted = self.np_random.uniform(-3, 3), self.np_random.uniform(*self.range)
        self.level, self.pipe, self.steps = 50 + self.load, deque([50.0] * 3), 0
        return self.look(), {}

    def look(self):
        return np.float32([self.np_random.normal(self.level, NOISE), self.wanted])

    def step(self, action):
        self.pipe.append(float(action[0]))
        self.steps += 1
        if self.steps == self.length // 2:
            self.load += self.load_step or self.np_random.uniform(-3, 3)
        self.level += (self.pipe.popleft() + self.load - self.level) / 5
        return self.look(), -abs(self.level - self.wanted), False, self.steps == self.length, {}


class PI:
    def __init__(self):
        self.accumulated = 50.0

    def __call__(self, observation):
        error = observation[1] - observation[0]
        self.accumulated += 0.08 * error
        return np.float32([np.clip(self.accumulated + 0.4 * error, 0, 100)])


def score(policy):
    return qs.evaluate(policy, Lag, episodes=10).mean


def levels(agent, plant):
    (observation, _), state, seen = plant.reset(seed=1), None, []
    for _ in range(plant.length):
        action, state = agent.predict(observation, state)
        observation = plant.step(action)[0]
        seen.append(observation[0])
    return np.array(seen)


def write_log(path, bump):
    generator, plant = np.random.default_rng(0), Lag()
    with path.open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["episode", "obs_0", "obs_1", "action_0"])
        for episode in range(10):
            (observation, _), controller = plant.reset(seed=episode), PI()
            for offset in np.repeat(generator.uniform(-bump, bump, 20), 5):
                action = controller(observation) + offset
                rows.writerow([episode, *observation, *action])
                observation = plant.step(action)[0]
    return path


@pytest.fixture(scope="module")
def trained():
    return qs.Agent(Lag, REGULATOR, controller=PI).learn(1_200)


def test_it_is_the_choice_for_setpoints_and_is_refused_without_them_or_with_switches():
    assert type(qs.Agent(Lag).algorithm) is qs.Regulator
    with pytest.raises(qs.Error, match=r"Declare setpoints=.*that fit: mbpo, sac"):
        qs.Agent(Drift(LEVER), "regulator")
    with pytest.raises(qs.Error, match=r"needs continuous actions.*that fit: dqn"):
        qs.Agent(qs.Environment(Drift(SWITCH), hold={0: 0.0}))
    with pytest.raises(qs.Error, match="one for each of the 1 actuators"):
        qs.Agent(Lag, qs.Regulator(excitation=(1, 2)))
    with pytest.raises(qs.Error, match="takes no bonus"):
        qs.Agent(Lag, qs.Curious(REGULATOR, bonus="rnd"))


def test_it_starts_as_the_controller_and_says_so():
    with pytest.warns(UserWarning, match="only copies the controller: it improves on that from step 900"):
        agent = qs.Agent(Lag, REGULATOR, controller=PI).learn(800)
    assert score(agent) == pytest.approx(score(PI), rel=0.1)


def test_it_beats_the_controller_and_the_saved_agent_acts_alone(trained, tmp_path):
    trained.save(tmp_path / "agent")
    assert score(qs.load(tmp_path / "agent")) == score(trained) > 0.85 * score(PI)
    assert trained.metrics["expected_gain"] > 0.1 and trained.metrics["model_fit"] > 0.9


@pytest.mark.parametrize("load_step", [-6, 6])
def test_a_load_that_it_never_met_leaves_no_offset(trained, load_step):
    seen = levels(trained, Lag(length=600, wanted=(55, 55), load_step=load_step))
    assert abs(seen[240:290].mean() - 55) < NOISE and abs(seen[-50:].mean() - 55) < NOISE


@needs_compiler
def test_its_exported_block_runs_the_plant_as_it_does_and_takes_over_without_a_bump(trained, tmp_path):
    for suffix in "onnx", "c", "fmu":
        assert trained.export(tmp_path / f"lag.{suffix}").checked == 1_000
    program, expected = C(tmp_path / "lag.c"), levels(trained, Lag())
    for new_block in lambda: Block(program), lambda: Fmu(tmp_path / "lag.fmu", ("level", "wanted"), "action_0"):
        block, plant, action = new_block(), Lag(), None
        observation, _ = plant.reset(seed=1)
        for level in expected:
            status, action = block(observation, action)
            observation = plant.step(action)[0]
            assert status == 0 and observation[0] == pytest.approx(level, abs=0.01)
        for manual in 40, 60:
            block = new_block()
            assert [block([50, 50], [manual])[1][0] for _ in range(30)] == pytest.approx([manual] * 30, abs=1)


def test_a_file_of_format_2_acts_as_it_did():
    agent, state = qs.load(Path(__file__).parents[1] / "formats" / "2" / "regulator.safetensors"), None
    for outlet, valve in zip([48, 48.1, 48.3], [57.646, 60.101, 60.277], strict=True):
        action, state = agent.predict([outlet, 52], state)
        assert action[0] == pytest.approx(valve, abs=0.01)


def test_it_learns_with_no_controller():
    assert score(qs.Agent(Lag, REGULATOR).learn(1_400)) > score(PI)


def test_a_limit_wins_over_a_setpoint():
    plant = qs.Environment(Lag, args={"wanted": (50, 80)})
    agent = qs.Agent(plant, REGULATOR, controller=PI).learn(1_500)
    both = qs.compare(agent, PI, plant)
    assert both.agent["violations"] < 0.01 and both.controller["violations"] > 0.1
    assert levels(agent, Lag(wanted=(75, 75)))[30:].mean() > MOST - 4


def play(agent, plant, seed):
    """An episode in a rig's own loop. Gives each observation with its action."""
    (observation, _), steps = plant.reset(seed=seed), []
    for _ in range(plant.length):
        action = agent.act(observation)
        after, *outcome, _ = plant.step(action)
        agent.observe(observation, action, outcome[0], after, *outcome[1:])
        steps.append((observation, action))
        observation = after
    return steps


def test_the_controller_takes_back_the_rest_of_an_episode_that_strays(trained, tmp_path, capsys):
    trained.save(tmp_path / "agent")
    agent = qs.load(tmp_path / "agent", qs.Spaces(Lag.observation_space, Lag.action_space), controller=PI)
    controller, steps = PI(), play(agent, Lag(load_step=45), seed=0)
    follows = [np.allclose(action, controller(observation), atol=1e-3) for observation, action in steps]
    assert sum(follows[:50]) < 3 and all(follows[60:])
    assert capsys.readouterr().err.count("the plant strayed, so the controller takes it back") == 1


def test_going_on_without_the_controller_draws_a_warning(trained, tmp_path):
    trained.save(tmp_path / "agent")
    agent = qs.load(tmp_path / "agent", Lag)
    with pytest.warns(UserWarning, match="without its controller"):
        agent.learn(1)


def test_the_page_shows_a_model_that_predicts_the_response_to_a_setpoint(trained, tmp_path):
    found = qs.compare(trained, PI, episodes=2)
    found.save(tmp_path / "page.html")
    assert "model of the plant" in (tmp_path / "page.html").read_text()
    response = record(trained, trained.session.simulators[0], trained.session.codec, range(3, 4))[1][0]
    predicted, seen = forecast(trained, response).courses[0][:48], response.observations[:49, 0]
    assert abs(predicted - seen[1:]).mean() < 0.15 * np.ptp(seen)


def test_a_given_excitation_bounds_the_departure_from_the_controller():
    spaces = qs.Spaces(Lag.observation_space, Lag.action_space, setpoints={0: 1})
    controller, agent = PI(), qs.Agent(spaces, qs.Regulator(excitation=2.5), controller=PI)
    departures = [abs(action - controller(observation))[0] for observation, action in play(agent, Lag(length=49), 0)]
    assert 1 < max(departures) <= 2.5


def test_resuming_at_an_episodes_end_is_exact(tmp_path):
    agent = qs.Agent(Lag, REGULATOR, controller=PI).learn(300)
    agent.save(tmp_path / "agent")
    assert same_run(qs.load(tmp_path / "agent", Lag, controller=PI).learn(200), agent.learn(200))


def test_a_log_with_bumps_and_no_reward_is_learned_from_while_the_controller_drives(tmp_path):
    agent = qs.Agent(Lag, REGULATOR, controller=PI)
    agent.prefill(write_log(tmp_path / "log.csv", bump=2))
    with pytest.warns(UserWarning, match="not shown to beat the controller on the plant"):
        agent.learn(10)
    assert score(agent) > 0.9 * score(PI)


def test_a_log_without_bumps_gives_only_a_copy_of_its_controller(tmp_path):
    agent = qs.Agent(Lag, REGULATOR, controller=PI)
    agent.prefill(write_log(tmp_path / "log.csv", bump=0))
    with pytest.warns(UserWarning, match="cannot tell what the actuators do"):
        agent.learn(10)
    assert score(agent) == pytest.approx(score(PI), rel=0.1)


def test_the_record_sorts_the_steps_of_two_copies_into_episodes_after_the_ring_has_wrapped():
    spec = Spec((True,), low=(-1,), high=(1,), setpoints=(Setpoint(0, None, 7.0),))
    now, follows = np.float32([[0], [100], [1], [101], [2], [200], [3], [201]]), np.int32([0, 0, 2, 2, 2, 0, 2, 2])
    zeros, never = np.zeros((8, 1), "float32"), np.zeros(8, bool)
    steps = Steps(Observation(now), zeros, zeros[:, 0], Observation(now + 1), never, never, follows, zeros.repeat(2, 1))

    def recorded():
        replay = Replay.empty(spec, 7, 4, carry=2)
        for half in (slice(4), slice(4, 8)):
            replay = replay.add(jax.tree.map(lambda column, rows=half: column[rows], steps))
        return regulation.Record.of(replay, regulation.Signals.of(spec))

    record = jax.jit(recorded)()
    assert record.past.level[:, 0].tolist() == [100, 101, 1, 2, 3, 200, 201]
    assert record.age.tolist() == [0, 1, 0, 1, 2, 0, 1]
    assert record.past.taps[:, 0].tolist() == [0, 1, 0, 1, 1, 0, 1]
    assert record.after[:, -1].tolist() == [7 - value for value in (101, 102, 2, 3, 4, 201, 202)]


def test_a_rescue_that_came_too_late_narrows_the_envelope_but_not_into_where_the_plant_has_stayed():
    stays, peak, runaway = [0] * 20 + [6] * 20, [0, 10, 0], [0, 5, 11, 14, 30, 60]
    spec = Spec((True,), low=(-1,), high=(1,), setpoints=(Setpoint(0, None, 0.0),))

    @jax.jit
    def beyond(levels, drivers):
        count = len(levels) - 1
        zeros, never = np.zeros((count, 1), "float32"), np.zeros(count, bool)
        seen, follows = (Observation(levels[:-1]), Observation(levels[1:])), np.int32(np.arange(count) > 0)
        steps = Steps(seen[0], zeros, zeros[:, 0], seen[1], never, never, follows, drivers.repeat(2, 1))
        found = regulation.Record.of(Replay.empty(spec, count, count, carry=2).add(steps), regulation.Signals.of(spec))
        return regulation.Envelope.of(found).outside(np.float32([[6.2], [9.5]])).any(axis=(1, 2))

    drivers = np.float32([[regulation.Driver.REGULATOR]] * 67 + [[regulation.Driver.RESCUE]])
    in_time = [*runaway[:-2], 14, 0]
    for ending, expected in (runaway, [False, True]), (in_time, [False, False]):
        assert beyond(np.float32(stays + peak + [0] * 20 + ending)[:, None], drivers).tolist() == expected
