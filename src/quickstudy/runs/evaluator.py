"""Evaluation during a run: on a grid of steps, on the training simulator, between its episodes."""

import statistics
import time
import warnings
from pathlib import Path
from typing import Any, NamedTuple

from quickstudy.agent import archive
from quickstudy.agent.agent import Agent
from quickstudy.agent.evaluation import DEFAULT_CAP, Evaluation, play
from quickstudy.agent.loading import load_with_notes
from quickstudy.runs.baseline import Baseline
from quickstudy.runs.config import Run
from quickstudy.runs.folder import Folder

FIRST_SEED = 10_000
LEAST_CAP = 1_000  # where no episode has ever ended, one is played for as long as training has gone on, or this
GRACE_SECONDS = 1.5  # on top of evaluation's share, so that a run of seconds still gets a curve
BRIEF_SECONDS = 5.0  # an evaluation this short is never cut


def on_default_grid(step: int) -> bool:
    """200, 400, ..., 1,000, 1,500, ..., 10,000, 15,000, ... It does not depend on the budget, which may be raised."""
    return step % max(200, 10 ** (len(str(step)) - 1) // 2) == 0


class Waiting(NamedTuple):
    agent: Agent
    seconds: float


class _Stopped(Exception):
    """A signal came during an evaluation, which can wait where saving cannot."""


class Evaluator:
    def __init__(self, agent: Agent, folder: Folder, run: Run, seconds_spent: float):
        self.agent, self.folder, self.run = agent, folder, run
        self.seconds_spent = seconds_spent
        self.signals: list[int] = []
        self._seconds_per_episode = 0.0
        self._baseline = Baseline(agent, folder)
        self._episodes = run.eval_episodes or (10 if run.until is None else 20)
        self._best = archive.read(folder.best)[0]["notes"]["returns"] if folder.best.exists() else None
        rows = folder.evaluations.rewind(agent.steps)
        self.latest = rows[-1] if rows else None
        self.reached = run.until is not None and any(row["mean"] >= run.until for row in rows)
        self._waiting = self._reload_waiting()

    def _credit(self, training_seconds: float) -> float:
        """Seconds that evaluation may still take. A run that stops on a score needs scores more than others do."""
        share = 0.1 if self.run.until is None else 0.5
        return share * training_seconds + GRACE_SECONDS - self.seconds_spent

    def after_step(self, training_seconds: float) -> None:
        step, every = self.agent.steps, self.run.eval_every
        if every is None and on_default_grid(step) and not self._waiting:
            cost = self._seconds_per_episode
            wanted = self._credit(training_seconds) >= min(self._episodes * cost, max(3 * cost, BRIEF_SECONDS))
        else:
            wanted = bool(every and step % every == 0)
        if step == 5 * LEAST_CAP and self._waiting and not self.agent._engine.counters.endings:
            warnings.warn("No episode has ended yet, and evaluation waits for one. Set a time limit.", stacklevel=1)
        if wanted:
            self._waiting.append(Waiting(self.agent._snapshot(), training_seconds))
        if self._waiting and self.agent._loop.episodes[0] is None:
            self._score_waiting(training_seconds)

    def finish(self, training_seconds: float) -> None:
        """Scores the final policy, even if that abandons an episode."""
        newest = self._waiting[-1].agent.steps if self._waiting else self.latest and self.latest["step"]
        if self.run.eval_every != 0 and newest != self.agent.steps:
            self._waiting.append(Waiting(self.agent._snapshot(), training_seconds))
        if self._waiting:
            self.agent._loop.episodes[0] = None
            self._score_waiting(training_seconds)

    def _score_waiting(self, training_seconds: float) -> None:
        while self._waiting:
            agent, seconds = self._waiting[0]
            started = time.monotonic()
            try:
                result, steps_spent = self._play(agent, max(self._credit(training_seconds), BRIEF_SECONDS))
            except _Stopped:
                return
            finally:
                self.seconds_spent += time.monotonic() - started
            if self._beats_best(result.returns) or self._reaches_goal(result):
                agent._save(self.folder.best, {"returns": result.returns})
                self._best = result.returns
            self.latest = {"step": agent.steps, "mean": result.mean, "seconds": round(seconds, 3), "std": result.std}
            self.latest |= {"episodes": len(result.returns), "steps_spent": steps_spent}
            self.latest |= {} if result.success_rate is None else {"success_rate": result.success_rate}
            self.latest |= self._baseline.columns(len(result.returns))
            self.folder.evaluations.append(self.latest)
            self.reached |= self._reaches_goal(result)
            self._waiting.pop(0)
            self._file(agent.steps).unlink(missing_ok=True)

    def _stop_if_signalled(self, _: Any) -> None:
        if self.signals:
            raise _Stopped

    def _play(self, agent: Agent, seconds: float) -> tuple[Evaluation, int]:
        """Fewer episodes where time is short, unless the user set their number, or they may end the run or the best."""
        started, result, controller_steps = time.monotonic(), Evaluation([], []), 0
        simulator = self.agent._simulators[0]
        endless = not simulator.time_limit and not self.agent._engine.counters.endings
        cap = min(DEFAULT_CAP, max(LEAST_CAP, self.agent.steps)) if endless else None
        for episode in range(self._episodes):
            result += play(agent, simulator, 1, FIRST_SEED + episode, cap, self._stop_if_signalled)
            controller_steps += self._baseline.score(episode, FIRST_SEED + episode, cap, self._stop_if_signalled)
            self._seconds_per_episode = (time.monotonic() - started) / (episode + 1)
            challenging = len(result.returns) < len(self._best or ()) and self._beats_best(result.returns)
            decisive = challenging or self._reaches_goal(result)
            thinned = self.run.eval_episodes is None and self.run.eval_every is None and not decisive
            if thinned and (episode + 2) * self._seconds_per_episode > seconds:
                break
        return result, sum(result.lengths) + controller_steps

    def _reaches_goal(self, result: Evaluation) -> bool:
        return self.run.until is not None and result.mean >= self.run.until

    def _beats_best(self, returns: list[float]) -> bool:
        """On the starts that both played. A tie goes to the policy with more training."""
        if self._best is None:
            return True
        shared = min(len(returns), len(self._best))
        return statistics.fmean(returns[:shared]) >= statistics.fmean(self._best[:shared])

    def _file(self, step: int) -> Path:
        return self.folder.path / f"unscored-{step}.safetensors"

    def save_waiting(self) -> None:
        for agent, seconds in self._waiting:
            if not self._file(agent.steps).exists():
                agent._save(self._file(agent.steps), {"seconds": seconds})

    def _reload_waiting(self) -> list[Waiting]:
        waiting, scored = [], self.latest["step"] if self.latest else 0
        for path in self.folder.path.glob("unscored-*.safetensors"):
            agent, notes = load_with_notes(path, None, self.agent.algorithm, self.run.device)
            if scored < agent.steps <= self.agent.steps:
                waiting.append(Waiting(agent, notes["seconds"]))
            else:
                path.unlink()
        return sorted(waiting, key=lambda entry: entry.agent.steps)
