import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple
from toys import PAIR

import quickstudy as qs
from quickstudy import algorithms
from quickstudy.envs.codec import Codec

HEAT, VALVES, NONE = Box(5, 35, (1,)), Box(0, 2, (2,), "float64"), Box(0, 1, (0,))
MODE = Discrete(3, start=1)
LAYOUTS = {
    "a tuple of boxes": (Tuple([MODE, Tuple([HEAT, VALVES, HEAT])]), (0, 1, 2)),
    "boxes in a row": (Tuple([MODE, HEAT, VALVES, HEAT]), (0, 1, 2)),
    "the choice last": (Tuple([Tuple([HEAT, VALVES, HEAT]), MODE]), (0, 1, 2)),
    "one shared box": (Tuple([MODE, VALVES]), (-1,)),
    "a shared box as long as the choices": (Tuple([Discrete(2), VALVES]), (-1,)),
    "an empty box": (Tuple([MODE, Tuple([HEAT, NONE, VALVES])]), (0, 1, 2)),
    "an empty tuple and a lone value": (Tuple([MODE, Tuple([Tuple([]), Discrete(1), VALVES])]), (0, 1, 2)),
    "a dict": (Dict(mode=MODE, setpoints=Tuple([HEAT, VALVES, NONE])), (0, 1, 2)),
    "a dict with a shared box": (Dict(mode=MODE, setpoints=VALVES), (-1,)),
    "numbered keys": (Dict(mode=MODE, p3=HEAT, p1=VALVES, p2=HEAT), (2, 0, 1)),
    "named keys": (Dict(mode=Discrete(2), heat=HEAT, cool=VALVES), (-1, -1)),
    "several discrete parts": (Tuple([MODE, MultiDiscrete([2, 2]), MultiBinary(1), VALVES]), (-1,)),
}


@pytest.mark.parametrize(("space", "used_by"), LAYOUTS.values(), ids=LAYOUTS)
def test_each_layout_is_read_and_its_actions_go_there_and_back(space, used_by):
    codec, generator = Codec.from_json(Codec(PAIR, space).to_json()), np.random.default_rng(0)
    assert qs.PADDPG().resolve(codec.spec(1)).used_by == used_by
    for _ in range(20):
        action = codec.actions.decode(3 * codec.actions.random(generator, codec.actions.mask(None)))
        assert space.contains(action)
        again = codec.actions.decode(codec.actions.encode(action))
        np.testing.assert_allclose(codec.actions.row(again), codec.actions.row(action), rtol=1e-6)


def test_the_reading_is_put_in_words():
    spec = Codec(PAIR, LAYOUTS["an empty box"][0]).spec(1)
    (reading,) = algorithms.readings(qs.PADDPG().resolve(spec), spec)
    assert "3 choices: action[1][0] (1 parameter) with choice 0; action[1][1] (no parameters) with choice 1" in reading


def test_an_unclear_layout_is_refused_until_the_user_says_which_is_meant():
    space = Tuple([MODE, HEAT, VALVES])
    with pytest.raises(qs.Error, match=r"3 choices and 2 groups.*Understood.*--set used_by=0,1"):
        qs.Agent(qs.Spaces(PAIR, space))
    with pytest.raises(qs.Error, match="that fit: paddpg"):
        qs.Agent(qs.Spaces(PAIR, space), "sac")
    spec = Codec(PAIR, space).spec(1)
    assert qs.PADDPG(used_by=(2, -1)).resolve(spec).used_by == (2, -1)
    for wrong in [(0,), (0, 3)]:
        with pytest.raises(qs.Error, match="does not fit 3 choices"):
            qs.PADDPG(used_by=wrong).resolve(spec)


def test_only_the_chosen_parameters_must_be_within_bounds():
    actions = Codec(PAIR, LAYOUTS["a tuple of boxes"][0]).actions
    assert actions.encode((2, ([0], [2, 0], [np.nan]))).tolist() == [-1, 1, -1, 0, 1, -1, 0]
    for wrong in [(1, ([0], [2, 0], [5])), (0, ([5], [2, 0], [5]))]:
        with pytest.raises(qs.Error, match="outside"):
            actions.encode(wrong)
    with pytest.raises(qs.Error, match=r"lacks action\[1\]\[2\]"):
        actions.encode((1, ([5], [2, 0])))


@pytest.mark.parametrize("mask", [[0, 1, 0], (0, 1, 0), (np.array([0, 1, 0], "int8"), None)])
def test_a_mask_is_flat_or_nested_and_holds_in_the_warm_up(mask):
    actions, generator = Codec(PAIR, Tuple([MODE, VALVES])).actions, np.random.default_rng(0)
    assert {actions.decode(actions.random(generator, actions.mask(mask)))[0] for _ in range(30)} == {2}


@pytest.mark.parametrize(
    ("space", "kind"),
    [(Dict(a=HEAT, b=Tuple([VALVES])), "continuous"), (Tuple([MODE, Dict(a=MultiBinary(2))]), "discrete")],
)
def test_nested_actions_of_one_kind_are_that_kind(space, kind):
    codec = Codec(PAIR, space)
    action = codec.actions.random(np.random.default_rng(0), codec.actions.mask(None))
    assert codec.spec(1).kind == kind and space.contains(codec.actions.decode(action))
    np.testing.assert_allclose(codec.actions.encode(codec.actions.decode(action)), action, atol=1e-6)


@pytest.mark.parametrize(
    ("space", "cause"),
    [
        (Tuple([MODE, Box(0, np.inf)]), r"In action\[1\], dimension 0 runs from 0 to inf"),
        (Tuple([MODE, Text(3)]), "not supported"),
        (Tuple([]), "empty"),
    ],
)
def test_bad_parts_are_refused(space, cause):
    with pytest.raises(qs.Error, match=cause):
        Codec(PAIR, space)
