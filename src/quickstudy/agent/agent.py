"""What the user holds: a thin front on a session."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from gymnasium import Space
from numpy.typing import ArrayLike

from quickstudy.agent import display
from quickstudy.agent.episodes import EpisodeLog
from quickstudy.agent.fitting import fit
from quickstudy.agent.inputs import ControllerLike, EnvironmentLike
from quickstudy.agent.prefill import prefill
from quickstudy.agent.restoring import restore
from quickstudy.agent.session import Callback, Session, start
from quickstudy.algorithms.choosing import Choice
from quickstudy.core import Algorithm, State
from quickstudy.envs.copies import vector_among
from quickstudy.envs.find import Environment, completed
from quickstudy.envs.observations import ImageLayout
from quickstudy.envs.simulator import Outcome, Simulator
from quickstudy.export import writing
from quickstudy.saved.algorithm import overruled
from quickstudy.saved.archive import saved_file
from quickstudy.settings import whole_number
from quickstudy.terminal import say

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from minari import MinariDataset

    from quickstudy.logs.logged import Logged, Reward


class Agent:
    """Learns a task, and acts on what it has learned.

    Args:
        env: A Gymnasium id, "path/to/file.py:Name", a class, a factory, an instance, an `Environment`, or `Spaces`.
            A Gymnasium `VectorEnv` and a gymnax environment, such as "gymnax/Pendulum-v1", are stepped in batches.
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
        env: EnvironmentLike | Session,
        algorithm: Algorithm | str | Choice | None = None,
        *,
        seed: int = 0,
        copies: int = 1,
        history: int = 0,
        overlap: bool | None = None,
        controller: ControllerLike | None = None,
        images: ImageLayout = "auto",
        device: str | None = None,
    ):
        if isinstance(env, Session):  # loaded, or made from another
            self.session = env
            return
        choice = algorithm if isinstance(algorithm, Choice) else Choice(algorithm)
        self.session = start(
            completed(env), choice, seed=seed, copies=copies, history=history, overlap=overlap, controller=controller,
            images=images, device=device,
        )  # fmt: skip

    @property
    def algorithm(self) -> Algorithm:
        """With every setting resolved. Assign another to go on with other settings; that compiles anew."""
        return self.session.algorithm

    @algorithm.setter
    def algorithm(self, algorithm: Algorithm) -> None:
        self.session.change_algorithm(algorithm)

    @property
    def envs(self) -> list[Any]:
        """The environments in this process, with their wrappers. Those in worker processes are out of reach."""
        if vector := vector_among(self.session.simulators):
            return [vector.whole]
        return [copy.env for copy in self.session.simulators if isinstance(copy, Simulator)]

    @property
    def steps(self) -> int:
        """Environment steps taken so far."""
        return self.session.counters.steps

    @property
    def observation_space(self) -> Space:
        return self.session.codec.observations.space

    @property
    def action_space(self) -> Space:
        return self.session.codec.actions.space

    @property
    def state(self) -> State:
        """The algorithm's arrays, to look at. Further learning reuses them, so copy what you keep."""
        return self.session.engine.state

    @property
    def metrics(self) -> dict[str, float]:
        """The latest losses and diagnostics."""
        return self.session.engine.metrics()

    @property
    def episodes(self) -> dict[str, np.ndarray]:
        """The columns of episodes.csv: each training episode's last `step`, `return`, `length` and so on.

        A saved file does not hold them, but a run's folder does.
        """
        return self.session.episodes.arrays()

    def curve(self) -> Figure:
        """The training episodes' returns against steps, as a Matplotlib figure."""
        return display.curve(self.session)

    def _repr_html_(self) -> str:
        return display.as_html(self.session)

    def learn(self, steps: int, callback: Callback | None = None, *, progress: bool = True) -> Self:
        """Takes exactly this many more steps. `callback` is called after each, and stops early by returning False."""
        self.session.learn(whole_number("steps", steps, 0, 2**63), callback, progress=progress)
        return self

    def predict(
        self,
        observation: object,
        state: ArrayLike | None = None,
        episode_start: ArrayLike | None = None,
        deterministic: bool = True,
        *,
        action_mask: object = None,
    ) -> tuple[Any, np.ndarray | None]:
        """The action for one raw observation or for a batch, and the state to pass in next time.

        With `deterministic=False` it explores as in training: with the policy's noise, and any random actions.
        """
        return self.session.predictor.predict(observation, state, episode_start, deterministic, action_mask)

    def values(self, observation: object, action: object = None, *, state: ArrayLike | None = None) -> Any:
        """The expected discounted return, in the reward's own units, for one observation or for a batch.

        With an action it is Q(s, a). Without, it is DQN's Q for each action, and the other algorithms' V.
        A policy that remembers takes the `state` that `predict` would be given. Without it, an episode begins here.
        """
        return self.session.predictor.values(observation, action, state)

    def probabilities(
        self, observation: object, *, action_mask: object = None, state: ArrayLike | None = None
    ) -> np.ndarray:
        """The chance of each discrete action while exploring. An action of several parts gets a row for each part."""
        return self.session.predictor.probabilities(observation, action_mask, state)

    def act(self, observation: object, *, action_mask: object = None) -> Any:
        """For a loop of your own: the action to try next, exploration included."""
        return self.session.external_loop().act(observation, action_mask)

    def observe(
        self,
        observation: object,
        action: object,
        reward: float,
        next_observation: object,
        terminated: bool,
        truncated: bool,
        *,
        next_action_mask: object = None,
    ) -> None:
        """For a loop of your own: stores a step, with the action that was really applied, and trains what is due."""
        outcome = Outcome(next_observation, reward, bool(terminated), bool(truncated), next_action_mask)
        self.session.episodes.note(self.session.external_loop().observe(observation, action, outcome))

    def prefill(
        self,
        source: str | PathLike[str] | Agent | Logged | MinariDataset,
        *,
        columns: Mapping[str, object] | None = None,
        reward: Reward | str | None = None,
    ) -> int:
        """Adds logged transitions to the replay, and returns how many. They count towards the warm-up, not `steps`.

        Args:
            source: A CSV file, a Minari dataset or "minari:ID", a run's folder, a saved file, or another agent.
            columns: For a CSV file, our names for its columns: {"obs": ["TT-101", "PT-102"], "action": "FV-103"}.
            reward: For a log, `(observation, action, next_observation) -> reward`, in place of any that it has.
        """
        return prefill(self.session, source.session if isinstance(source, Agent) else source, columns, reward)

    def fit(self) -> Self:
        """Learns from the steps that are stored, such as a log's, and takes none. It prints what it found."""
        for line in fit(self.session):
            say(line)
        return self

    def player(self, name: str) -> Agent:
        """One player of a team as an agent of its own, without its replay: to predict, save or export."""
        return Agent(self.session.player(name))

    def export(self, path: str | PathLike[str], *, mask: bool = False) -> writing.Exported:
        """Writes the policy as `.onnx`, `.c` or `.fmu`, checked against `predict`. `mask` adds that input to ONNX."""
        return writing.export(self.session.predictor, path, self.session.environment.reference, mask=mask)

    def save(self, path: str | PathLike[str]) -> None:
        """Writes exactly `path`, atomically, with everything needed to go on."""
        self.session.save(Path(path).expanduser())

    def close(self) -> None:
        """Closes the simulators that the agent opened."""
        self.session.close()


