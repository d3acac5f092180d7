"""Many seeds in one compiled program, on a simulator that is written in JAX."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

from quickstudy import interrupts
from quickstudy.agent.agent import Agent
from quickstudy.agent.inputs import EnvironmentLike
from quickstudy.core import Algorithm
from quickstudy.errors import Error
from quickstudy.settings import whole_number

if TYPE_CHECKING:
    from quickstudy.engine.stack import Stack


class Cohort:
    """An agent for each seed, all learning a gymnax task in step. Each of `agents` is an ordinary one.

    Args:
        env: A gymnax environment, as `Agent` takes it.
        algorithm: An algorithm or its name. None picks one for the action space.
        seeds: One for each agent.
        copies: How many copies of the environment each agent has.
        device: "cpu" or "gpu". None takes a GPU if JAX has one.
    """

    def __init__(
        self,
        env: EnvironmentLike,
        algorithm: Algorithm | str | None = None,
        *,
        seeds: Iterable[int],
        copies: int = 1,
        device: str | None = None,
    ):
        from quickstudy.agent.compiled_source import CompiledSource

        seeds = list(seeds) if isinstance(seeds, Iterable) else []
        if not seeds or len(set(seeds)) < len(seeds):
            raise Error("seeds must be one or more different numbers, such as range(10).")
        agents: list[Agent] = []
        for seed in seeds:
            agents.append(agent := Agent(env, algorithm, seed=seed, copies=copies, overlap=False, device=device))
            if not (agent.session.batches and isinstance(agent.session.batches.source, CompiledSource)):
                agent.close()
                raise Error("A cohort needs a gymnax environment that runs in the compiled loop. Use qs.study.")
            algorithm = agent.algorithm
        self.agents = tuple(agents)
        self._loops: list[Any] = [agent.session.batches for agent in agents]
        self._stack: Stack | None = None

    def learn(self, steps: int) -> Self:
        """Each agent takes exactly this many more steps."""
        stack, first = self._stacked(), self.agents[0]
        end = first.steps + whole_number("steps", steps, 0, 2**63)
        for agent in self.agents:
            agent.session.episodes.start_clock()
        with interrupts.postponed() as interrupted, stack.borrowing():
            while (left := end - first.steps) > 0 and not interrupted:
                if not self._loops[0].waiting:
                    self._gather(stack)
                for agent, loop in zip(self.agents, self._loops, strict=True):
                    for report, sums in loop.take(left):
                        agent.session.episodes.note(report, sums)
                stack.learn()
        for agent in self.agents:
            agent.session.engine.require_finite()
            agent.session.warn()
        return self

    def _gather(self, stack: Stack) -> None:
        requests = [loop.source.request() for loop in self._loops]
        for loop, request, rollout in zip(self._loops, requests, stack.roll_out(requests), strict=True):
            try:
                loop.give(loop.source.block(request, *rollout))
            except Error as fault:
                for each in self._loops:
                    each.abandon()
                fault.add_note(f"That was with seed {loop.engine.seed}.")
                raise

    def _stacked(self) -> Stack:
        from quickstudy.engine.stack import Stack

        places = [
            (agent.algorithm, agent.steps, loop.engine.counters.rows, loop.waiting)
            for agent, loop in zip(self.agents, self._loops, strict=True)
        ]
        if any(place != places[0] for place in places):
            raise Error("These agents no longer have the same settings and steps. Go on with each one's own learn.")
        if self._stack is None or self._stack.programs.algorithm != self.agents[0].algorithm:
            self._stack = Stack([loop.engine for loop in self._loops], self._loops[0].source.dynamics)
        return self._stack
