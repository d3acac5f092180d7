"""Which simulators are stepped in batches, and where an agent that trains on one is evaluated."""

from collections.abc import Sequence
from dataclasses import replace

from quickstudy import terminal
from quickstudy.agent.batch_loop import BatchLoop, Source
from quickstudy.agent.loop import Loop
from quickstudy.agent.own_copies import OwnCopies
from quickstudy.agent.vector_source import VectorSource
from quickstudy.envs.actions import FlatActions
from quickstudy.envs.copies import Copy
from quickstudy.envs.gymnax_env import Gymnax
from quickstudy.envs.simulator import Simulator
from quickstudy.envs.vector import Vector
from quickstudy.errors import Error


def driver_for(loop: Loop, simulators: Sequence[Copy]) -> BatchLoop | OwnCopies:
    """Either takes the steps, and says whether an episode is under way."""
    source = _source(loop, simulators[0]) if simulators and isinstance(simulators[0], Simulator) else None
    return BatchLoop(loop, source) if source else OwnCopies(loop, simulators)


def _source(loop: Loop, first: Simulator) -> Source | None:
    """None if each copy needs a call of its own."""
    engine, codec = loop.engine, loop.codec
    if isinstance(first.env, Vector):
        if loop.controller:
            raise Error("A controller cannot drive a vector environment. Give a single one, and set copies.")
        return VectorSource(engine, codec, first.env)
    if not isinstance(first.env, Gymnax):
        return None
    hindrances = {
        "a controller": loop.controller,
        "history": codec.history.length,
        "vary": first.description.vary,
        "an action mask": codec.observed_mask,
        "nested actions": not isinstance(codec.actions, FlatActions),
        "features that are rescaled for their precision": codec.precision.maps,
    }
    if reason := next((name for name, present in hindrances.items() if present), None):
        terminal.say(f"With {reason}, the gymnax environment is stepped from Python, which is slower.")
        return None
    from quickstudy.agent.compiled_source import CompiledSource

    return CompiledSource(engine, codec, first.env)


def spare_of(simulator: Copy) -> Simulator | None:
    """For a vector environment, whose copies are never all between episodes: another one, if it can be had."""
    assert isinstance(simulator, Simulator) and isinstance(simulator.env, Vector)
    description = simulator.description
    if not description.is_instance:
        spare = Simulator(description)
        if spare.core is not simulator.core:
            return spare
    duplicate = simulator.env.duplicate()
    return None if duplicate is None else Simulator(replace(description, source=lambda: duplicate, args={}))
