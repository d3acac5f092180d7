"""A subclass of a built-in algorithm works as its parent does."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import jax
import numpy as np
import pytest
from toys import ALGORITHMS, KEY, LEVER_SPEC, Drift, actions_for, started, steps

import quickstudy as qs
from quickstudy.settings import settings

PAGE = Path(__file__).parents[2] / "docs" / "varying-an-algorithm.md"
DECORATORS = pytest.mark.parametrize("decorate", [lambda cls: cls, dataclass(frozen=True), settings])


@pytest.mark.parametrize("example", re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL), ids=["sac", "td3"])
def test_the_examples_in_the_manual_run(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(example, {"__name__": "__main__"})


@DECORATORS
def test_a_new_setting_is_checked_kept_and_told_apart(decorate):
    @decorate
    class Mine(qs.SAC):
        weight: float = 0.5
        gamma: float = 0.9
        tau = 0.25

    resolved = Mine(weight="2", hidden=[8]).resolve(LEVER_SPEC)
    assert (resolved.weight, resolved.hidden, resolved.gamma, resolved.tau) == (2, (8,), 0.9, 0.25)
    assert len({Mine(), Mine(weight=0.5), Mine(weight=1)}) == 2  # equal ones share their compiled programs
    assert "weight" in inspect.signature(Mine).parameters
    for wrong in [{"weight": "much"}, {"weight": np.nan}, {"gamma": 2}, {"learning_rate": -1}, {"wieght": 1}]:
        with pytest.raises(qs.Error, match=f"Mine.*{min(wrong)}"):
            Mine(**wrong)


@DECORATORS
def test_settings_are_inherited_from_a_subclass_that_was_never_used(decorate):
    class Parent(qs.DQN):
        first: int = 1

    @decorate
    class Child(Parent):
        second: int = 2

    assert (Child(first=3).first, Child(second=4).second) == (3, 4)


def test_what_is_no_plain_setting_is_left_as_it_is():
    class Tabled(qs.SAC):
        recipes: dict = qs.SAC.recipes | {"mine": {"tau": 0.5}}
        later: int

    @dataclass(frozen=True)
    class Open(qs.SAC):
        weights: np.ndarray | None = None
        shape: Callable = abs
        notes: list = field(default_factory=list)

    class Made(qs.SAC):
        size: int = 1

        def __init__(self, size=2, **others):
            super().__init__(**others)
            self.size = size

    assert Tabled(**Tabled.recipes["mine"]).tau == 0.5 and (Made().size, Made(3, tau=1).tau) == (2, 1)
    weights = np.ones(2)
    assert replace(Open(weights, min), tau=1).weights is weights and Open().notes == []


def test_a_subclass_may_bring_its_own_defaults():
    class Wide(qs.SAC):
        defaults = {"vector": qs.SAC.defaults["vector"] | {"hidden": (7,)}}

    assert Wide().resolve(LEVER_SPEC).hidden == (7,)


@pytest.mark.parametrize(("parent", "env"), [(qs.DQN, "CartPole-v1"), (qs.TD3, "Pendulum-v1")])
def test_defaults_of_ones_own_need_not_name_what_follows_the_task_only_in_ours(parent, env, tmp_path):
    released = "hidden learning_rate batch_size updates_per_step"
    if parent is qs.DQN:
        released += " warmup n_step tau target_every dueling distributional action_gap final_epsilon epsilon_steps"

    class Mine(parent):
        defaults = {"vector": {name: parent.defaults["vector"][name] for name in released.split()}}

    agent = qs.Agent(env, Mine(warmup=10)).learn(20)
    agent.save(tmp_path / "agent")
    loaded = qs.load(tmp_path / "agent", algorithm=Mine).algorithm
    assert (loaded.gamma, loaded.n_step) == (0.99, agent.algorithm.n_step) and type(loaded.n_step) is int


@pytest.mark.parametrize("name", ["sac", "dqn"])
@pytest.mark.parametrize("own_resolve", [False, True])
def test_a_loaded_subclass_can_be_saved_again(name, own_resolve, tmp_path):
    class Mine(type(ALGORITHMS[name])):
        def resolve(self, spec):
            resolved = super().resolve(spec)
            return replace(resolved, gamma=self.gamma) if own_resolve else resolved

    task, path = Drift(actions_for(name)), tmp_path / "agent"
    qs.Agent(task, Mine(hidden=(4,))).save(path)
    qs.load(path, task, algorithm=Mine).save(path)
    assert qs.load(path, task, algorithm=Mine).algorithm.gamma == Mine.gamma


class Hopeful:
    def cautious(self, twins):
        return super().cautious(twins) + 100


def test_released_names_of_methods_can_be_called_and_overridden():
    called = []

    class Released(Hopeful, qs.SAC):
        def improve(self, policy, old, batch, key):
            called.append("improve")
            return super().improve(policy, old, batch, key)

        def follow(self, policy, old, observation, key):
            called.append("follow")
            return super().follow(policy, old, observation, key)

    class Later(Released):
        def min_q(self, twins):
            return super().min_q(twins) + 100

    sac, state = started(Later(gamma=0.5, hidden=(4,), auto_scale=False, replay_size=9), LEVER_SPEC)
    _, metrics = jax.jit(sac.update)(sac.observe(state, steps([0])), KEY)
    assert called == ["improve", "follow"] and metrics["q"] == pytest.approx(100, abs=2)


@pytest.mark.parametrize(
    ("parent", "old", "new"),
    [
        (qs.MBPO, "improve", "gradient_step"),
        (qs.PADDPG, "improve_actor", "update_actor"),
        (qs.PADDPG, "improve_value", "update_value"),
    ],
)
def test_the_other_algorithms_released_methods_too(parent, old, new):
    assert getattr(type("Mine", (parent,), {old: lambda _: "mine"})(), new)() == "mine"
