"""A row for each finished episode of training: what `agent.episodes` gives, and a run writes to episodes.csv."""

import csv
import math
import re
import time
import warnings
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Self

import numpy as np

from quickstudy.agent.loop import Progress, Sums
from quickstudy.envs.info import RAW_RETURN, SUCCESS, numeric, succeeded

COLUMNS = "step", "return", "length", "seconds"
MOST_NAMES = 50
Row = dict[str, float]


class EpisodeLog:
    def __init__(self, rows: Iterable[Row] = ()):
        self.seconds = 0.0  # of training so far
        self.latest: Row = {}
        self._columns = {name: array("d") for name in COLUMNS}
        for row in rows:
            self._append(row)
        self._info = InfoColumns(list(self._columns))
        self._timed_from: float | None = None

    @classmethod
    def of_run(cls, folder: Path, steps: int, seconds: float) -> Self:
        """As far as its checkpoint had got."""
        log = cls(_logged(folder / "episodes.csv", steps))
        log.seconds = seconds
        return log

    def start_clock(self, seconds: float | None = None) -> None:
        """Time counts from now on, and from `seconds` if they are given."""
        self._timed_from, self.seconds = time.monotonic(), self.seconds if seconds is None else seconds

    def note(self, progress: Progress, sums: Sums | None = None) -> None:
        """Of every step; or of each episode's last, with the `sums` of all its steps."""
        now = time.monotonic()
        self._timed_from, self.seconds = now, self.seconds + now - (self._timed_from or now)
        self._info.add(progress, sums)
        if progress.episode_ended:
            values = progress.step, progress.episode_return, progress.episode_length, round(self.seconds, 3)
            self._append(dict(zip(COLUMNS, values, strict=True)) | self._info.columns(progress))

    def _append(self, row: Row) -> None:
        earlier, self.latest = len(self._columns["step"]), row
        for name in row:
            if name not in self._columns:
                self._columns[name] = array("d", [math.nan]) * earlier
        for name, column in self._columns.items():
            column.append(row.get(name, math.nan))

    def arrays(self) -> dict[str, np.ndarray]:
        return {
            name: np.array(column, int if name in ("step", "length") else float)
            for name, column in self._columns.items()
        }


def _logged(path: Path, steps: int) -> Iterator[Row]:
    try:
        lines = path.read_text("utf-8-sig").split("\n")[:-1] if path.exists() else []  # a crash may have cut the last
        for cells in csv.DictReader(lines):
            row = {name: float(cell or "nan") for name, cell in cells.items()}
            if row["step"] <= steps:
                yield row
    except (OSError, KeyError, TypeError, ValueError, csv.Error) as fault:
        warnings.warn(f"{path} is not as it was written, so agent.episodes lacks rows: {fault!r}.", stacklevel=1)


class InfoColumns:
    """An episode's `info` values, as further columns of its row."""

    def __init__(self, columns: list[str]):
        self._sums: dict[int, Sums] = defaultdict(dict)  # by copy
        self._keys: dict[str, str] = {}  # by column
        self._named = {column.removeprefix("mean_") for column in columns if column.startswith("mean_")}

    def add(self, progress: Progress, whole: Sums | None) -> None:
        if whole is not None:
            self._sums[progress.copy] = whole
            return
        if progress.episode_length == 1:  # the one before may have been cut off by a fault
            self._sums.pop(progress.copy, None)
        if progress.info:
            sums = self._sums[progress.copy]
            for name, value in numeric(progress.info).items():
                total, count, _ = sums.get(name) or (0, 0, 0)
                sums[name] = [total + value, count + 1, value]

    def _name_for(self, key: str) -> str:
        """Keys that differ only in what a column's name cannot hold are numbered."""
        stem = name = re.sub(r"[^\w.]+", "_", key)[:60]
        number = 1
        while self._keys.get(name, key) != key:
            name = f"{stem}_{(number := number + 1)}"
        if len(self._keys) < 2 * MOST_NAMES:
            self._keys[name] = key
        return name

    def columns(self, last: Progress) -> dict[str, float]:
        success = succeeded(last.info)
        row = {} if success is None else {"success": float(success)}
        for key, (total, count, final) in self._sums.pop(last.copy, {}).items():
            if key == RAW_RETURN:
                row[key] = final
            if key in (*SUCCESS, RAW_RETURN):
                continue
            name = self._name_for(key)
            if name not in self._named and len(self._named) >= MOST_NAMES:
                warnings.warn(f"Only the first {MOST_NAMES} names in the simulator's info are logged.", stacklevel=1)
                continue
            self._named.add(name)
            row |= {f"mean_{name}": float(f"{total / count:.8g}"), f"last_{name}": float(f"{final:.8g}")}
        return row
