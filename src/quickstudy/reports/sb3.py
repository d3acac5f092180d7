"""Stable-Baselines3's logs: `Monitor`'s CSV files and `EvalCallback`'s evaluations.npz."""

import csv
import json
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from quickstudy.errors import Error
from quickstudy.reports.records import Curve, Record

MONITOR, EVALUATIONS = "monitor.csv", "evaluations.npz"
MOST_BYTES = 200_000_000  # of evaluations, unpacked
SIDE_FOLDER = re.compile(r"monitors?|train(ing)?|eval(uation)?s?([_-]logs?)?", re.IGNORECASE)
SEED_SUFFIX = re.compile(r"(^|[-_ .])(seed|run|s)?[-_ =]?\d+$|seed\d+$", re.IGNORECASE)


def is_log(name: str) -> bool:
    return name == EVALUATIONS or name.endswith(MONITOR)


def records(files: Iterable[Path]) -> Iterator[Record]:
    """Numbered monitors in a folder are the copies of one run. Named ones are runs of their own."""
    folders: dict[Path, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for file in files:
        aside = SIDE_FOLDER.fullmatch(file.parent.name)
        prefix = file.name.removesuffix(MONITOR).rstrip("._-")
        if file.name == EVALUATIONS:
            prefix = EVALUATIONS
        elif re.search(r"(?<![a-z])eval", f"{prefix} {aside[0] if aside else ''}".lower()):
            continue  # it watched evaluation, not training
        folders[file.parents[1] if aside else file.parent]["" if prefix.isdigit() else prefix].append(file)
    for folder, monitors in folders.items():
        evaluations = monitors.pop(EVALUATIONS, [])
        if len(monitors) == 1:
            yield _record(folder, monitors.popitem()[1], evaluations)
            continue
        yield from (_record(folder / prefix, paths, []) for prefix, paths in monitors.items())
        if evaluations:
            yield _record(folder, [], evaluations)


def _record(path: Path, monitors: list[Path], evaluations: list[Path]) -> Record:
    record = Record(path, None, "", foreign=True)
    try:
        episodes = None
        if monitors:
            record.task, episodes = _episodes(monitors)
            record.episodes = episodes.smoothed
        if evaluations:
            record.evaluations = _evaluations(evaluations[0], episodes)
    except Error as fault:
        record.finished, record.fault = False, str(fault)
    return record


def method_name(path: Path, task: str) -> str:
    """The nearest folder's name that says more than the seed and the task."""
    for part in reversed(path.resolve().parts[1:]):
        if name := SEED_SUFFIX.sub("", part.replace(task, "")).strip("-_ ."):
            return name if "sb3" in name.lower() else f"SB3 {name}"
    return "SB3"


def _monitor(path: Path) -> tuple[dict[str, Any], np.ndarray]:
    """Its header, and the time, length and return of each episode, without a last line that was cut off."""
    try:
        text = path.read_text("utf-8-sig", errors="replace")
        first, *lines = text[: text.rfind("\n") + 1].splitlines()
        header = json.loads(first.removeprefix("#"))
        rows = [
            (header["t_start"] + float(row["t"]), float(row["l"]), float(row["r"])) for row in csv.DictReader(lines)
        ]
        header["t_start"] = float(header["t_start"])
    except (OSError, ValueError, KeyError, TypeError, csv.Error, RecursionError):
        raise Error(f"{path} is not as Monitor wrote it: a JSON header, then columns r, l and t.") from None
    return header, np.reshape(rows, (-1, 3))


def _episodes(paths: list[Path]) -> tuple[str | None, Curve]:
    headers, tables = zip(*map(_monitor, paths), strict=True)
    rows = np.concatenate(tables)
    times, lengths, returns = rows[np.argsort(rows[:, 0], kind="stable")].T
    seconds = times - min(header["t_start"] for header in headers)
    task = str(headers[0].get("env_id"))
    return None if task == "None" else task, Curve.checked(paths[0], lengths.cumsum(), seconds, returns)


def _evaluations(path: Path, episodes: Curve | None) -> Curve:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
                raise Error(f"{path} unpacks to over {MOST_BYTES:,} bytes, too much for a log of evaluations.")
        with np.load(path, allow_pickle=False) as arrays:
            steps = arrays["timesteps"].astype(float).ravel()
            returns = arrays["results"].astype(float).reshape(len(steps), -1).mean(axis=1)
    except (OSError, ValueError, KeyError, TypeError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error):
        raise Error(f"{path} is cut off, or lacks plain arrays `timesteps` and `results`.") from None
    seconds = np.full(len(steps), np.nan)
    if episodes is not None and episodes.steps.any():
        # The file has no times. Past the monitor's last episode, its mean pace goes on.
        beyond = np.maximum(steps - episodes.steps[-1], 0) * episodes.seconds[-1] / episodes.steps[-1]
        seconds = np.interp(steps, [0, *episodes.steps], [0, *episodes.seconds]) + beyond
    return Curve.checked(path, steps, seconds, returns)
