"""`Agent.prefill`."""

import signal
import warnings
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from quickstudy import algorithms, logs
from quickstudy.agent import archive, choosing, experience, interrupts
from quickstudy.agent.agent import Agent, saved_file
from quickstudy.agent.loading import load
from quickstudy.core import Steps
from quickstudy.errors import Error


def prefill(agent: Agent, source: Any, columns: Mapping[str, Any] | None, reward: Any) -> int:
    engine = agent._engine
    if engine.spec.players:
        raise Error("A team cannot be prefilled. To start from an earlier team, load it and go on learning.")
    if not engine.off_policy:
        names = algorithms.fitting(engine.spec)
        others = ", ".join(name for name in names if hasattr(algorithms.named(name), "replay_size"))
        name = type(algorithms.bare(agent.algorithm)).__name__
        raise Error(f"{name} learns only from its own latest steps, so it cannot be prefilled. These can: {others}.")
    choosing.require_code(agent.algorithm)
    steps = experience.with_history(_read(agent, source, columns, reward), agent._codec)
    count = len(steps.reward)
    if count > (room := getattr(agent.algorithm, "replay_size", count)):
        warnings.warn(f"Replay keeps the last {room:,} of {count:,} transitions. Raise replay_size.", stacklevel=3)
    with interrupts.deferred(signal.SIGINT) as interrupted:
        for episode in filter(None, agent._loop.episodes):
            episode.last_row = 0  # the logged rows come between
        engine.prefill(steps)
        engine.wait()
    agent._loop.symptoms.note_rewards(float(steps.reward.min()), float(steps.reward.max()))
    if interrupted:
        raise KeyboardInterrupt
    return count


def _read(agent: Agent, source: Any, columns: Mapping[str, Any] | None, reward: Any) -> Steps:
    file = saved_file(Path(source)) if isinstance(source, str | PathLike) else None
    if not (isinstance(source, Agent) or (file and _is_saved_agent(file))):
        log = logs.read(source, agent.observation_space, agent.action_space, columns=columns, reward=reward)
        return experience.from_log(log, agent._codec)
    if columns or reward is not None:
        raise Error("columns and reward are for a log. Another run's steps are taken as they are: leave them out.")
    other = _opened(file, agent) if file else source
    return experience.from_replay(other._engine, other._codec, agent._codec)


def _opened(file: Path, agent: Agent) -> Agent:
    """If the user's own code trained it, this agent's is taken to be the same."""
    saved = archive.read(file)[0].get("algorithm", {})
    needs_code = saved.get("name") is None or "body" in saved.get("code", ())
    return load(file, algorithm=agent.algorithm if needs_code else None)


def _is_saved_agent(file: Path) -> bool:
    """By its first bytes if not by its name, since an agent may be saved under any."""
    if file.suffix == ".safetensors" or not file.is_file():
        return file.suffix == ".safetensors"
    try:
        with file.open("rb") as opened:
            return opened.read(10)[4:] == b'\0\0\0\0{"'
    except OSError:
        return False
