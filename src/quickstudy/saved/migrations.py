"""What a file from an earlier version means today."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from quickstudy.algorithms import DQN, MBPO, PADDPG, PPO, SAC, TD3, OptionCritic
from quickstudy.saved.header import FORMAT, Header

if TYPE_CHECKING:
    from quickstudy.engine.trees import Shaped

# For a setting that a file may lack: the value at which it changes nothing. A subclass has its parents' too.
ABSENT_MEANS: dict[type, dict[str, object]] = {
    SAC: dict(delay=1, averaging=1, pessimism=1, n_step_if_terminal=False, warmup_episodes=0)
    | dict(hindsight=0, recurrent=False, novelty=0, sparse_targets=False, n_step_if_steady=False, optimism=0)
    | dict(hope=0, entropy_per_action=-1, damp_idle=False, action_gain=1, prediction_weight=0, critic_decay=0)
    | dict(annealing=0, spared_decay=0, horizon_share=0, stray=0),
    PPO: dict(recurrent=False),
    TD3: dict(hindsight=0, n_step_if_steady=False, warmup_episodes=0, annealing=0, horizon_share=0, averaging=1)
    | dict(damp_idle=False, action_gain=1, prediction_weight=0, critic_decay=0),
    DQN: dict(hindsight=0, annealing=0, critic_decay=0, horizon_share=0, n_step_if_steady=False),
    OptionCritic: dict(diversity=0),
    MBPO: dict(terminal_caution=1, corrected=False, start_blend=0),
    PADDPG: dict(dueling=False, stray=0, extremes=0, optimism=0, prioritized=False, averaging=1),
}


def upgraded_settings(cls: type, settings: dict[str, object]) -> dict[str, object]:
    """The user's own class may have a table `absent_means` of the same kind."""
    absent = {name: value for parent in cls.__mro__[::-1] for name, value in ABSENT_MEANS.get(parent, {}).items()}
    return absent | getattr(cls, "absent_means", {}) | settings


def upgraded_header(header: Header, arrays: dict[str, np.ndarray]) -> Header:
    """Format 1 does not say whether actions were masked, but its replay may show it."""
    masks = [array for name, array in arrays.items() if name.endswith("/mask") and array.ndim == 2]
    masked = any((mask.any(axis=1) & ~mask.all(axis=1)).any() for mask in masks)
    return msgspec.structs.replace(header, format=FORMAT, counters=replace(header.counters, masked=masked))


def with_true_critics(header: Header, names: Iterable[str]) -> Header:
    """An empty `critic_hidden` once stood for `hidden`. The arrays' names tell whether the critics have such layers."""

    def true(settings: dict[str, object]) -> dict[str, object]:
        return settings | {"critic_hidden": None} if settings.get("critic_hidden") == [] else settings

    if not any("/heads/0/layers/1/" in name for name in names):
        return header
    saved = header.algorithm
    players = saved.players and list(map(true, saved.players))
    saved = msgspec.structs.replace(saved, settings=true(saved.settings), players=players)
    return msgspec.structs.replace(header, algorithm=saved)


def upgraded_arrays(arrays: Mapping[str, np.ndarray], state: Mapping[str, "Shaped"]) -> dict[str, np.ndarray]:
    """With those that the state has gained. `state` has today's, so a user's own arrays are never mistaken for ours."""
    state = {**state, **{re.sub("^policy", "lagging", name): shaped for name, shaped in state.items()}}

    def owners(old: str, new: str) -> list[str]:
        """The paths that hold the old field, and lack the new one although it belongs there."""
        paths = (name.removesuffix(old) for name in arrays if name.endswith(f"/{old}"))
        return [path for path in paths if path + new in state and path + new not in arrays]

    def blank(path: str) -> dict[str, np.ndarray]:
        return {name: np.zeros(like.shape, like.dtype) for name, like in state.items() if name.startswith(path)}

    upgraded = dict(arrays)
    for moments in owners("variance", "mean_rounding"):
        upgraded |= blank(f"{moments}mean_rounding") | blank(f"{moments}variance_rounding")
    for scaler in owners("largest_reward", "rewards/unit"):
        count, mean, variance, largest = (float(upgraded.pop(scaler + name)) for name in _OLD_REWARDS)
        scale = {name.removeprefix(f"{scaler}rewards/"): array for name, array in blank(f"{scaler}rewards/").items()}
        _keep_unit(scale, count, min(math.sqrt(mean**2 + variance), largest), largest)
        scale["terminates"][...] = any(
            np.asarray(arrays[name]).any() for name in arrays if name.endswith("rows/terminated")
        )
        upgraded |= {f"{scaler}rewards/{name}": array for name, array in scale.items()}
    for scaler in owners("features/count", "goals/relative"):
        upgraded |= blank(f"{scaler}goals/")
    for learner in owners("target_actor/head/layers/0/bias", "anchor/pull"):
        upgraded |= blank(f"{learner}anchor/")
    # SAC may go on with more or fewer limits than it had. Their multipliers then start afresh, as do the other parts.
    parts = "limits", "sparsity", "time_limit", "to_average"
    found = (re.fullmatch(r"((?:policy|lagging)\b.*)/scaler/rewards/unit", name) for name in upgraded)
    policies = [match[1] for match in found if match]  # a team has one for each player
    for path in (f"{policy}/{part}/" for policy in policies for part in parts):
        had, fresh = [name for name in arrays if name.startswith(path)], blank(path)
        if {name: arrays[name].shape for name in had} != {name: array.shape for name, array in fresh.items()}:
            upgraded = {name: array for name, array in upgraded.items() if name not in had} | fresh
    return upgraded


_OLD_REWARDS = "rewards/count", "rewards/mean", "rewards/variance", "largest_reward"


def _keep_unit(scale: dict[str, np.ndarray], count: float, size: float, largest: float) -> None:
    """Fills in a `RewardScale` in which all rewards so far count as usual, and as lying around zero."""
    no_limit, (mantissa, exponent) = np.finfo("float32").max, math.frexp(size)
    scale["unit"][...], scale["limit"][...] = max(size, largest / 10) or 1, no_limit
    scale["tally/highest"][...], scale["tally/lowest"][...] = -no_limit, no_limit
    power = max(exponent + 126, 0) if size else 0
    scale["tally/highest"][power], scale["tally/lowest"][power] = largest, -largest
    rows, _, squares, as_large, _ = scale["tally/sums"]
    rows[power], squares[power], as_large[: power + 1] = count, count * (2 * mantissa) ** 2, count * bool(size)
