"""A saved agent and the environment to score it on, from a run folder or a file."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from quickstudy.agent.agent import Agent
from quickstudy.agent.loading import load
from quickstudy.envs.find import Environment
from quickstudy.errors import Error
from quickstudy.runs.commands import environment_of, own_algorithm, recall
from quickstudy.runs.folder import Folder


def open_for_evaluation(
    path: Path, env: str | None, env_args: Mapping[str, Any], algorithm: str | None, best: bool
) -> tuple[Agent, Environment]:
    if path.is_dir():
        folder = Folder(path)
        # Code that only training calls may be absent; `load` asks for any that acting needs.
        told = recall(folder, folder.read_config() | {"unnamed": []}, env, algorithm)
        file = folder.best if best else folder.checkpoint
        if not file.exists():
            raise Error(f"{path} has no {file.name} yet. Go on with `quickstudy resume {path}`.")
        agent, environment = load(file, algorithm=own_algorithm(told)), environment_of(told)
    else:
        agent = load(path, algorithm=algorithm)
        environment = agent._environment
        if env is None and (environment.source is None or ":" in environment.source or ".py" in environment.source):
            was = f" It was trained on {environment.source}." if environment.source else ""
            raise Error(f"A saved file never has its environment imported. Name one with --env.{was}")
        if env is not None:
            environment = environment.lend_to(env)
    return agent, replace(environment, args={**environment.args, **env_args})
