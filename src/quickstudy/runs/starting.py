"""A run's agent before its first step: new, or a saved one to fine-tune, with any head start."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from quickstudy import references
from quickstudy.agent import choosing
from quickstudy.agent.agent import Agent, saved_file
from quickstudy.agent.loading import Afresh, load_with_notes
from quickstudy.agent.progress import say
from quickstudy.envs.copies import closing_on_failure
from quickstudy.envs.find import Environment
from quickstudy.errors import Error
from quickstudy.runs.config import Run


def new_agent(told: Mapping[str, Any], run: Run, environment: Environment) -> Agent:
    for option, needed in (("columns", "prefill"), ("reward", "prefill"), ("drop_replay", "start_from")):
        if told.get(option) and needed not in told:
            raise Error(f"{option} goes with {needed}. Give that too, or leave it out.")
    if (log := _path_name(told.get("prefill"))) and not log.startswith("minari:") and not Path(log).exists():
        raise Error(f"There is nothing to prefill from at {log}. Check the path.")
    if "start_from" in told:
        agent = _saved_agent(told, run, environment)
    else:
        choice = choosing.Choice(told.get("algo"), told["settings"], told.get("recipe"))
        options = {name: getattr(run, name) for name in ("seed", "copies", "history", "overlap", "images", "device")}
        agent = Agent(environment, choice, controller=told.get("controller"), **options)
    with closing_on_failure(agent._simulators):
        if "prefill" in told:
            count = agent.prefill(told["prefill"], columns=told.get("columns"), reward=told.get("reward"))
            say(f"Prefilled {count:,} transitions.")
    return agent


def _saved_agent(told: Mapping[str, Any], run: Run, environment: Environment) -> Agent:
    if not isinstance(told["start_from"], str | PathLike):
        raise Error(f"start_from must be a run's folder or a saved file, not {told['start_from']!r:.80}.")
    if run.images != "auto":
        raise Error(f"{told['start_from']} has its own way of reading images, which its networks need. Leave it out.")
    overlap = environment.wants_workers(run.copies) if run.overlap is None else run.overlap
    is_instance = not isinstance(told.get("algo", ""), str | type)
    settings = (choosing.changed(told["algo"]) if is_instance else {}) | told["settings"]
    agent, _ = load_with_notes(
        saved_file(Path(told["start_from"])),
        environment,
        choosing.build(told["algo"], told["settings"]) if "algo" in told else None,
        run.device,
        replay=not run.drop_replay,
        controller=told.get("controller"),
        afresh=Afresh(settings, told.get("recipe"), run.seed, run.copies, overlap),
    )
    if "history" in told and run.history != (saved := agent._codec.history.length):
        agent.close()
        raise Error(f"{told['start_from']} has history={saved}, which its networks are sized for. Leave history out.")
    return agent


def head_start_record(told: Mapping[str, Any]) -> dict[str, Any]:
    """For the run's config. What has no name that another process could use is listed as `absent`."""
    names = {key: _path_name(told[key]) for key in ("start_from", "prefill") if key in told}
    names |= {key: _code_name(told[key]) for key in ("reward", "controller") if key in told}
    return names | {"columns": told.get("columns"), "absent": [key for key, name in names.items() if name is None]}


def _path_name(source: Any) -> str | None:
    if isinstance(source, str) and source.startswith("minari:"):
        return source
    return str(Path(source).expanduser().resolve()) if isinstance(source, str | PathLike) else None


def _code_name(code: Any) -> str | None:
    return references.absolute(code) if isinstance(code, str) else references.reference_to(code)
