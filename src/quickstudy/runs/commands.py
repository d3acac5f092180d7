"""`train` and `resume`: from options, or from a folder, to a finished run."""

import dataclasses
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from quickstudy import references
from quickstudy.agent import choosing
from quickstudy.agent.agent import Agent
from quickstudy.agent.loading import load_with_notes
from quickstudy.agent.progress import say
from quickstudy.algorithms import bare
from quickstudy.core import Algorithm
from quickstudy.envs.copies import closing_on_failure
from quickstudy.envs.find import Environment, Spaces, args_from_json, described
from quickstudy.errors import Error
from quickstudy.runs import config as configs
from quickstudy.runs.board import require_tensorboard
from quickstudy.runs.config import Run
from quickstudy.runs.folder import Folder
from quickstudy.runs.starting import head_start_record, new_agent
from quickstudy.runs.training import Training
from quickstudy.settings import annotations

PathText = str | PathLike[str]


class Result(NamedTuple):
    agent: Agent
    folder: Path
    mean: float | None  # of the last evaluation


def train(
    env: Any = None,
    algorithm: Any = None,
    *,
    out: PathText | None = None,
    preset: str | None = None,
    config: PathText | None = None,
    **options: Any,
) -> Result:
    """One run into a folder. `options` are the command's flags, with `settings` and `env_args` as dictionaries."""
    told = configs.merged(
        configs.from_preset(preset) if preset else {},
        configs.from_file(Path(config)) if config else {},
        configs.tidy({"env": env, "algorithm": algorithm, **options}, "train"),
    )
    if "env" not in told:
        raise Error("train needs an environment: a Gymnasium id, path/to/file.py:Name, or a preset or config with one.")
    if isinstance(told["env"], Spaces):
        raise Error("train needs an environment to step, not only its spaces. For a loop of your own, use Agent.act.")
    run, environment = checked_run(told), environment_of(told)
    folder = Folder(Path(out).expanduser()) if out is not None else None
    if folder:
        folder.require_vacant()
    agent = new_agent(told, run, environment)
    with closing_on_failure(agent._simulators):
        record = _record(agent, run, told)
        folder = folder or Folder.new(*_labels(record, agent))
        with folder.locked():
            folder.require_vacant()
            folder.write_config(record)
            try:
                return _complete(agent, folder, run, record, {})
            except Exception:
                if agent.steps == 0:  # nothing is lost, and the same command can be tried again
                    folder.vacate()
                raise


def resume(
    folder: PathText,
    *,
    steps: int | None = None,
    env: Any = None,
    algorithm: Any = None,
    controller: Any = None,
    restarts: int | None = None,
    step_timeout: float | None = None,
) -> Result:
    """Goes on to the run's budget, or to a new total of steps. It imports the code that the run's config names.

    `env`, `algorithm` and `controller` take the place of what the config names, if that has moved or has no name.
    `restarts` and `step_timeout` get a run past a simulator's fault that stopped it.
    """
    home = Folder(Path(folder).expanduser())
    record = home.read_config()
    for key, guard in (("restarts", restarts), ("step_timeout", step_timeout)):
        record |= {} if guard is None else {key: guard, "in_process": False}
    if steps is not None:
        record |= dict.fromkeys(configs.BUDGETS) | {"steps": steps}
        if record.get("until") is not None and any(row["mean"] >= record["until"] for row in home.evaluations.rows()):
            record["until"] = None  # it was reached, and would stop the run at once
    told = recall(home, record, env, algorithm)
    told |= {} if controller is None else {"controller": controller}
    run = checked_run(told)
    with home.locked():
        agent, notes = _reopened(home, told, run, record.get("absent") or [])
        with closing_on_failure(agent._simulators):
            if steps is not None and (run.steps or 0) < agent.steps:
                raise Error(f"This run already has {agent.steps:,} steps. The new total must be at least that.")
            given = {"env": env, "algo": algorithm, "controller": controller}
            moved = {key: references.absolute(name) for key, name in given.items() if type(name) is str}
            home.write_config(record | moved | {"steps": run.steps})
            if not home.checkpoint.exists():
                home.keep_earlier_logs()
            say(f"Resuming from step {agent.steps:,}.")
            return _complete(agent, home, run, record, notes)


