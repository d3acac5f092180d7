import json
import os
import warnings
from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np
import pytest
import safetensors.numpy
from exports import Formula
from msgspec.structs import replace
from toys import ALGORITHMS, HERE, KEY, LEVER_SPEC, SWITCH, Drift, actions_for, make, push

import quickstudy as qs
from quickstudy.core import Plan
from quickstudy.engine.trees import without_blank_tail
from quickstudy.saved import archive

KEPT = Path(__file__).parents[1] / "formats"


@pytest.fixture
def saved(tmp_path):
    make("sac", Drift).learn(53).save(tmp_path / "agent.safetensors")
    return tmp_path / "agent.safetensors"


def test_exactly_the_path_is_written_with_only_the_filled_rows(saved):
    arrays = safetensors.numpy.load_file(saved)
    assert list(saved.parent.iterdir()) == [saved]
    assert (len(arrays["memory/rows/reward"]), len(arrays["pending/reward"])) == (50, 3)
    (plain := saved.with_name("plain")).touch()
    assert saved.stat().st_mode == plain.stat().st_mode


def test_a_blank_tail_is_found_across_blocks():
    array = np.zeros((700_000, 2), "float32")
    assert len(without_blank_tail(array)) == 0
    array[1_234, 1] = -0.0
    assert len(without_blank_tail(array)) == 1_235


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:-10],
        lambda data: b"",
        lambda data: b"not an agent, only some text",
        lambda data: data[:-200] + bytes([data[-200] ^ 1]) + data[-199:],
        lambda data: data.replace(b"0.9,", b"0.8,", 1),
        lambda data: safetensors.numpy.save({"weights": np.zeros(1)}),
    ],
)
def test_a_damaged_file_is_refused(saved, damage):
    saved.write_bytes(damage(saved.read_bytes()))
    with pytest.raises(qs.Error, match=r"agent.safetensors is damaged or is not a saved agent: .*another copy"):
        qs.load(saved)


def test_a_newer_format_a_wrong_array_and_a_wrong_environment_are_refused(saved):
    with pytest.raises(qs.Error, match="action space"):
        qs.load(saved, Drift(SWITCH))
    header, arrays = archive.read(saved)
    archive.write(saved, header, arrays | {"learner/log_temperature": np.zeros(2, "float32")})
    with pytest.raises(qs.Error, match="learner/log_temperature"):
        qs.load(saved)
    archive.write(saved, replace(header, format=99), arrays)
    with pytest.raises(qs.Error, match="Upgrade"):
        qs.load(saved)


def test_a_failed_save_leaves_the_old_file_whole(saved, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(qs.Error, match="No space left"):
        make("sac", Drift).save(saved)
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]


def test_saved_settings_win_and_say_so(saved):
    with pytest.warns(UserWarning, match=r"keeps its own gamma\. To change"):
        assert qs.load(saved, algorithm=qs.SAC(gamma=0.1)).algorithm.gamma == 0.9
    with warnings.catch_warnings(action="error"):
        for algorithm in "sac", qs.SAC(), ALGORITHMS["sac"]:
            qs.load(saved, algorithm=algorithm)


def test_the_settings_of_a_users_own_dataclass_come_back_as_they_ran(tmp_path):
    @dataclass(frozen=True)
    class Own:
        gain: float = 1.0
        sizes: tuple = ()
        table: object = None
        resolve, plan, init, act, observe = Formula.resolve, Formula.plan, Formula.init, Formula.act, Formula.observe

    trained = Own(np.float32(0.5), (np.int64(3),), {1: Plan((), 2)})
    qs.Agent(Drift, trained).save(tmp_path / "agent")
    loaded = qs.load(tmp_path / "agent", algorithm=Own(table=trained.table)).algorithm
    assert loaded == trained and loaded.table[1].chunk == 2


