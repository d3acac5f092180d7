from dataclasses import replace

import gymnasium as gym
import jax
import numpy as np
import pytest
from toys import ALGORITHMS, LEVER_SPEC, Drift, Toy, make, push, steps

import quickstudy as qs
from quickstudy.core import Limit, Setpoint, Spec
from quickstudy.nets.sparsity import Sparsity, isolation

STEPS = 200
ACTIONS = np.random.default_rng(0).uniform(-1, 1, STEPS)
TIME = np.arange(STEPS)
PASS = (TIME >= 60) & (TIME < 90)
update = jax.jit(Sparsity.update)


def watched(rewards, spec=LEVER_SPEC, terminated=()):
    sparsity, everything = Sparsity.empty(spec), steps(rewards, actions=ACTIONS, terminated=terminated)
    for start in range(0, STEPS, 5):
        sparsity = update(sparsity, jax.tree.map(lambda column, start=start: column[start : start + 5], everything))
    return sparsity


@pytest.mark.parametrize(
    ("rewards", "terminated", "finds"),
    [(0 * TIME - 1, (), 0), (-0.1 * ACTIONS**2, (), 0), (PASS, (), 2), (0 * TIME - 1, [50], 1), (0 * TIME, [50], 0)],
)
def test_neither_a_constant_nor_a_charge_for_effort_is_a_find(rewards, terminated, finds):
    sparsity = watched(rewards, terminated=terminated)
    assert sparsity.finds == finds and not sparsity.dense


@pytest.mark.parametrize("rewards", [np.sin(TIME), 0.01 * np.sin(TIME) - ACTIONS**2, 1e4 + np.sin(TIME)])
def test_a_reward_that_follows_the_state_is_dense_and_gets_no_bonus(rewards):
    sparsity = watched(rewards)
    assert sparsity.dense and not sparsity.bonus(ACTIONS[:8, None]).any()


@pytest.mark.parametrize(("endings", "finds", "paid"), [(5, 0, False), (6, 0, True), (6, 19, True), (6, 20, False)])
def test_the_bonus_waits_for_six_episodes_and_is_gone_after_twenty_finds(endings, finds, paid):
    sparsity = watched(0 * TIME, terminated=range(0, 10 * endings, 10))
    assert replace(sparsity, finds=np.float32(finds)).bonus(ACTIONS[:8, None]).any() == paid


@pytest.mark.parametrize(("rewards", "paid"), [(-0.1 * ACTIONS**2, True), (0 * TIME - 1, False), (TIME == 199, False)])
def test_the_bonus_does_not_wait_where_effort_is_charged_for(rewards, paid):
    assert watched(rewards).bonus(ACTIONS[:8, None]).any() == paid


def test_copies_that_are_paid_differently_make_no_finds():
    three = Spec((True, True), low=(-1.0,), high=(1.0,), copies=3)
    assert watched(np.where(TIME % 3, 5, PASS), three).finds == 2


def test_the_bonus_is_highest_for_the_loneliest_row_and_nothing_on_average():
    bonus = jax.jit(isolation)(np.array([[0.0], [0.1], [5], [0.2], [1]]))
    assert list(np.argsort(bonus)[-2:]) == [4, 2] and abs(bonus.mean()) < 1e-5


class Slope(Toy):
    """Pays only at the top, which takes a dozen hard pushes in a row. Each push costs a little."""

    def start(self):
        self.height = 0
        return self.look()

    def look(self):
        return np.array([self.height, 7], "float32")

    def respond(self, action):
        self.height = np.clip(self.height + push(action) - 0.3, 0, 8)
        return self.look(), (self.height == 8) - 0.01 * push(action) ** 2, False, self.time == 30


def test_sac_finds_a_reward_that_random_actions_never_reach_and_still_does_once_loaded(tmp_path):
    make("sac", Slope).learn(100).save(tmp_path / "agent.safetensors")
    agent = qs.load(tmp_path / "agent.safetensors", Slope()).learn(1_200)
    assert qs.evaluate(agent, Slope(), episodes=1).mean > 15
    assert make("sac", Drift).learn(20).state.policy.sparsity.dense


@pytest.mark.parametrize(("task", "rare"), [(Slope, True), (Drift, False)])
def test_an_exploration_bonus_does_not_hide_whether_the_reward_is_rare(task, rare):
    agent = qs.Agent(task, qs.Curious(ALGORITHMS["sac"]), seed=0).learn(20)
    assert agent.state.policy.sparsity.sparse == rare


def test_it_is_off_in_recipes_and_for_a_described_plant_and_yields_to_the_users_settings():
    def resolved(algorithm=ALGORITHMS["sac"], **facts):
        algorithm = algorithm.resolve(Spec((True, True), low=(-1.0,), high=(1.0,), **facts))
        return algorithm.novelty, algorithm.sparse_targets

    assert resolved() == (3, True) and resolved(qs.MBPO()) == (0, False)
    assert resolved(qs.SAC(n_step=1)) == resolved(qs.SAC(pessimism=1)) == (3, False)
    assert resolved(limits=(Limit(0, 0, 1),)) == resolved(setpoints=(Setpoint(0, 1, None),)) == (0, False)
    assert {resolved(cls(**recipe)) for cls in (qs.SAC, qs.MBPO) for recipe in cls.recipes.values()} == {(0, False)}


class Reach(gym.Env):
    """Three actions are to match the first three of fourteen features."""

    observation_space, action_space = gym.spaces.Box(-1, 1, (14,)), gym.spaces.Box(-1, 1, (3,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = self.np_random.uniform(-0.8, 0.8, 14).astype("float32")
        return self.shown, {}

    def step(self, action):
        return self.shown, -float(np.sum((action - self.shown[:3]) ** 2)), True, False, {}


@pytest.mark.parametrize("cls", [qs.SAC, qs.TD3])
def test_the_defaults_of_a_large_task_learn_and_go_on_once_loaded(cls, tmp_path):
    qs.Agent(Reach, cls(replay_size=1_000), seed=0).learn(550).save(tmp_path / "agent.safetensors")
    agent = qs.load(tmp_path / "agent.safetensors", Reach).learn(250)
    assert agent.algorithm.hidden == (128, 128)
    assert qs.evaluate(agent, Reach).mean > -0.2  # doing nothing gets -0.64


def test_a_setting_saved_at_its_usual_value_is_not_left_to_the_task_again(tmp_path):
    saved = qs.Agent(Reach, qs.TD3(n_step=1, tau=0.04, warmup=200, replay_size=99))
    saved.save(tmp_path / "agent")
    loaded = qs.load(tmp_path / "agent", Reach, algorithm=qs.TD3)
    assert loaded.algorithm == saved.algorithm
    loaded.save(tmp_path / "agent")
