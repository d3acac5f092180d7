"""Many runs at once. A thread here supervises each, wherever it is made."""

import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import psutil

from quickstudy import interrupts
from quickstudy.errors import Error
from quickstudy.processes import allowed_cores
from quickstudy.runs.config import Layer
from quickstudy.runs.folder import Folder
from quickstudy.studies.manifest import FAILURE, FINISHED, mark
from quickstudy.studies.portable import defined_in
from quickstudy.studies.worker import Worker
from quickstudy.terminal import say

MOST_WORKERS = 1_024


class Stopped(KeyboardInterrupt):
    """A signal stopped the runs, each at a checkpoint from which it goes on."""

    def __init__(self, number: int):
        super().__init__("Stopped. The same call goes on from here.")
        self.number = number


@dataclass(eq=False)
class Job:
    label: str
    folder: Path
    options: Layer
    stop: threading.Event = field(default_factory=threading.Event)

    def __post_init__(self) -> None:
        self.options = self.options | {"definitions": defined_in(self.options)}


class Place(Protocol):
    """Where runs are made."""

    size: int  # how many at once

    def run(self, job: Job) -> None:
        """Returns once the job's folder has its mark, or the job is stopped."""

    def close(self) -> None:
        """Ends at once whatever is still under way."""


def cores() -> int:
    """Physical ones, of those that this process may use."""
    allowed = allowed_cores()
    return min(allowed, psutil.cpu_count(logical=False) or allowed)


class ThisMachine:
    def __init__(self, size: int):
        self.size, self._directory = size, Path.cwd()
        self._workers: dict[int, Worker] = {}
        self._busy: set[Worker] = set()

    def run(self, job: Job) -> None:
        worker = self._workers.setdefault(threading.get_ident(), Worker(self._directory))
        self._busy.add(worker)
        try:
            worker.run(job.folder.absolute(), job.options, job.stop.is_set)
        finally:
            self._busy.discard(worker)

    def close(self) -> None:
        for worker in list(self._workers.values()):
            if worker in self._busy:
                worker.kill()
            else:
                worker.close()


class Pool:
    def __init__(self, place: Place, threads: ThreadPoolExecutor, signals: list[int]):
        self.place, self._threads, self._signals = place, threads, signals
        self.under_way: dict[Future[None], Job] = {}

    @property
    def has_room(self) -> bool:
        return len(self.under_way) < self.place.size

    def start(self, job: Job) -> None:
        self.under_way[self._threads.submit(self._supervise, job)] = job

    def _supervise(self, job: Job) -> None:
        job.folder.mkdir(parents=True, exist_ok=True)
        for name in (FINISHED, FAILURE):
            (job.folder / name).unlink(missing_ok=True)
        try:
            self.place.run(job)
        except (Error, OSError) as fault:
            mark(job.folder, FAILURE, f"{fault}\n")

    def ended(self) -> list[tuple[Job, BaseException | None]]:
        """The jobs that end within a moment, each with any fault that could not even be written to its folder."""
        done, _ = wait(self.under_way, timeout=0.2, return_when=FIRST_COMPLETED)
        if self._signals:
            say("Stopping. Each run saves at its episode's end; a second signal does not wait.")
            raise Stopped(self._signals[0])
        return [(self.under_way.pop(future), future.exception()) for future in done]


@contextmanager
def pool_at(place: Place) -> Iterator[Pool]:
    with interrupts.deferred(signal.SIGINT, signal.SIGTERM) as signals, ThreadPoolExecutor(place.size) as threads:
        pool = Pool(place, threads, signals)
        try:
            yield pool
        finally:
            try:
                for job in pool.under_way.values():
                    job.stop.set()
                wait(pool.under_way)
            finally:
                place.close()


def steps_taken(folder: Path) -> int:
    """By the last line of its log of episodes."""
    try:
        with Folder(folder).episodes.path.open("rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - 2_000))
            return int(log.read().split(b"\n")[-2].partition(b",")[0])
    except (OSError, ValueError, IndexError):
        return 0
