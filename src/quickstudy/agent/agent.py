"""The agent: an algorithm, its state and an environment."""

from __future__ import annotations

import copy
import dataclasses
import signal
import sys
import warnings
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from quickstudy import algorithms
from quickstudy.agent import archive, choosing, interrupts
from quickstudy.agent.loop import Loop, Progress
from quickstudy.agent.prediction import Predictor
from quickstudy.agent.progress import Display, say
from quickstudy.agent.rig import Rig
from quickstudy.core import Algorithm, State
from quickstudy.envs.actions import bounded
from quickstudy.envs.codec import Codec
from quickstudy.envs.find import Environment, Spaces, described
from quickstudy.envs.games import stacked_frames
from quickstudy.envs.observations import ImageLayout
from quickstudy.envs.simulator import Outcome, Simulator, closing_on_failure
from quickstudy.errors import Error
from quickstudy.settings import whole_number

if TYPE_CHECKING:
    from quickstudy.agent.engine import Engine

MOST_COPIES = 1_024


def open_first(env: Any, images: ImageLayout, history: int = 0) -> tuple[list[Simulator], Codec]:
    """The first copy of an environment, if it is more than its spaces, and their codec."""
    if isinstance(env, Spaces):
        return [], Codec(*env, images, history=history)
    simulator = Simulator(described(env))
    with closing_on_failure([simulator]):
        actions = bounded(simulator.env.action_space, simulator.description.action_bounds)
        stack = stacked_frames(simulator.env)
        return [simulator], Codec(simulator.env.observation_space, actions, images, stack, history)


def default_algorithm(codec: Codec) -> str:
    kind = codec.spec(1).kind
    name = algorithms.DEFAULTS[kind]
    say(f"Using {name}, the default for {kind} actions.")
    return name


class Agent:
    """Learns a task, and acts on what it has learned.

    Args:
        env: A Gymnasium id, "path/to/file.py:Name", a class, a factory, an instance, an `Environment`, or `Spaces`.
        algorithm: An algorithm or its name. None picks one for the action space.
        seed: Decides the whole run.
        copies: How many copies of the environment take steps in turn.
        history: How many earlier steps, observation and action, the policy also sees.
        images: How observations with three axes are read: "auto", "channels-first", "channels-last" or "flat".
        device: "cpu" or "gpu". None takes a GPU if JAX has one.
    """

    def __init__(
        self,
        env: Any,
        algorithm: Algorithm | str | choosing.Choice | None = None,
        *,
        seed: int = 0,
        copies: int = 1,
        history: int = 0,
        images: ImageLayout = "auto",
        device: str | None = None,
    ):
        seed, copies = whole_number("seed", seed, 0, 2**63), whole_number("copies", copies, 1, MOST_COPIES)
        choice = algorithm if isinstance(algorithm, choosing.Choice) else choosing.Choice(algorithm)
        chosen = None if choice.algorithm is None else choosing.build(*choice)  # before a slow simulator opens
        simulators, codec = open_first(env, images, history)
        with closing_on_failure(simulators):
            chosen = chosen or choosing.build(default_algorithm(codec), choice.settings, choice.recipe)
            chosen = algorithms.resolved(chosen, codec.spec(copies))
            for reading in [*codec.readings(), *algorithms.readings(chosen, codec.spec(copies))]:
                say(reading)
            _add_copies(simulators, copies)
            self._assemble(chosen, codec, simulators, seed, copies, device)
            self._engine.allocate()

    def _assemble(
        self,
        algorithm: Algorithm,
        codec: Codec,
        simulators: list[Simulator],
        seed: int,
        copies: int,
        device: str | None,
    ) -> None:
        from quickstudy.agent.engine import Engine  # JAX loads only now, after every refusal

        self.algorithm = algorithm
        self._simulators, self._codec = simulators, codec
        self._environment = simulators[0].description if simulators else Environment(None)
        self._attach(Engine(algorithm, codec.spec(copies), seed, device))

    def _attach(self, engine: Engine) -> None:
        self._engine, self._loop = engine, Loop(engine, self._codec)
        self._predictor, self._rig = Predictor(engine, self._codec), Rig(self._loop)

    @property
    def steps(self) -> int:
        """Environment steps taken so far."""
        return self._engine.counters.steps

    @property
    def observation_space(self) -> Any:
        return self._codec.observations.space

    @property
    def action_space(self) -> Any:
        return self._codec.actions.space

    @property
    def state(self) -> State:
        """The algorithm's arrays, to look at. Further learning reuses them, so copy what you keep."""
        return self._engine.state

    @property
    def metrics(self) -> dict[str, float]:
        """The latest losses and diagnostics."""
        return self._engine.metrics()

    def learn(
        self, steps: int, callback: Callable[[Progress], bool | None] | None = None, *, progress: bool = True
    ) -> Self:
        """Takes exactly this many more steps. `callback` is called after each, and stops early by returning False."""
        steps = whole_number("steps", steps, 0, 2**63)
        if not self._simulators:
            raise Error("This agent has no environment. Load it with one, qs.load(path, env), or use act and observe.")
        shown = Display(self.steps, self.steps + steps) if progress and sys.stderr.isatty() else nullcontext()
        with shown as display, interrupts.deferred(signal.SIGINT) as interrupted:
            for _ in range(steps):
                report = self._loop.step(self._simulators)
                if display:
                    display.update(report)
                verdict = callback(report) if callback else None
                if interrupted or (isinstance(verdict, bool | np.bool_) and not verdict):
                    break
            self._engine.wait()
        if interrupted:
            raise KeyboardInterrupt
        self._engine.require_finite()
        self._warn()
        return self

    def _warn(self) -> None:
        if diagnose := getattr(self.algorithm, "diagnose", None):
            for message in diagnose(self.metrics):
                warnings.warn(message, stacklevel=3)

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        *,
        action_mask: Any = None,
    ) -> tuple[Any, Any]:
        """The action for one raw observation or for a batch, and the state to pass in next time."""
        return self._predictor.predict(observation, state, episode_start, deterministic, action_mask)

    def act(self, observation: Any, *, action_mask: Any = None) -> Any:
        """For a loop of your own: the action to try next, exploration included."""
        return self._own_rig().act(observation, action_mask)

    def observe(
        self,
        observation: Any,
        action: Any,
        reward: float,
        next_observation: Any,
        terminated: bool,
        truncated: bool,
        *,
        next_action_mask: Any = None,
    ) -> None:
        """For a loop of your own: stores a step, with the action that was really applied, and trains what is due."""
        outcome = Outcome(next_observation, reward, bool(terminated), bool(truncated), next_action_mask)
        self._own_rig().observe(observation, action, outcome)

    def _own_rig(self) -> Rig:
        if self._simulators or len(self._loop.episodes) > 1:
            raise Error("act and observe are for an agent made from qs.Spaces(...) with one copy. Use learn.")
        choosing.require_code(self.algorithm)
        return self._rig

    def save(self, path: str | PathLike[str]) -> None:
        """Writes exactly `path`, atomically, with everything needed to go on."""
        self._save(Path(path).expanduser(), {})

    def _save(self, path: Path, notes: Mapping[str, Any]) -> None:
        self._engine.require_finite()
        header = {
            "algorithm": choosing.describe(self.algorithm),
            "spaces": self._codec.to_json(),
            "environment": self._environment.to_json(),
            "seed": self._engine.seed,
            "copies": self._engine.spec.copies,
            "counters": dataclasses.asdict(self._engine.counters),
            "notes": notes,
        }
        archive.write(path, header, self._engine.arrays())

    def _snapshot(self) -> Self:
        """The agent as it is now, without its memory or its simulators."""
        other = copy.copy(self)
        other._simulators = []
        other._attach(self._engine.without_memory())
        return other

    def close(self) -> None:
        """Closes the simulators that the agent opened."""
        for simulator in self._simulators:
            simulator.close()
        self._simulators = []