@pytest.mark.filterwarnings("ignore:The options")
@pytest.mark.parametrize("name", ALGORITHMS)
def test_files_of_format_1_open_and_learn_on(name):
    """These files are never written again: they stand for what users have stored."""
    expected = json.loads((KEPT / "1" / "expected.json").read_text())[name]
    agent = qs.load(KEPT / "1" / f"{name}.safetensors", Drift(actions_for(name)))
    assert agent.steps == 73
    np.testing.assert_allclose([push(agent.predict(HERE + x)[0]) for x in (-1, 0, 1)], expected, atol=1e-5)
    assert agent.learn(60).steps == 133


@pytest.mark.parametrize("file", ["sac.safetensors", ""], ids=["whole", "a folder with a journal"])
def test_files_of_format_2_open_and_learn_on(file):
    expected, agent = json.loads((KEPT / "2" / "expected.json").read_text()), qs.load(KEPT / "2" / file, Drift)
    np.testing.assert_allclose([agent.predict(HERE + x)[0][0] for x in (-1, 0, 1)], expected["actions"], atol=1e-5)
    assert agent.state.memory.rows.reward.sum() == pytest.approx(expected["rewards"])
    assert agent.learn(7).steps == 80


def test_a_file_of_format_1_with_images_and_every_switch_opens():
    agent = qs.load(KEPT / "1" / "rainbow-board.safetensors")
    assert agent.state.memory.replay.size == 16 and agent.predict(agent.observation_space.sample())[0] in SWITCH


def test_a_file_of_format_1_with_a_team_and_a_bonus_opens():
    agent = qs.load(KEPT / "1" / "curious-team.safetensors")
    assert (agent.algorithm.share, agent.algorithm.bonus, agent.state.memory[1].rows) == (True, "rnd", 42)
    assert agent.predict({"right": HERE})[0]["right"] in SWITCH


@pytest.mark.parametrize("name", ["sac", "td3"])
def test_each_player_in_a_file_of_format_1_gains_what_its_algorithm_has_gained(name):
    agent = qs.load(KEPT / "1" / f"{name}-team.safetensors")
    assert agent.steps == 20 and abs(agent.predict({"right": HERE})[0]["right"]) <= 1


def test_a_file_of_format_1_with_history_and_overlap_learns_on():
    assert qs.load(KEPT / "1" / "history-overlap.safetensors", Drift()).learn(20).steps == 93


def test_a_function_that_a_file_names_is_never_imported(saved):
    (trap := saved.with_name("trap.py")).write_text("raise SystemExit('imported')")
    header, arrays = archive.read(saved)
    header.algorithm.settings["body"] = f"{trap}:body"
    archive.write(saved, header, arrays)
    for algorithm in (None, "sac", qs.SAC()):
        with pytest.raises(qs.Error, match="body must be a function"):
            qs.load(saved, algorithm=algorithm)


def test_the_environments_arguments_and_time_limit_come_back_as_they_were(tmp_path):
    args = {"goal": (3, 4), "table": {1: [2.5]}, "name": "x"}
    qs.Agent(qs.Environment(lambda **_: Drift(), args, time_limit=3), ALGORITHMS["sac"]).save(tmp_path / "agent")
    loaded = qs.load(tmp_path / "agent")
    assert loaded.session.environment.args == args and qs.evaluate(loaded, Drift(), 1).lengths == [3]
    with pytest.raises(qs.Error, match="is a folder"):
        loaded.save(tmp_path)


def test_no_critic_hidden_is_a_linear_critic_and_an_older_file_keeps_its_layers(saved):
    linear = qs.SAC(critic_hidden=()).resolve(LEVER_SPEC)
    assert len(jax.eval_shape(lambda key: linear.init(LEVER_SPEC, key), KEY).learner.critics.heads[0].layers) == 1
    header, arrays = archive.read(saved)
    older = replace(header.algorithm, settings=header.algorithm.settings | {"critic_hidden": []})
    archive.write(saved, replace(header, algorithm=older), arrays)
    assert qs.load(saved).algorithm.critic_hidden is None
