"""Driving an agent to its budget, with logs, evaluations and checkpoints."""

import math
import signal
import time
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from typing import Any

from quickstudy.agent import interrupts
from quickstudy.agent.agent import Agent
from quickstudy.agent.loop import Progress
from quickstudy.agent.progress import Display
from quickstudy.errors import Diverged, RunError
from quickstudy.runs.board import mirrored
from quickstudy.runs.config import Run
from quickstudy.runs.curve import draw_curve
from quickstudy.runs.evaluator import Evaluator
from quickstudy.runs.folder import Folder, Unwritable
from quickstudy.runs.tally import Tally

EXACT_PATIENCE = 10.0  # seconds for which a signal waits for an episode's end, under exact_checkpoints


class Interrupted(KeyboardInterrupt):
    """A signal stopped the run, after it was saved."""

    def __init__(self, number: int, folder: Folder, saved: bool = True):
        left = f"Stopped within an episode, so {folder.path} keeps its last exact checkpoint."
        super().__init__(f"Stopped and saved in {folder.path}." if saved else left)
        self.number, self.path = number, folder.path


class Training:
    def __init__(self, agent: Agent, folder: Folder, run: Run, title: str, notes: Mapping[str, Any]):
        self.agent, self.folder, self.run, self.title = agent, folder, run, title
        self._episodes = len(folder.episodes.rewind(agent.steps))
        last = (folder.metrics.rewind(agent.steps) or [{}])[-1]
        self._logged = {name: value for name, value in last.items() if name != "step" and not math.isnan(value)}
        self._tally = Tally(folder.episodes.columns)
        self.evaluator = Evaluator(agent, folder, run, notes.get("evaluation_seconds", 0.0))
        self._saved_at = time.monotonic()
        self._began = self._saved_at - notes.get("seconds", 0.0) - self.evaluator.seconds_spent
        self._signals: list[int] = []
        self._signalled_at = math.inf

    @property
    def seconds(self) -> float:
        """Spent on training, evaluation apart."""
        return time.monotonic() - self._began - self.evaluator.seconds_spent

    def complete(self) -> None:
        with (
            mirrored(self.folder) if self.run.tensorboard else nullcontext(),
            interrupts.deferred(signal.SIGINT, signal.SIGTERM) as self._signals,
        ):
            self.evaluator.signals = self._signals
            try:
                self._learn()
            except (Diverged, Unwritable):
                raise  # the last checkpoint is worth more than this state
            except BaseException:
                if self.agent.steps and not self.run.exact_checkpoints:
                    with suppress(RunError):  # the first failure is the one to see
                        self._checkpoint()
                raise
            if saved := self._may_save() or self._finished():
                self._checkpoint(draw=False)
            if not self._signals:
                self.evaluator.finish(self.seconds)
            draw_curve(self.folder, self.title)
            if self._signals:
                raise Interrupted(self._signals[0], self.folder, saved)

    def _learn(self) -> None:
        if self.agent._engine.counters.head_start and not self.folder.checkpoint.exists():
            self._checkpoint(draw=False)  # from here on, the run does not need what it started from
        with Display(self.agent.steps, self.run.steps) as display:

            def after_step(progress: Progress) -> bool:
                display.update(progress)
                self._log(progress)
                self.evaluator.after_step(self.seconds)
                # Only a checkpoint at an episode's end resumes exactly, so one is taken early if it comes.
                between = progress.episode_ended and not any(self.agent._loop.episodes)
                patience = self.run.checkpoint_seconds * (2 / 3 if between else 1)
                if time.monotonic() - self._saved_at >= patience and self._may_save():
                    self._checkpoint(draw=patience > 10)
                    self.agent._warn()
                return not self._over()

            if not self._over():
                self.agent.learn((self.run.steps or 2**62) - self.agent.steps, after_step, progress=False)

    def _may_save(self) -> bool:
        return not (self.run.exact_checkpoints and any(self.agent._loop.episodes))

    def _over(self) -> bool:
        if self._signals:
            self._signalled_at = min(self._signalled_at, time.monotonic())
            if self._may_save() or time.monotonic() - self._signalled_at > EXACT_PATIENCE:
                return True
        return self._finished()

    def _finished(self) -> bool:
        run = self.run
        return bool(
            self.evaluator.reached
            or self.agent.steps >= (run.steps or math.inf)
            or self._episodes >= (run.episodes or math.inf)
            or time.monotonic() - self._began >= 3600 * (run.hours or math.inf)
        )

    def _log(self, progress: Progress) -> None:
        step = progress.step
        self._tally.add(progress)
        if progress.episode_ended:
            self._episodes += 1
            row = {"step": step, "return": progress.episode_return, "length": progress.episode_length}
            self.folder.episodes.append(row | {"seconds": round(self.seconds, 3)} | self._tally.columns(progress))
        if step % max(50, 10 ** (len(str(step)) - 2) // 2) == 0 or step == self.run.steps:
            latest = self.agent._engine.metrics(lagging=True)
            metrics = {name: float(f"{value:.6g}") for name, value in latest.items() if not math.isnan(value)}
            if metrics != self._logged:
                self.folder.metrics.append({"step": step} | metrics)
                self._logged = metrics

    def _checkpoint(self, draw: bool = True) -> None:
        for log in (self.folder.episodes, self.folder.evaluations, self.folder.metrics):
            log.sync()
        self.evaluator.save_waiting()
        notes = {"seconds": self.seconds, "evaluation_seconds": self.evaluator.seconds_spent}
        self.agent._save(self.folder.checkpoint, notes)
        if draw:
            draw_curve(self.folder, self.title)
        self._saved_at = time.monotonic()