def load(
    path: str | PathLike[str],
    env: EnvironmentLike | None = None,
    *,
    algorithm: Algorithm | type | str | None = None,
    replay: bool = True,
    controller: ControllerLike | None = None,
    device: str | None = None,
) -> Agent:
    """Opens a saved agent, or a run folder's checkpoint. It predicts as it is; with `env`, it goes on learning.

    `replay=False` drops the stored steps, for a plant that has changed too much for them to be true.
    Nothing that the file names is imported or run. If it was trained with code of yours, pass that as `algorithm`,
    and pass the `controller` again if the warm-up that it drives is not over.
    """
    env = completed(env) if isinstance(env, Environment) else env  # a bare one is completed by the saved agent
    session = restore(saved_file(Path(path)), env, algorithm, device, replay=replay, controller=controller)
    if (folder := Path(path).expanduser()).is_dir():
        session.episodes = EpisodeLog.of_run(folder, session.counters.steps, session.notes.get("seconds", 0.0))
    if algorithm is not None and (names := overruled(algorithm, session.algorithm, session.engine.spec)):
        how = f"agent.algorithm = dataclasses.replace(agent.algorithm, {names[0]}=...)"
        warnings.warn(f"The saved agent keeps its own {', '.join(names)}. To change that: {how}.", stacklevel=2)
    return Agent(session)
