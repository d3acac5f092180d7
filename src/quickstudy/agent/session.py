"""The machinery behind an `Agent`, for the rooms that drive one."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from quickstudy import algorithms, interrupts, terminal
from quickstudy.agent.batch_loop import BatchLoop
from quickstudy.agent.batching import driver_for, spare_of
from quickstudy.agent.controller import Controller, checked_controller
from quickstudy.agent.episodes import EpisodeLog
from quickstudy.agent.external import ExternalLoop
from quickstudy.agent.inputs import Control, ControllerLike, EnvironmentLike
from quickstudy.agent.loop import Loop, Progress
from quickstudy.agent.prediction import Predictor
from quickstudy.algorithms import choosing
from quickstudy.algorithms.team import Team
from quickstudy.core import Algorithm
from quickstudy.engine.schedule import Counters
from quickstudy.envs.codec import Codec
from quickstudy.envs.copies import Copy, add_copies, closing_on_failure, copies_in, open_first, reopen, vector_among
from quickstudy.envs.find import Environment, described
from quickstudy.envs.observations import ImageLayout
from quickstudy.envs.team_codec import TeamCodec
from quickstudy.errors import Error, Mismatch, suggest
from quickstudy.saved import archive
from quickstudy.saved.algorithm import describe, require_code
from quickstudy.saved.header import Header
from quickstudy.saved.journal import Journal
from quickstudy.settings import whole_number

if TYPE_CHECKING:
    from quickstudy.engine.engine import Engine

MOST_COPIES = 1_024
SHAPE_THE_REPLAY = ("replay_size", "train_every", "rollout", "reward_offset", "reward_scale", "clip_reward")
Callback = Callable[[Progress], bool | None]
Stride = Callable[[], int]  # how many steps may pass before the callback is next needed


class Session:
    """An engine, which holds the algorithm's state, joined by a loop to the simulators, if there are any."""

    def __init__(
        self,
        engine: Engine,
        codec: Codec,
        simulators: Sequence[Copy] = (),
        controller: Control | type[Control] | None = None,
        trained_on: Environment | None = None,
        opens_later: bool = False,
    ):
        self.engine, self.codec = engine, codec
        self.opened = list(simulators)  # `simulators` also opens those of a deep copy
        self.environment = simulators[0].description if simulators else trained_on or Environment(None)
        self.controller = None if controller is None else Controller(controller, codec.actions, engine.spec.copies)
        self.loop, self.predictor = Loop(engine, codec, self.controller), Predictor(engine, codec)
        self.driver = driver_for(self.loop, self.opened)
        self._spares: list[Copy | None] = []  # holds one, once it has been asked for
        self._opens_later = opens_later
        self.notes: Mapping[str, Any] = {}  # of the file that it was loaded from
        self.episodes = EpisodeLog()
        self._external = ExternalLoop(self.loop)
        self._journal: Journal | None = None

    def __deepcopy__(self, memo: dict[int, object]) -> Session:
        """As if it had been saved and loaded. Most copies only predict, so their simulators open on first use."""
        controller = deepcopy(self.controller.policy, memo) if self.controller else None
        opens_later = self._opens_later or bool(self.opened)
        twin = Session(self.engine.copy(), deepcopy(self.codec), (), controller, self.environment, opens_later)
        twin.episodes = deepcopy(self.episodes)
        return twin

    def __reduce__(self) -> NoReturn:
        raise TypeError("An agent cannot be pickled. Use agent.save(path) and qs.load(path), or copy.deepcopy(agent).")

    @property
    def simulators(self) -> list[Copy]:
        if self._opens_later:
            own = self.environment
            if own.is_instance:
                try:
                    own = replace(own, source=deepcopy(own.source))
                except Exception as fault:
                    remedy = "Make the agent from the environment's class, or save it and use qs.load(path, env)"
                    raise Error(f"A copied agent cannot copy its environment: {fault}. {remedy}.") from None
            self.opened, self._opens_later = reopen(own, self.codec, self.engine.spec.copies)[0], False
            self.environment, self.driver = own, driver_for(self.loop, self.opened)
        return self.opened

    @property
    def batches(self) -> BatchLoop | None:
        """The driver, if the simulator steps and resets its copies itself."""
        return self.driver if isinstance(self.driver, BatchLoop) else None

    @property
    def evaluation_simulator(self) -> Copy:
        """The first that it trains on, or one that stands in for a vector environment."""
        if vector_among(self.simulators) and not self._spares:
            self._spares.append(spare_of(self.opened[0]))
        return next(filter(None, self._spares), self.opened[0])

    @property
    def evaluation_must_wait(self) -> bool:
        """Whether it would cut an episode of training short."""
        return (not self.batches or self.lacks_spare) and self.driver.in_episode(0)

    @property
    def lacks_spare(self) -> bool:
        return bool(vector_among(self.opened)) and self.evaluation_simulator is self.opened[0]

    @property
    def algorithm(self) -> Algorithm:
        return self.engine.algorithm

    @property
    def counters(self) -> Counters:
        return self.engine.counters

    def change_algorithm(self, algorithm: choosing.AlgorithmLike) -> None:
        """Learning goes on from the same state with these settings. Any that could not take effect are refused."""
        if isinstance(algorithm, Team) and not any(algorithm.algorithm is own for own in algorithm.learners):
            algorithm = replace(algorithm, learners=())  # they were resolved from the one that has been replaced
        old, given, spec = self.algorithm, choosing.build(algorithm), self.engine.spec
        if (new := algorithms.resolved(given, spec)) == given:  # so it is a copy of the old one, not a fresh one
            new = algorithms.resolved(choosing.unbent(old, new), spec)
        try:
            if self.counters.rows and (differing := unsuited_to_replay(old, new)):
                raise Mismatch(f"the steps that are stored do not suit another {differing[0]}")
            if self.codec.precision.maps and any(getattr(new, name, None) for name in ("reward_fn", "termination_fn")):
                raise Mismatch("some features are stored on another scale than your function would expect")
            self.engine.change_algorithm(new)
        except Mismatch as fault:
            remedy = "Make a new qs.Agent with it. To keep this one's steps, call new.prefill(old)"
            raise Error(f"This agent cannot go on with that algorithm: {fault}. {remedy}.") from None
        self.loop.symptoms.algorithm = new

    def learn(
        self, steps: int, callback: Callback | None = None, *, progress: bool = False, stride: Stride | None = None
    ) -> None:
        """With a `stride`, the callback may be spared the steps in between, but for those that end an episode."""
        if not self.simulators:
            raise Error("This agent has no environment. Load it with one, qs.load(path, env), or use act and observe.")
        first = self.counters.steps
        shown = terminal.Display(first, first + steps) if progress and terminal.is_interactive() else nullcontext()
        self.episodes.start_clock()
        with shown as display, interrupts.postponed() as interrupted:
            while (left := first + steps - self.counters.steps) > 0:
                most = min(left, stride() if stride else 1 if callback else left)
                for report, sums in self.driver.take(most, left):
                    self.episodes.note(report, sums)
                    if display:
                        display.update(report)
                    verdict = callback(report) if callback else None
                if interrupted or (isinstance(verdict, bool | np.bool_) and not verdict):
                    break
            self.engine.wait()
        self.engine.require_finite()
        self.warn()

    def external_loop(self) -> ExternalLoop:
        if self.opened or self._opens_later or self.engine.spec.copies > 1:
            raise Error("act and observe are for an agent made from qs.Spaces(...) with one copy. Use learn.")
        require_code(self.algorithm)
        return self._external

    def abandon_episode(self, copy: int) -> None:
        """Frees this copy's simulator. Its next step begins a new episode."""
        self.loop.episodes[copy] = None
        if self.batches and vector_among(self.opened):
            self.batches.abandon()

    def warn(self) -> None:
        """Of whatever suggests that learning is going badly."""
        metrics = self.engine.metrics()
        self.loop.symptoms.warn(metrics)
        self.loop.symptoms.warn_of_outliers(self.engine.host_policy())
        inherited = not metrics and self.counters.inherited  # and not yet reported on
        if not inherited and (diagnose := getattr(self.algorithm, "diagnose", None)):
            for message in diagnose(metrics):
                warnings.warn(message, stacklevel=4)

    def snapshot(self) -> Session:
        """As it is now, without its memory or its simulators."""
        return Session(self.engine.without_memory(), self.codec, trained_on=self.environment)

    def player(self, name: str) -> Session:
        """One player of a team, without its memory."""
        codecs, team = self.codec.players if isinstance(self.codec, TeamCodec) else {}, self.algorithm
        if name not in codecs or not isinstance(team, Team):
            raise Error(f"This agent has no player {name!r}. {suggest(name, codecs) or 'It is not a team.'}")
        index = list(codecs).index(name)
        engine = new_engine(team.learners[index], codecs[name], self.engine.seed, 1, self.engine.device)
        paths = {tuple(path.split("/")): array for path, array in self.engine.networks().items()}
        own = {"/".join([part, *rest]): array for (part, who, *rest), array in paths.items() if who == str(index)}
        masked = self.counters.masked and bool(engine.spec.choices)
        engine.restore(own, Counters(steps=self.counters.steps, masked=masked))
        return Session(engine, codecs[name])

    def save(self, path: Path, notes: Mapping[str, object] | None = None) -> None:
        """Writes one file with everything needed to go on."""
        archive.write(path, self._header(notes or {}), self.engine.arrays())

    def checkpoint(self, path: Path, notes: Mapping[str, object] | None = None) -> None:
        """`save`, for a file that is written again and again. A large replay goes into a journal beside it."""
        if self._journal is None or self._journal.checkpoint != path:
            self._journal = Journal(path)
        archive.write(path, self._header(notes or {}), self.engine.arrays(), self._journal)

    def _header(self, notes: Mapping[str, object]) -> Header:
        engine = self.engine
        engine.require_finite()
        return Header(
            algorithm=describe(self.algorithm),
            spaces=self.codec.to_json(),
            environment=self.environment.to_json(),
            seed=engine.seed,
            copies=engine.spec.copies,
            counters=replace(engine.counters),
            overlap=engine.overlap,
            controlled=bool(self.controller and (self.loop.warmup_left or self.loop.supervised)),
            metrics=(engine.metrics(), engine.metrics(lagging=True)),
            notes=dict(notes),
        )

    def close(self) -> None:
        for simulator in filter(None, [*self.opened, *self._spares]):
            simulator.close()
        self.opened, self._spares, self.driver, self._opens_later = [], [], driver_for(self.loop, []), False


