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
from quickstudy.agent import archive, choosing, exporting, interrupts
from quickstudy.agent.controller import Controller, checked_controller
from quickstudy.agent.loop import Loop, Progress
from quickstudy.agent.prediction import Predictor
from quickstudy.agent.progress import Display, say
from quickstudy.agent.rig import Rig
from quickstudy.core import Algorithm, State
from quickstudy.envs.actions import bounded
from quickstudy.envs.codec import Codec
from quickstudy.envs.copies import Copy, add_copies, closing_on_failure, open_copy
from quickstudy.envs.find import Environment, Spaces, described
from quickstudy.envs.observations import ImageLayout
from quickstudy.envs.simulator import Outcome
from quickstudy.envs.team_codec import codec_for
from quickstudy.errors import Error, suggest
from quickstudy.settings import whole_number

if TYPE_CHECKING:
    from quickstudy.agent.engine import Engine

MOST_COPIES = 1_024


def open_first(env: Any, images: ImageLayout, history: int = 0, copies: int = 1) -> tuple[list[Copy], Codec]:
    """The first copy of an environment, if it is more than its spaces, and their codec."""
    if isinstance(env, Spaces):
        return [], codec_for(*env, images, history=history)
    simulator = open_copy(described(env), copies)
    with closing_on_failure([simulator]):
        facts = simulator.facts
        actions = bounded(facts.spaces.action_space, simulator.description.action_bounds)
        return [simulator], codec_for(facts.spaces.observation_space, actions, images, facts.stacked_frames, history)


def saved_file(path: Path) -> Path:
    """A run's folder stands for its checkpoint."""
    path = path.expanduser()
    return path / "checkpoint.safetensors" if path.is_dir() else path


def default_algorithm(codec: Codec) -> str:
    name, kinds = algorithms.default_for(codec.spec(1))
    say(f"Using {name}, the default for {kinds} actions.")
    return name


class Agent:
    """Learns a task, and acts on what it has learned.

    Args:
        env: A Gymnasium id, "path/to/file.py:Name", a class, a factory, an instance, an `Environment`, or `Spaces`.
        algorithm: An algorithm or its name. None picks one for the action space.
        seed: Decides the whole run.
        copies: How many copies of the environment there are. Several run in worker processes.
        history: How many earlier steps, observation and action, the policy also sees.
        overlap: Learn while the simulator steps, at a fixed lag. None: if it runs in worker processes.
        controller: Your own, as a function from observation to action, to drive the warm-up.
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
        overlap: bool | None = None,
        controller: Any = None,
        images: ImageLayout = "auto",
        device: str | None = None,
    ):
        seed, copies = whole_number("seed", seed, 0, 2**63), whole_number("copies", copies, 1, MOST_COPIES)
        choice = algorithm if isinstance(algorithm, choosing.Choice) else choosing.Choice(algorithm)
        chosen = None if choice.algorithm is None else choosing.build(*choice)  # before a slow simulator opens
        controller = None if controller is None else checked_controller(controller)
        overlap = described(env).wants_workers(copies) if overlap is None else bool(overlap)
        simulators, codec = open_first(env, images, history, copies)
        with closing_on_failure(simulators):
            chosen = chosen or choosing.build(default_algorithm(codec), choice.settings, choice.recipe)
            chosen = algorithms.resolved(chosen, codec.spec(copies))
            for reading in [*codec.readings(), *algorithms.readings(chosen, codec.spec(copies))]:
                say(reading)
            add_copies(simulators, copies)
            self._assemble(chosen, codec, simulators, seed, copies, device, overlap, controller)
            self._engine.allocate()

    def _assemble(
        self,
        algorithm: Algorithm,
        codec: Codec,
        simulators: list[Copy],
        seed: int,
        copies: int,
        device: str | None,
        overlap: bool,
        controller: Any,
    ) -> None:
        from quickstudy.agent.engine import Engine  # JAX loads only now, after every refusal

        self.algorithm = algorithm
        self._simulators, self._codec = simulators, codec
        self._environment = simulators[0].description if simulators else Environment(None)
        engine = Engine(algorithm, codec.spec(copies), seed, device, overlap)
        self._attach(engine, None if controller is None else Controller(controller, codec.actions, copies))

    def _attach(self, engine: Engine, controller: Controller | None = None) -> None:
        self._engine, self._loop = engine, Loop(engine, self._codec, controller)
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
            for left in range(steps, 0, -1):
                report = self._loop.step(self._simulators, left)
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
        self._loop.symptoms.warn(self.metrics)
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

    def prefill(self, source: Any, *, columns: Mapping[str, Any] | None = None, reward: Any = None) -> int:
        """Adds logged transitions to the replay, and returns how many. They count towards the warm-up, not `steps`.

        Args:
            source: A CSV file, a Minari dataset or "minari:ID", a run's folder, a saved file, or another agent.
            columns: For a CSV file, our names for its columns: {"obs": ["TT-101", "PT-102"], "action": "FV-103"}.
            reward: For a log, `(observation, action, next_observation) -> reward`, in place of any that it has.
        """
        from quickstudy.agent.prefill import prefill  # it loads other agents

        return prefill(self, source, columns, reward)

    def player(self, name: str) -> Agent:
        """One player of a team as an agent of its own, without its replay: to predict, save or export."""
        codecs = getattr(self._codec, "players", {})
        if name not in codecs:
            raise Error(f"This agent has no player {name!r}. {suggest(name, codecs) or 'It is not a team.'}")
        index, team, other = list(codecs).index(name), self._engine, object.__new__(Agent)
        learner = self.algorithm.learners[index]  # type: ignore[attr-defined]
        other._assemble(learner, codecs[name], [], team.seed, 1, team.programs.device.platform, False, None)
        paths = {tuple(path.split("/")): array for path, array in team.without_memory().arrays().items()}
        arrays = {"/".join([part, *rest]): array for (part, who, *rest), array in paths.items() if who == str(index)}
        other._engine.restore(arrays, {"steps": self.steps})
        return other

    def export(self, path: str | PathLike[str], *, mask: bool = False) -> exporting.Exported:
        """Writes the policy as `.onnx` or `.c`, after checking it against `predict`. `mask` adds that input to ONNX."""
        return exporting.export(self, path, mask=mask)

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
            "overlap": self._engine.overlap,
            "controlled": bool(self._loop.controller and self._engine.warmup_left),
            "metrics": [self._engine.metrics(), self._engine.metrics(lagging=True)],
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
