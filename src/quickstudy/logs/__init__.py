"""Logged transitions, from a CSV file or a Minari dataset."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from gymnasium import spaces

from quickstudy import references
from quickstudy.errors import Error
from quickstudy.logs.from_csv import read_csv
from quickstudy.logs.from_minari import read_minari
from quickstudy.logs.layout import Layout
from quickstudy.logs.logged import Logged

__all__ = ["Logged", "read"]


def read(
    source: Any,
    observation_space: spaces.Space,
    action_space: spaces.Space,
    *,
    columns: Mapping[str, Any] | None = None,
    reward: Callable | str | None = None,
) -> Logged:
    """Every transition in `source`, or an `Error` that names the first fault.

    `source` is the path of a CSV file, a Minari dataset, or "minari:ID" for one that is on this machine.
    `columns` maps our names to the file's: {"obs_0": "TT-101"}, or {"obs": ["TT-101", "PT-102"], "action": "FV-103"}.
    `reward(observation, action, next_observation)` sees one step, as flat arrays in the simulator's units, and takes
    the place of any logged reward. It may be given as "path/to/file.py:name".
    """
    function = references.fetch(reward) if isinstance(reward, str) else reward
    if function is not None and not callable(function):
        raise Error(f"reward must be a function of (observation, action, next_observation), not {function!r:.80}.")
    layout = Layout(observation_space, action_space)
    if hasattr(source, "iterate_episodes") or (isinstance(source, str) and source.startswith("minari:")):
        if columns:
            raise Error("A Minari dataset has no columns to map. Leave the column mapping out.")
        return read_minari(source, layout, function)
    if not isinstance(source, str | os.PathLike):
        raise Error(f'{source!r:.80} is not a log. Give the path of a CSV file, a Minari dataset or "minari:ID".')
    return read_csv(Path(source).expanduser(), layout, {} if columns is None else columns, function)
