import importlib
from pathlib import Path

import numpy as np
import pytest

import quickstudy as qs
from quickstudy import logs

NAMES = ["water_tank", "reactor", "crane"]


@pytest.fixture
def record(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "examples")
    return importlib.import_module("record")


@pytest.mark.parametrize(
    ("name", "settled"),
    [
        ("water_tank", lambda seen: abs(seen[0] - seen[3]) < 100 and abs(seen[1] - seen[4]) < 0.3),
        ("reactor", lambda seen: abs(seen[0] - seen[3]) < 0.3),
        ("crane", lambda seen: abs(seen[0] - seen[2]) < 0.02 and abs(seen[1]) < 0.005),
    ],
)
def test_each_controller_settles_its_plant(record, name, settled):
    plant, controller = (make() for make in record.PLANTS[name])
    last = [seen for _, seen, *_, truncated in record.steps(plant, controller, range(5)) if truncated]
    assert len(last) == 5 and all(map(settled, last))


def test_the_reactors_controller_heats_a_rich_mixture_without_a_trip(record):
    plant, controller = (make() for make in record.PLANTS["reactor"])
    rises_of_about_20_kelvin = [1005, 1022, 1044, 1070]
    assert not any(terminated for *_, terminated, _ in record.steps(plant, controller, rises_of_about_20_kelvin))


@pytest.mark.parametrize("name", NAMES)
def test_random_actions_stay_within_the_declared_space(record, name):
    plant = record.PLANTS[name][0]()
    plant.action_space.seed(0)

    def policy(observation):
        assert observation in plant.observation_space
        return plant.action_space.sample()

    qs.evaluate(policy, plant, episodes=10)


@pytest.mark.parametrize("name", NAMES)
def test_a_recorded_log_is_read_back_and_the_reward_function_agrees_with_it(record, name, tmp_path):
    record.record(name, tmp_path / "log.csv", range(3))
    plant = record.PLANTS[name][0]
    arguments = tmp_path / "log.csv", plant.observation_space, plant.action_space
    log = logs.read(*arguments)
    assert (len(log.first), log.first.sum()) == (3 * 59, 3)
    np.testing.assert_array_equal(logs.read(*arguments, reward=getattr(record, name).reward).reward, log.reward)
