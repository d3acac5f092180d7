"""The user's controller, scored once on each start that the agent is evaluated on."""

import statistics
from collections.abc import Callable
from typing import Any

from quickstudy.agent.agent import Agent
from quickstudy.agent.evaluation import play
from quickstudy.runs.folder import Folder


class _Following:
    """The controller as it drives the warm-up, within the same bounds."""

    def __init__(self, agent: Agent):
        self._controller, self._decode = agent._loop.controller, agent._codec.actions.decode

    def reset(self) -> None:
        assert self._controller
        self._act = self._controller.begin()

    def __call__(self, observation: Any) -> Any:
        return self._decode(self._act(observation))


class Baseline:
    def __init__(self, agent: Agent, folder: Folder):
        self.agent, self.log = agent, folder.controller
        self._returns = [row["return"] for row in self.log.rewind(2**63)] if self.log.path.exists() else []

    def score(self, episode: int, seed: int, cap: int | None, watch: Callable) -> int:
        """Plays this start unless it has been played before, and returns the steps spent."""
        if self.agent._loop.controller is None or episode != len(self._returns):
            return 0
        result = play(_Following(self.agent), self.agent._simulators[0], 1, seed, cap, watch)
        self.log.append({"step": self.agent.steps, "seed": seed, "return": result.mean, "length": result.lengths[0]})
        self._returns.append(result.mean)
        return result.lengths[0]

    def columns(self, episodes: int) -> dict[str, float]:
        return {"controller": statistics.fmean(self._returns[:episodes])} if len(self._returns) >= episodes else {}
