"""An episode's `info` values, as further columns of its row."""

import re
import warnings
from collections import defaultdict

from quickstudy.agent.loop import Progress
from quickstudy.envs.info import SUCCESS, numeric, succeeded

MOST_NAMES = 50


class Tally:
    def __init__(self, columns: list[str]):
        self._sums: dict[int, dict[str, list[float]]] = defaultdict(dict)  # by copy and name: total, count and last
        self._named = {column.removeprefix("mean_") for column in columns if column.startswith("mean_")}

    def add(self, progress: Progress) -> None:
        if progress.episode_length == 1:  # the one before may have been cut off by a fault
            self._sums.pop(progress.copy, None)
        if progress.info:
            sums = self._sums[progress.copy]
            for name, value in numeric(progress.info).items():
                total, count, _ = sums.get(name) or (0, 0, 0)
                sums[name] = [total + value, count + 1, value]

    def columns(self, last: Progress) -> dict[str, float]:
        success = succeeded(last.info)
        row = {} if success is None else {"success": float(success)}
        for key, (total, count, final) in self._sums.pop(last.copy, {}).items():
            name = re.sub(r"[^\w.]+", "_", key)[:60]
            if key in SUCCESS:
                continue
            if name not in self._named and len(self._named) >= MOST_NAMES:
                warnings.warn(f"Only the first {MOST_NAMES} names in the simulator's info are logged.", stacklevel=1)
                continue
            self._named.add(name)
            row |= {f"mean_{name}": float(f"{total / count:.8g}"), f"last_{name}": float(f"{final:.8g}")}
        return row
