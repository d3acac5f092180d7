"""From a saved file back to an agent."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from quickstudy import algorithms
from quickstudy.agent import archive, choosing
from quickstudy.agent.agent import Agent
from quickstudy.agent.controller import checked_controller
from quickstudy.core import Algorithm
from quickstudy.envs.actions import bounded
from quickstudy.envs.copies import Copy, add_copies, closing_on_failure, open_copy
from quickstudy.envs.find import Environment, Spaces, described
from quickstudy.envs.team_codec import codec_from_json
from quickstudy.errors import Error

SHAPE_THE_REPLAY = ("replay_size", "train_every", "rollout", "reward_offset", "reward_scale", "clip_reward")


class Afresh(NamedTuple):
    """What a new run changes in the agent that it starts from. Its steps count from zero."""

    settings: Mapping[str, Any]
    recipe: str | None
    seed: int
    copies: int
    overlap: bool


def load(
    path: str | PathLike[str],
    env: Any = None,
    *,
    algorithm: Any = None,
    replay: bool = True,
    controller: Any = None,
    device: str | None = None,
) -> Agent:
    """Opens a saved agent. It predicts as it is; with `env`, it goes on learning.

    `replay=False` drops the stored steps, for a plant that has changed too much for them to be true.
    Nothing that the file names is imported or run. If it was trained with code of yours, pass that as `algorithm`,
    and pass the `controller` again if the warm-up that it drives is not over.
    """
    return load_with_notes(Path(path).expanduser(), env, algorithm, device, replay=replay, controller=controller)[0]


def load_with_notes(
    path: Path,
    env: Any,
    algorithm: Any,
    device: str | None,
    *,
    replay: bool = True,
    controller: Any = None,
    afresh: Afresh | None = None,
) -> tuple[Agent, dict[str, Any]]:
    header, arrays = archive.read(path)
    try:
        codec, trained_on = codec_from_json(header["spaces"]), Environment.from_json(header["environment"])
        chosen, seed, copies = choosing.revive(header["algorithm"], algorithm), header["seed"], header["copies"]
        if isinstance(env, Spaces) or (env is not None and described(env).is_instance):
            copies = 1
        if isinstance(chosen, algorithms.Team):
            chosen = chosen.resolve(codec.spec(copies))
        counts, overlap, metrics, led = header["counters"], header["overlap"], header["metrics"], header["controlled"]
        if not replay:
            counts |= {"rows": 0, "endings": 0}
            arrays = {name: array for name, array in arrays.items() if not name.startswith(("memory", "pending"))}
        if afresh:
            changed = algorithms.resolved(choosing.rebuilt(chosen, *afresh[:2]), codec.spec(afresh.copies))
            if counts["rows"]:
                _require_same_replay(chosen, changed, bool(codec.observations.images) and afresh.copies != copies)
            chosen, seed, copies, overlap, metrics = changed, afresh.seed, afresh.copies, afresh.overlap, [{}, {}]
            counts |= {"steps": 0, "head_start": counts["head_start"] + counts["steps"]}
    except (KeyError, TypeError, ValueError) as fault:
        raise archive.damaged(path, f"its header is not understood ({fault!r})") from None
    if led and env is not None and controller is None:
        raise Error(f"{path} was saved during a warm-up that your controller drives. Pass it again as controller=.")
    controller = None if controller is None else checked_controller(controller)
    simulators: list[Copy] = []
    agent = object.__new__(Agent)
    with closing_on_failure(simulators):
        if isinstance(env, Spaces):
            codec.require_match(*env)
        elif env is not None:
            choosing.require_code(chosen)
            given = trained_on.lend_to(env)
            given = replace(given, time_limit=given.time_limit or trained_on.time_limit) if afresh else given
            simulators.append(open_copy(given, copies))
            observations, actions = simulators[0].facts.spaces
            codec.require_match(observations, bounded(actions, given.action_bounds))
            add_copies(simulators, copies)
        agent._assemble(chosen, codec, simulators, seed, copies, device, overlap, controller)
        try:
            agent._engine.restore(arrays, counts, metrics)
        except archive.Mismatch as fault:
            remedy = "Leave the settings that size its networks as they were." if afresh else "Pass what trained it."
            raise Error(f"{path} does not fit {type(chosen).__name__}: {fault}. {remedy}") from None
        if env is not None:
            agent._engine.allocate()
    if not simulators:
        agent._environment = trained_on
    return agent, header["notes"]


def _require_same_replay(saved: Algorithm, changed: Algorithm, other_copies: bool) -> None:
    differing = [name for name in SHAPE_THE_REPLAY if getattr(saved, name, None) != getattr(changed, name, None)]
    if differing := differing + ["copies"] * other_copies:
        raise Error(f"The saved replay does not suit another {differing[0]}. Leave that as it was, or drop the replay.")
