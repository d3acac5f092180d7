"""A program written against release 46d0425 keeps working, and what it stored opens and goes on."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from toys import ALGORITHMS, Drift, actions_for

import quickstudy as qs
from compatibility import program, recording, surface
from quickstudy.cli import main

RELEASE = Path(__file__).parent / "46d0425"
NAMES, FLAGS, EXPECTED = (json.loads((RELEASE / f"{name}.json").read_text()) for name in ("names", "flags", "expected"))
OPTIONS_OF_TRAIN = """
    algo recipe preset config out settings env_args time_limit action_bounds step_timeout restarts in_process start_from
    prefill columns reward controller steps episodes hours until seed copies history overlap drop_replay tensorboard
    eval_every eval_episodes checkpoint_seconds exact_checkpoints images device algorithm environment set env_arg from
    column
"""


def test_every_name_is_there_and_takes_the_arguments_that_it_took():
    for name, released in NAMES.items():
        found = surface.find(name)
        if released:
            now = surface.arguments(found)
            assert now["positions"][: len(released["positions"])] == released["positions"], name
            assert set(now["required"]) <= set(released["required"]), name
            if found is not qs.train:  # which may take any option through **options
                assert set(released["keywords"]) <= {*now["positions"], *now["keywords"]}, name


def test_defaults_that_now_follow_the_task_still_read_as_their_numbers():
    assert (qs.DQN.gamma, qs.OptionCritic().margin, qs.OptionCritic().deliberation_cost) == (0.99, 0.01, 0.02)
    assert (qs.TD3().warmup, qs.TD3.n_step, qs.TD3().tau) == (200, 1, 0.04)
    assert type(qs.SAC(gamma=qs.DQN().gamma).gamma) is float and type(qs.SAC(warmup=qs.TD3().warmup).warmup) is int


def test_train_knows_every_option_that_it_knew():
    for option in OPTIONS_OF_TRAIN.split():
        with pytest.raises(qs.Error, match="needs an environment"):
            qs.train(**{option: None})
    with pytest.raises(qs.Error, match="stepz"):
        qs.train(stepz=1)


@pytest.mark.parametrize("command", FLAGS)
def test_a_command_has_the_flags_that_it_had(command):
    assert set(FLAGS[command]) <= set(surface.flags(command))


def test_a_program_with_an_algorithm_of_its_own_runs(tmp_path):
    assert min(program.main(tmp_path)) > -0.5


@pytest.mark.filterwarnings("ignore:The options")
@pytest.mark.parametrize("name", ALGORITHMS)
def test_a_saved_agent_acts_the_same_and_goes_on(name):
    agent = qs.load(RELEASE / f"{name}.safetensors", Drift(actions_for(name)))
    np.testing.assert_allclose(recording.predictions(agent), EXPECTED[name]["predictions"], atol=1e-5)
    assert agent.learn(60).steps == EXPECTED[name]["steps"] + 60


def test_a_saved_agent_with_an_algorithm_of_its_own_acts_the_same_and_goes_on():
    agent = qs.load(RELEASE / "own.safetensors", program.Dial, algorithm=program.Gain)
    assert qs.evaluate(agent, program.Dial, 3).mean == pytest.approx(EXPECTED["own"]["mean"], abs=1e-5)
    assert (agent.algorithm.noise, agent.learn(10).steps) == (0.3, EXPECTED["own"]["steps"] + 10)


def test_a_run_folder_is_scored_the_same_and_goes_on(tmp_path, capsys):
    run = shutil.copytree(next(RELEASE.glob("study/*/td3/seed-0")), tmp_path / "run")
    episodes = (run / "episodes.csv").read_text().splitlines()
    assert main(["eval", str(run), "--episodes", "1", "--json"]) == 0
    scored = json.loads(capsys.readouterr().out)
    assert scored.keys() >= {"mean", "std", "success_rate", "returns", "lengths", "capped", "successes", "steps"}
    assert (scored["steps"], scored["lengths"]) == (30, [10])
    assert scored["mean"] == pytest.approx(EXPECTED["study"]["mean"], rel=1e-4)
    assert qs.resume(run, steps=50).agent.steps == 50
    after = (run / "episodes.csv").read_text().splitlines()
    assert len(after) == len(episodes) + 2 and all(map(str.startswith, after, episodes))


def test_a_study_is_known_as_finished_and_grows(tmp_path):
    out = shutil.copytree(RELEASE / "study", tmp_path / "study")
    settings = dict(hidden=(8,), replay_size=1_000, warmup=20)
    options = dict(seeds=1, eval_every=30, eval_episodes=1, time_limit=10, settings=settings, workers=1, out=out)
    (run,) = qs.study("Pendulum-v1", "td3", steps=30, **options).runs
    assert run.mean == EXPECTED["study"]["mean"]
    (run,) = qs.study("Pendulum-v1", "td3", steps=60, **options).runs
    assert run.error is None and qs.load(run.folder / "checkpoint.safetensors").steps == 60
