import copy
import csv
import threading
import warnings
from functools import partial

import gymnasium as gym
import jax
import numpy as np
import pytest
from batched import Climb, Keeper, Masked, assert_true_to_climb, kept
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorWrapper
from toys import ALGORITHMS

import quickstudy as qs
from quickstudy.envs.batches import BatchCodec
from quickstudy.envs.codec import Codec, batch
from quickstudy.errors import RunError

MODES = list(AutoresetMode)


def climbs(mode=AutoresetMode.NEXT_STEP, copies=3, task=Climb):
    """Wrapped, so that it is only ever stepped whole."""
    return VectorWrapper(SyncVectorEnv([task] * copies, autoreset_mode=mode, copy=False))


def column(path, name):
    with path.open() as file:
        return [float(row[name]) for row in csv.DictReader(file)]


@pytest.mark.parametrize("mode", MODES)
def test_every_stored_step_is_a_true_one_and_evaluation_disturbs_none(mode):
    agent = qs.Agent(climbs(mode), Keeper(), history=1).learn(100)
    assert qs.evaluate(agent, episodes=2).returns == [6, 6]
    assert_true_to_climb(agent.learn(100))
    steps = kept(agent)
    np.testing.assert_array_equal(steps.next_observation.vector[:, 2:4], steps.observation.vector[:, :2])


def test_a_run_does_not_depend_on_how_it_is_split_and_a_callback_sees_each_step():
    whole, split, seen = qs.Agent(climbs, Keeper(7)).learn(50), qs.Agent(climbs, Keeper(7)).learn(4), []
    split.learn(100, lambda progress: seen.append((progress.step, split.steps)) or progress.step < 20).learn(30)
    assert seen == [(step, step) for step in range(5, 21)]
    jax.tree.map(np.testing.assert_array_equal, kept(whole), kept(split))
    assert copy.deepcopy(whole).learn(5).steps == 55


@pytest.mark.parametrize("mode", MODES)
def test_masks_hold_in_each_copy(mode):
    agent = qs.Agent(climbs(mode, task=Masked), Keeper(10)).learn(60)
    steps = kept(agent)
    for seen in (steps.observation, steps.next_observation):
        np.testing.assert_array_equal(seen.mask[:, 1], seen.vector[:, 1] % 2 == 0)
    assert qs.evaluate(agent, episodes=1).returns == [4]


def test_a_batch_is_encoded_as_its_rows_are():
    space = spaces.Dict(
        picture=spaces.Box(0, 255, (8, 8, 3), "uint8"),
        parts=spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2)]),
        level=spaces.Box(-1, 1, (2, 2)),
    )
    codec, many = Codec(space, spaces.Discrete(2)), gym.vector.utils.batch_space(space, 4)
    many.seed(0)
    shown = many.sample()
    rows = batch([codec.encode(row) for row in gym.vector.utils.iterate(many, shown)])
    jax.tree.map(np.testing.assert_array_equal, BatchCodec(codec, 4).encode(shown, None), rows)
    shown["level"][2, 1, 0] = np.nan
    with pytest.raises(RunError, match=r"\['level'\]\[1, 0\] is NaN in copy 2"):
        BatchCodec(codec, 4).encode(shown, None)


def test_a_run_learns_keeps_its_folder_and_resumes(tmp_path):
    name = f"{__file__}:climbs"
    run = qs.train(name, ALGORITHMS["ppo"], steps=1_001, out=tmp_path, eval_every=333, eval_episodes=1)
    assert run.agent.steps == 1_001 and run.mean >= 7  # always climbing makes 6
    assert column(tmp_path / "evaluations.csv", "step") == [333, 666, 999, 1_001]
    assert column(tmp_path / "episodes.csv", "step") == run.agent.episodes["step"].tolist()
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert qs.resume(tmp_path, steps=1_100).agent.steps == 1_100
    assert qs.load(tmp_path, climbs()).learn(10).steps == 1_110
    assert qs.evaluate(qs.load(tmp_path), Climb, episodes=1).mean >= 7


def test_one_that_cannot_be_copied_is_evaluated_at_the_end(tmp_path):
    env = climbs()
    env.lock = threading.Lock()
    with pytest.raises(qs.Error, match="until cannot stop the run"):
        qs.train(env, Keeper(), until=5, out=tmp_path)
    with pytest.warns(UserWarning, match="evaluations wait for the end"):
        run = qs.train(env, Keeper(), episodes=40, eval_every=50, eval_episodes=1, out=tmp_path)
    assert_true_to_climb(run.agent)
    assert len(run.agent.episodes["step"]) == 40
    assert column(tmp_path / "evaluations.csv", "step")[:2] == [50, 100]


def mislabelled():
    env = climbs(AutoresetMode.SAME_STEP)
    return type("Own", (gym.vector.VectorEnv,), {
        **{name: getattr(env, name) for name in ("num_envs", "single_observation_space", "single_action_space")},
        "reset": env.reset, "step": env.step, "metadata": {"autoreset_mode": AutoresetMode.NEXT_STEP},
    })()  # fmt: skip


@pytest.mark.parametrize(
    ("make", "options", "words"),
    [
        (climbs, {"copies": 2}, "3 copies of its own"),
        (climbs, {"controller": lambda observation: 0}, "cannot drive a vector"),
        (partial(qs.Environment, climbs, time_limit=2), {}, "no time_limit or vary"),
        (lambda: gym.wrappers.vector.DictInfoToList(climbs()), {}, "DictInfoToList"),
        (mislabelled, {}, "does not say so"),
    ],
)
def test_what_cannot_be_served_is_refused(make, options, words):
    with pytest.raises(qs.Error, match=words):
        qs.Agent(make(), Keeper(100), **options).learn(30)
