"""Transitions from a CSV file that has a row for each step."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from quickstudy.errors import Error
from quickstudy.logs.layout import Layout, Place, require, require_finite
from quickstudy.logs.logged import Logged, in_episodes, rewards_by
from quickstudy.logs.names import Names
from quickstudy.logs.sheet import Sheet
from quickstudy.logs.table import Table, read_table

FLAGS = ("terminated", "truncated")


def read_csv(path: Path, layout: Layout, columns: Mapping[str, Any], reward: Callable | None) -> Logged:
    names = Names(columns)
    sheet = Sheet(path, names.recognised)
    found = names.positions(sheet.header, f"{path}, row {sheet.header_row}: the header")
    log = _Columns(sheet, _groups(found, sheet, layout, reward is None), found.get("episode"), layout)
    layout.require_room(len(log.table.rows), str(path))

    # An episode's last row may hold its last observation and nothing else.
    linked = "next_obs" not in log.groups
    new = np.append(True, (np.diff(log.table.episode) != 0) | (np.diff(log.table.part) != 0))
    acted = ~(linked & np.append(new[1:], True) & np.isnan(log.table.values[:, log.spans["action"]]).all(axis=1))
    terminated, truncated = (log.flag(name, acted) for name in FLAGS)
    first = new | np.append(True, (terminated | truncated)[:-1])
    last = np.append(first[1:], True)

    observation = layout.observations(*log.take("obs"))
    action = layout.actions(*log.take("action", acted))
    if linked:
        _refuse_interleaving(log.table, first, last, terminated | truncated | ~acted, path)
        kept = ~last | terminated
        # What follows a termination is not in the log, and is worth nothing: the last observation stands in for it.
        next_observation = observation[np.flatnonzero(kept) + ~last[kept]]
    else:
        kept, next_observation = acted, layout.observations(*log.take("next_obs"))
    if not kept.any():
        raise Error(f"{path} holds no transition. Each episode needs two rows or more, or the columns next_obs_0...")
    observation = observation[kept]

    if reward is None:
        rewards, place = log.take("reward", acted)
        require_finite(rewards, place)
        rewards = rewards[kept[acted], 0].astype("float32")
    else:
        rows, raw = log.table.rows[kept], log.take("action", kept)[0]
        rewards = rewards_by(reward, observation, raw, next_observation, lambda row: f"{path}, row {rows[row]}")
    layout.warn_of_units(observation, str(path))
    flags = terminated[kept], truncated[kept], first[kept]
    return in_episodes(Logged(observation, action[kept[acted]], rewards, next_observation, *flags))


class _Columns:
    """The file's numbers, by what they mean."""

    def __init__(self, sheet: Sheet, groups: dict[str, list[int]], episode: int | None, layout: Layout):
        self.sheet, self.groups, self.spans = sheet, groups, {}
        positions: list[int] = []
        for name, group in groups.items():
            self.spans[name] = slice(len(positions), len(positions) + len(group))
            positions += group
        on_off = {*FLAGS}
        if any(_may_be_on_off(leaf.space) for leaf in layout.leaves):
            on_off |= {"obs", "next_obs"}
        if _may_be_on_off(layout.action_space):
            on_off.add("action")
        self.table = read_table(sheet, positions, {at for name in on_off for at in groups.get(name, [])}, episode)

    def take(self, name: str, wanted: np.ndarray | slice = slice(None)) -> tuple[np.ndarray, Place]:
        """The wanted rows of a group of columns, none of them empty, and where each number stands in the file."""
        values, rows = self.table.values[wanted, self.spans[name]], self.table.rows[wanted]

        def place(row: int, column: int) -> str:
            return self.sheet.place(rows[row], self.groups[name][column])

        if (empty := np.isnan(values)).any():
            raise Error(f"{place(*divmod(int(empty.argmax()), values.shape[1]))} is empty or NaN. Give it a number.")
        return values, place

    def flag(self, name: str, acted: np.ndarray) -> np.ndarray:
        flags = np.zeros(len(acted), bool)
        if name in self.groups:
            values, place = self.take(name, acted)
            require((values == 0) | (values == 1), values, place, "is not a flag. Write 0 or 1, or true or false.")
            flags[acted] = values[:, 0]
        return flags


def _may_be_on_off(space: Any) -> bool:
    return not isinstance(space, spaces.Box) or space.dtype == bool


def _groups(found: dict[str, int], sheet: Sheet, layout: Layout, needs_reward: bool) -> dict[str, list[int]]:
    """The positions of the columns to read."""
    observations = "observation", layout.observation_space, (layout.width, layout.flat_width)
    needs = {"obs": observations, "action": ("action", layout.action_space, (layout.codec.columns,))}
    if any(name.startswith("next_obs_") for name in found):
        needs["next_obs"] = observations
    header = f"Its header, in row {sheet.header_row}, is: {', '.join(sheet.header):.300}."
    groups = {}
    for group, (kind, space, widths) in needs.items():
        count = sum(name.startswith(f"{group}_") for name in found)
        names = [f"{group}_{index}" for index in range(count if count in widths else widths[0])]
        missing = [name for name in names if name not in found]
        if missing or count != len(names):
            span = names[0] if len(names) == 1 else f"{names[0]} to {names[-1]}"
            fault = f"has no column {missing[0]}" if missing else f"has {count} {group} columns"
            raise Error(
                f"{sheet.path} {fault}, but the {kind} space, {space}, needs {len(names)}: {span}. {header} "
                "Check that the log is of this plant, and rename its columns or give a column mapping."
            )
        groups[group] = [found[name] for name in names]
    if needs_reward and "reward" not in found:
        raise Error(
            f"{sheet.path} has no column reward. {header} Add one, name it in the column mapping, or give a reward "
            "function of (observation, action, next_observation)."
        )
    return groups | {name: [found[name]] for name in (*FLAGS, *["reward"] * needs_reward) if name in found}


def _refuse_interleaving(table: Table, first: np.ndarray, last: np.ndarray, ended: np.ndarray, path: Path) -> None:
    """A label that comes back before its episode has ended may go on with that episode, or start another."""
    unfinished = set()
    for start, end in zip(np.flatnonzero(first), np.flatnonzero(last), strict=True):
        label = table.part[start], table.episode[start]
        if label in unfinished:
            raise Error(
                f"{path}, row {table.rows[start]} goes back to an earlier episode. Sort the rows by episode and then "
                "by time, and give each episode a label of its own."
            )
        if not ended[end]:
            unfinished.add(label)
