"""Driving an agent to its budget, with logs, evaluations and checkpoints."""

import math
import signal
import statistics
import time
import warnings
from contextlib import nullcontext, suppress

import numpy as np

from quickstudy import interrupts
from quickstudy.agent.episodes import EpisodeLog
from quickstudy.agent.loop import Progress
from quickstudy.agent.session import Callback, Session
from quickstudy.errors import Diverged, RunError
from quickstudy.files import atomically
from quickstudy.plots.curve import LearningCurve, Series
from quickstudy.runs import conditions
from quickstudy.runs.evaluator import Evaluator
from quickstudy.runs.folder import Folder
from quickstudy.runs.log import Log, Row, on_tensorboard
from quickstudy.runs.options import RunOptions
from quickstudy.runs.record import fixed_part
from quickstudy.terminal import Display

EXACT_PATIENCE = 10.0  # seconds for which a signal waits for an episode's end, under exact_checkpoints


class Interrupted(KeyboardInterrupt):
    """A signal stopped the run, after it was saved."""

    def __init__(self, number: int, folder: Folder, saved: bool = True):
        left = f"Stopped within an episode, so {folder.path} keeps its last exact checkpoint."
        super().__init__(f"Stopped and saved in {folder.path}." if saved else left)
        self.number, self.path = number, folder.path