def start(
    env: EnvironmentLike,
    choice: choosing.Choice,
    *,
    seed: int,
    copies: int,
    history: int,
    overlap: bool | None,
    controller: ControllerLike | None,
    images: ImageLayout,
    device: str | None,
) -> Session:
    """A session that has learned nothing yet. `Agent` describes the arguments."""
    seed, copies = whole_number("seed", seed, 0, 2**63), whole_number("copies", copies, 1, MOST_COPIES)
    chosen = None if choice.algorithm is None else choosing.build(*choice)  # before a slow simulator opens
    controller = None if controller is None else checked_controller(controller)
    simulators, codec = open_first(env, images, history, copies)
    with closing_on_failure(simulators):
        copies, description = copies_in(simulators, copies), simulators[0].description if simulators else described(env)
        overlap = description.wants_workers(copies) if overlap is None else bool(overlap)
        chosen = chosen or choosing.build(_default_algorithm(codec), choice.settings, choice.recipe)
        chosen = algorithms.resolved(chosen, codec.spec(copies))
        for reading in [*codec.readings(), *algorithms.readings(chosen, codec.spec(copies))]:
            terminal.say(reading)
        codec.suit(chosen)
        add_copies(simulators, copies)
        engine = new_engine(chosen, codec, seed, copies, device, overlap)
        engine.allocate()
        return Session(engine, codec, simulators, controller)


def new_engine(
    algorithm: Algorithm, codec: Codec, seed: int, copies: int, device: str | None, overlap: bool = False
) -> Engine:
    from quickstudy.engine.engine import Engine  # JAX loads only now, after every refusal

    return Engine(algorithm, codec.spec(copies), seed, device, overlap)


def unsuited_to_replay(old: Algorithm, new: Algorithm) -> list[str]:
    """The settings that differ, among those that decide how steps are stored."""
    return [name for name in SHAPE_THE_REPLAY if getattr(old, name, None) != getattr(new, name, None)]


def _default_algorithm(codec: Codec) -> str:
    name, reason = algorithms.default_for(codec.spec(1))
    terminal.say(f"Using {name}, the default for {reason}.")
    return name