def _add_copies(simulators: list[Simulator], copies: int) -> None:
    while 0 < len(simulators) < copies:
        simulators.append(Simulator(simulators[0].description))
        if simulators[-1].env is simulators[0].env:
            raise Error(f"{copies} copies cannot be made of one instance. Pass the environment's id, class or factory.")


def load(path: str | PathLike[str], env: Any = None, *, algorithm: Any = None, device: str | None = None) -> Agent:
    """Opens a saved agent. It predicts as it is; with `env`, it goes on learning.

    Nothing that the file names is imported or run. If it was trained with code of yours, pass that as `algorithm`.
    """
    return load_with_notes(Path(path).expanduser(), env, algorithm, device)[0]


def load_with_notes(path: Path, env: Any, algorithm: Any, device: str | None) -> tuple[Agent, dict[str, Any]]:
    header, arrays = archive.read(path)
    try:
        codec, trained_on = Codec.from_json(header["spaces"]), Environment.from_json(header["environment"])
        chosen, seed, copies = choosing.revive(header["algorithm"], algorithm), header["seed"], header["copies"]
    except (KeyError, TypeError, ValueError) as fault:
        raise archive.damaged(path, f"its header is not understood ({fault!r})") from None
    simulators: list[Simulator] = []
    agent = object.__new__(Agent)
    with closing_on_failure(simulators):
        if isinstance(env, Spaces):
            codec.require_match(*env)
        elif env is not None:
            choosing.require_code(chosen)
            simulators.append(Simulator(trained_on.lend_to(env)))
            codec.require_match(simulators[0].env.observation_space, simulators[0].env.action_space)
            _add_copies(simulators, copies)
        agent._assemble(chosen, codec, simulators, seed, copies, device)
        try:
            agent._engine.restore(arrays, header["counters"])
        except archive.Mismatch as fault:
            raise Error(f"{path} does not fit {type(chosen).__name__}: {fault}. Pass what trained it.") from None
        if env is not None:
            agent._engine.allocate()
    if not simulators:
        agent._environment = trained_on
    return agent, header["notes"]
