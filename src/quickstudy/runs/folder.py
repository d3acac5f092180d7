"""A run's folder and its logs."""

import csv
import json
import math
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import metadata
from itertools import count
from pathlib import Path
from typing import Any

import filelock

from quickstudy.errors import Error, RunError
from quickstudy.files import atomically, remove_partial

FORMAT = 1
LIBRARIES = ("quickstudy", "jax", "jaxlib", "equinox", "optax", "gymnasium", "numpy")


class Unwritable(RunError):
    """Part of a run's folder could not be written, so its logs may lack a row."""


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as fault:
        raise Unwritable(
            f"{path} could not be written: {fault.strerror}. The last checkpoint is whole: make room, then resume."
        ) from None


class Log:
    """A CSV file of numbers whose first column is the step."""

    def __init__(self, path: Path, columns: Sequence[str] = ("step",)):
        self.path, self.columns = path, list(columns)
        self.listener: Callable[[Mapping[str, float]], None] | None = None  # is shown each new row

    def rows(self) -> list[dict[str, float]]:
        """Without a last line that a crash cut off."""
        text = self.path.read_text("utf-8-sig", errors="replace") if self.path.exists() else ""
        reader = csv.DictReader(text[: text.rfind("\n") + 1].splitlines())
        try:
            rows = [{name: float(cell or "nan") for name, cell in row.items()} for row in reader]
            if rows and not set(self.columns) <= set(rows[0]):
                raise ValueError
        except (TypeError, ValueError, csv.Error):
            raise Error(
                f"{self.path} is not as it was written (line {reader.line_num}); a spreadsheet may have saved it. "
                "Restore it, or move it away to go on with an empty log."
            ) from None
        return rows

    def rewind(self, step: int) -> list[dict[str, float]]:
        """Drops what came after a checkpoint, since that is about to happen again."""
        rows = [row for row in self.rows() if row["step"] <= step]
        self._rewrite(rows)
        return rows

    def _rewrite(self, rows: Sequence[Mapping[str, float]]) -> None:
        self.columns = list(dict.fromkeys([*self.columns, *(name for row in rows[-1:] for name in row)]))
        with (
            writing(self.path),
            atomically(self.path) as scratch,
            scratch.open("w", newline="", encoding="utf-8") as file,
        ):
            csv.writer(file, lineterminator="\n").writerows([self.columns, *map(self._cells, rows)])

    def _cells(self, row: Mapping[str, float]) -> list[str]:
        values = (float(row.get(name, math.nan)) for name in self.columns)
        return ["" if math.isnan(value) else repr(value).removesuffix(".0") for value in values]

    def append(self, row: Mapping[str, float]) -> None:
        if row.keys() <= set(self.columns) and self.path.exists():
            with writing(self.path), self.path.open("a", newline="", encoding="utf-8") as file:
                file.write(",".join(self._cells(row)) + "\n")
        else:
            self._rewrite([*self.rows(), row])
        if self.listener:
            self.listener(row)

    def sync(self) -> None:
        """So that after a power cut no checkpoint is ahead of its logs."""
        with writing(self.path), self.path.open("ab") as file:
            os.fsync(file.fileno())


class Folder:
    def __init__(self, path: Path):
        self.path = path
        self.config, self.curve = path / "config.json", path / "curve.png"
        self.checkpoint, self.best = path / "checkpoint.safetensors", path / "best.safetensors"
        self.episodes = Log(path / "episodes.csv", ("step", "return", "length", "seconds"))
        self.evaluations = Log(path / "evaluations.csv", ("step", "mean", "seconds", "std", "episodes", "steps_spent"))
        self.metrics = Log(path / "metrics.csv")
        self.controller = Log(path / "controller.csv", ("step", "seed", "return", "length"))

    @classmethod
    def new(cls, *words: str) -> "Folder":
        """Creates a folder of its own under runs/."""
        stem = "-".join(re.sub(r"[^\w.-]+", "_", word)[-40:] for word in (*words, time.strftime("%Y%m%d-%H%M%S")))
        for attempt in count(1):
            path = Path("runs", stem if attempt == 1 else f"{stem}-{attempt}")
            try:
                path.mkdir(parents=True)
                return cls(path)
            except OSError as fault:
                if not path.exists():
                    raise Error(
                        f"The folder {path} cannot be made: {fault.strerror}. Choose another with --out."
                    ) from None
        raise AssertionError

    def _files(self) -> list[Path]:
        logs = self.episodes, self.evaluations, self.metrics, self.controller
        return [self.config, self.checkpoint, self.best, self.curve, *(log.path for log in logs)]

    def require_vacant(self) -> None:
        if any(path.is_file() for path in (self.path, *self.path.parents)):
            raise Error(f"{self.path} cannot be a folder, since a file is in its way. Choose another with --out.")
        if taken := [path.name for path in self._files() if path.exists()]:
            raise Error(
                f"{self.path} already holds a run ({taken[0]}), which train never overwrites. "
                f"Go on with `quickstudy resume {self.path}`, or choose another folder with --out."
            )

    def keep_earlier_logs(self) -> None:
        """Before a run starts over."""
        for log in (self.episodes, self.evaluations, self.metrics):
            if log.rows():
                log.path.replace(log.path.with_suffix(".earlier.csv"))

    def vacate(self) -> None:
        for path in self._files():
            path.unlink(missing_ok=True)

    @contextmanager
    def locked(self) -> Iterator[None]:
        lock = filelock.FileLock(self.path / ".lock", blocking=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except filelock.Timeout:
            raise Error(f"Another process is training in {self.path}. Wait for it, or stop it first.") from None
        except OSError as fault:
            raise Error(f"{self.path} cannot be written to: {fault.strerror}. Choose another folder.") from None
        try:
            remove_partial(self.path)
            yield
        finally:
            lock.release()

    def write_config(self, config: Mapping[str, Any]) -> None:
        versions = {library: metadata.version(library) for library in LIBRARIES}
        with writing(self.config), atomically(self.config) as scratch:
            scratch.write_text(json.dumps({"format": FORMAT, **config, "versions": versions}, indent=2) + "\n", "utf-8")

    def read_config(self) -> dict[str, Any]:
        if not self.config.is_file():
            raise Error(f"{self.path} holds no run: it has no config.json. Check the path, or start one with train.")
        try:
            config = json.loads(self.config.read_bytes())
            version, _ = config.pop("format"), config.pop("versions", None)
            if version > FORMAT:
                raise Error(
                    f"{self.path} has format {version}, and this version reads up to {FORMAT}. Upgrade quickstudy."
                )
        except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError) as fault:
            raise Error(
                f"{self.config} is damaged: {fault}. Restore it; the saved agents still load by themselves."
            ) from None
        return config