class Training:
    def __init__(
        self, session: Session, folder: Folder, options: RunOptions, title: str, callback: Callback | None = None
    ):
        self.session, self.folder, self.options, self.title = session, folder, options, title
        self._callback, self._called_off = callback, False
        episodes = folder.episodes.rewind(self.steps)
        self._episodes = len(episodes)
        last = (folder.metrics.rewind(self.steps) or [{}])[-1]
        self._logged = {name: value for name, value in last.items() if name != "step" and not math.isnan(value)}
        session.episodes = EpisodeLog(episodes)
        self.evaluator = Evaluator(session, folder, options)
        self._curve = LearningCurve()
        _follow(self._curve.episodes, folder.episodes, episodes, "return")
        _follow(self._curve.evaluations, folder.evaluations, folder.evaluations.rows(), "mean")
        self._notes = {
            "start": fixed_part(options),
            "simulator": self.evaluator.best.digests,
            "controller": self.evaluator.baseline.digests,
        }
        self._saved_at = time.monotonic()
        self._began = self._saved_at - session.notes.get("seconds", 0.0) - self.evaluator.seconds_spent
        self._compiling = conditions.CompileClock(session.notes.get("compile_seconds", 0.0))
        self._exact = options.exact_checkpoints and not session.batches
        if options.exact_checkpoints and not self._exact:
            why = "Copies that are stepped in batches begin new episodes when the run resumes"
            warnings.warn(f"{why}, so its checkpoints are not exact.", stacklevel=1)
        self._signals: list[int] = []
        self._signalled_at = math.inf

    @property
    def steps(self) -> int:
        return self.session.counters.steps

    @property
    def seconds(self) -> float:
        """Spent on training, evaluation apart."""
        return time.monotonic() - self._began - self.evaluator.seconds_spent

    def complete(self) -> None:
        with (
            on_tensorboard(self.folder.logs, self.folder.path / "tensorboard")
            if self.options.tensorboard
            else nullcontext(),
            interrupts.deferred(signal.SIGINT, signal.SIGTERM) as self._signals,
            self._compiling.running(),
        ):
            self.evaluator.signals = self._signals
            try:
                self.evaluator.confirm_scores()
                self._learn()
            except Diverged:
                raise  # the last checkpoint is worth more than this state
            except BaseException:
                if self.steps and not self._exact:
                    with suppress(RunError):  # the first failure is the one to see
                        self.checkpoint()
                raise
            if saved := self._may_save() or self._finished():
                self.checkpoint(draw=False)
            if not self._signals:
                self.evaluator.finish(self.seconds)
                self._sync()
            self.draw()
            if self._signals:
                raise Interrupted(self._signals[0], self.folder, saved)

    def _learn(self) -> None:
        if self.session.counters.head_start and not self.folder.checkpoint.exists():
            self.checkpoint(draw=False)  # from here on, the run does not need what it started from
        with Display(self.steps, self.options.steps) as display:

            def after_step(progress: Progress) -> bool:
                display.update(progress)
                self._log(progress)
                if progress.step < self.steps:  # an episode's end, within a batch
                    return True
                self.evaluator.after_step(self.seconds)
                self.session.episodes.start_clock(self.seconds)  # evaluation is not training
                verdict = self._callback(progress) if self._callback else None
                self._called_off = isinstance(verdict, bool | np.bool_) and not verdict
                # Only a checkpoint at an episode's end resumes exactly, so one is taken early if it comes.
                between = progress.episode_ended and not self.session.driver.in_episode()
                patience = self.options.checkpoint_seconds * (2 / 3 if between else 1)
                if time.monotonic() - self._saved_at >= patience and self._may_save():
                    self.checkpoint(draw=patience > 10, last=False)
                    if not self.session.loop.supervised:  # its verdict is on where it ends
                        self.session.warn()
                return not self._over()

            if not self._over():
                self.session.episodes.start_clock(self.seconds)
                self.session.learn((self.options.steps or 2**62) - self.steps, after_step, stride=self._stride)

    def _stride(self) -> int:
        """To the next step at which something may be due. The default grid of evaluations lies within that of logs."""
        grids = filter(None, [_logging_interval(self.steps), self.options.eval_every, self._callback and 1])
        episodes_left = (self.options.episodes or 2**62) - self._episodes
        return min(max(episodes_left, 1), *(grid - self.steps % grid for grid in grids))

    def _may_save(self) -> bool:
        return not (self._exact and self.session.driver.in_episode())

    def _over(self) -> bool:
        if self._signals:
            self._signalled_at = min(self._signalled_at, time.monotonic())
            if self._may_save() or time.monotonic() - self._signalled_at > EXACT_PATIENCE:
                return True
        return self._finished()

    def _finished(self) -> bool:
        options = self.options
        return bool(
            self.evaluator.reached
            or self._called_off
            or self.steps >= (options.steps or math.inf)
            or self._episodes >= (options.episodes or math.inf)
            or time.monotonic() - self._began >= 3600 * (options.hours or math.inf)
        )

    def _log(self, progress: Progress) -> None:
        step = progress.step
        if progress.episode_ended:
            self._episodes += 1
            self.folder.episodes.append(self.session.episodes.latest)
        if step % _logging_interval(step) == 0 or step == self.options.steps:
            latest = self.session.engine.metrics(lagging=True)
            metrics = {name: float(f"{value:.6g}") for name, value in latest.items() if not math.isnan(value)}
            if metrics != self._logged:
                self.folder.metrics.append({"step": step} | metrics)
                self._logged = metrics

    def checkpoint(self, draw: bool = True, last: bool = True) -> None:
        self._sync()
        notes = {"seconds": self.seconds, "evaluation_seconds": self.evaluator.seconds_spent}
        notes |= {"compile_seconds": self._compiling.seconds, "cores": conditions.cores()}
        try:
            self.evaluator.save_waiting()
            (self.session.save if last else self.session.checkpoint)(self.folder.checkpoint, notes | self._notes)
        except Diverged:
            raise
        except RunError as fault:
            if self.folder.checkpoint.is_file():
                raise RunError(f"{fault} The last checkpoint is whole: make room, then resume.") from None
            raise RunError(f"{fault} There is no checkpoint yet: make room, and the run starts over.") from None
        if draw:
            self.draw()
        self._saved_at = time.monotonic()

    def _sync(self) -> None:
        for log in (*self.folder.logs, self.folder.controller):
            log.sync()

    def draw(self) -> None:
        baseline = self.evaluator.baseline.returns
        figure = self._curve.figure(self.title, statistics.fmean(baseline) if baseline else None)
        try:
            with atomically(self.folder.curve) as scratch:
                figure.savefig(scratch, format="png")
        except OSError as fault:
            later = "Training goes on, and it is drawn at a later checkpoint or by resume."
            warnings.warn(f"{self.folder.curve} cannot be written: {fault.strerror}. {later}", stacklevel=1)


def _logging_interval(step: int) -> int:
    return max(50, 10 ** (len(str(step)) - 2) // 2)


def _follow(series: Series, log: Log, earlier: list[Row], column: str) -> None:
    for row in earlier:
        series.add(row["step"], row[column])
    log.listeners.append(lambda row: series.add(row["step"], row[column]))