def _reopened(home: Folder, told: Mapping[str, Any], run: Run, absent: list[str]) -> tuple[Agent, dict[str, Any]]:
    anew = not home.checkpoint.exists()
    for key in ("controller", "reward") if anew else ("controller",):
        if isinstance(told.get(key), str):
            say(f"Importing {told[key]}, the run's {key}.")
    if not anew:
        source = environment_of(told), own_algorithm(told), run.device
        return load_with_notes(home.checkpoint, *source, controller=told.get("controller"))
    if lacking := [key for key in absent if key not in told]:
        remedy = "Give it: qs.resume(folder, controller=...)" if lacking == ["controller"] else "Train anew"
        raise Error(f"{home.path} has no checkpoint yet, and its config could not name its {lacking[0]}. {remedy}.")
    return new_agent(told, run, environment_of(told)), {}


def recall(folder: Folder, record: Mapping[str, Any], env: Any, algorithm: Any) -> dict[str, Any]:
    """A run's options from its config, with what the caller gives in their place. Says what will be imported."""
    options = {key: value for key, value in record.items() if key not in ("unnamed", "absent")}
    told = configs.tidy(options, str(folder.config))
    told["env_args"] = args_from_json(told.get("env_args", {}))
    told = configs.merged(told, configs.tidy({"env": env, "algo": algorithm}, "resume"))
    if env is not None and not isinstance(env, str):
        told["env_args"] = {} if described(env).is_instance else told["env_args"]
    if "env" not in told:
        raise Error(
            f"{folder.config} could not name the run's environment. Give it: qs.resume(folder, env=...), or --env."
        )
    if algorithm is None and (record.get("unnamed") or "algo" not in told):
        what = ", ".join(record.get("unnamed") or ["algorithm"])
        raise Error(f"{folder.config} could not name the run's own {what}. Give it: qs.resume(folder, algorithm=...).")
    for value in (told["env"] if env is None else None, told["algo"], *told["settings"].values()):
        if isinstance(value, str) and ":" in value:
            say(f"Importing {value}, which {folder.config} names.")
    return told


def own_algorithm(told: Mapping[str, Any]) -> Algorithm:
    return choosing.build(told["algo"], told["settings"])


def checked_run(told: Mapping[str, Any]) -> Run:
    run = Run(**{key: told[key] for key in annotations(Run) if key in told})
    if run.until is not None and run.eval_every == 0:
        raise Error("until needs evaluations, and eval_every=0 turns them off. Leave one of them out.")
    if run.tensorboard:
        require_tensorboard()
    return run


def environment_of(told: Mapping[str, Any]) -> Environment:
    given = described(told["env"])
    limits = {key: told[key] for key in configs.OF_THE_ENVIRONMENT if key in told}
    limits = {key: value for key, value in limits.items() if value is not getattr(Environment, key)}  # not a default
    return dataclasses.replace(given, args={**given.args, **told["env_args"]}, **limits)


def _record(agent: Agent, run: Run, told: Mapping[str, Any]) -> dict[str, Any]:
    """Everything resolved, under the keys that a TOML config uses."""
    env, algorithm = agent._environment.to_json(), choosing.describe(agent.algorithm)
    code = {name: references.reference_to(getattr(agent.algorithm, name)) for name in algorithm["code"]}
    bounds = agent._environment.action_bounds
    return {
        "env": env.pop("name"),
        "env_args": env.pop("args"),
        **env,
        "action_bounds": None if bounds is None else [np.asarray(bound, float).tolist() for bound in bounds],
        "algo": algorithm["name"] or references.reference_to(type(bare(agent.algorithm))),
        "recipe": told.get("recipe"),
        "settings": algorithm["settings"] | {name: where for name, where in code.items() if where},
        "unnamed": [name for name, where in code.items() if not where],
        **head_start_record(told),
        **dataclasses.asdict(run),
        "history": agent._codec.history.length,
        "overlap": agent._engine.overlap,
    }


def _labels(record: Mapping[str, Any], agent: Agent) -> tuple[str, str]:
    env = record["env"] or agent._simulators[0].facts.name
    return env.rpartition(":")[2], (record["algo"] or type(bare(agent.algorithm)).__name__).rpartition(":")[2]


def _complete(agent: Agent, folder: Folder, run: Run, record: Mapping[str, Any], notes: Mapping[str, Any]) -> Result:
    env, _ = _labels(record, agent)
    training = Training(agent, folder, run, f"{type(bare(agent.algorithm)).__name__} on {env}, seed {run.seed}", notes)
    training.complete()
    return Result(agent, folder.path, training.evaluator.latest["mean"] if training.evaluator.latest else None)
