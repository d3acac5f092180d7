"""A process that makes runs, one after another, and the handle by which its parent drives it.

It is a plain subprocess: a crash takes no other run with it, the caller's script is not run again, and Dask's daemons
may start one. Orders come down its standard input, whose end tells it to stop, so it never outlives its parent. It
answers by leaving a mark in the run's folder.
"""

import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from quickstudy.errors import Error
from quickstudy.files import atomically
from quickstudy.runs import commands
from quickstudy.runs.folder import Folder
from quickstudy.runs.roster import FAILURE, FINISHED, OUTPUT
from quickstudy.studies.options import Options, code_in, for_train

GRACE_SECONDS = 60.0  # to reach an episode's end and save
ATTEMPTS = 3  # for a process that dies without a word
THREADS = "PJRT_NPROC OMP_NUM_THREADS MKL_NUM_THREADS OPENBLAS_NUM_THREADS VECLIB_MAXIMUM_THREADS NUMEXPR_NUM_THREADS"
START = f"import sys; sys.path[:] = sys.argv[1:]; del sys.argv[1:]; from {__name__} import serve; serve()"


def has_ended(folder: Path) -> bool:
    return (folder / FINISHED).exists() or (folder / FAILURE).exists()


def mark(folder: Path, name: str, text: str = "") -> None:
    with atomically(folder / name) as scratch:
        scratch.write_text(text, "utf-8", errors="replace")


class Worker:
    def __init__(self, directory: Path):
        self.directory = directory
        self._process: subprocess.Popen[bytes] | None = None
        self._code: list[str] = []

    def run(self, folder: Path, options: Options, stopping: Callable[[], bool]) -> None:
        """Until the run has ended, or `stopping` says so."""
        folder.mkdir(parents=True, exist_ok=True)
        for _ in range(ATTEMPTS):
            if has_ended(folder) or stopping():
                return
            process = self._ready(folder, options)
            assert process.stdin is not None
            with suppress(BrokenPipeError):
                process.stdin.write(json.dumps([str(folder), options]).encode() + b"\n")
                process.stdin.flush()
            while process.poll() is None and not has_ended(folder) and not stopping():
                time.sleep(0.05)
            if not (folder / FINISHED).exists():
                self.close()
        if not has_ended(folder) and not stopping():
            status = process.returncode
            how = f"by signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"with status {status}"
            mark(folder, FAILURE, f"Its process ended {how}, after {ATTEMPTS} attempts. See {OUTPUT}.\n")

    def _ready(self, folder: Path, options: Options) -> "subprocess.Popen[bytes]":
        """A process is kept from run to run, with what it has compiled, unless the user's code is another."""
        code = list(code_in(options))
        if self._process is None or self._process.poll() is not None or code != self._code:
            self.close()
            paths = [str(Path(file).parent) for file in code if file.endswith(".py")]
            paths += [str(Path(path).absolute()) for path in sys.path]
            variables = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", **os.environ, **dict.fromkeys(THREADS.split(), "1")}
            with (folder / OUTPUT).open("ab") as output:
                self._code, self._process = (
                    code,
                    subprocess.Popen(
                        [sys.executable, "-u", "-c", START, *paths],
                        stdin=subprocess.PIPE,
                        stdout=output,
                        stderr=output,
                        cwd=self.directory,
                        env=variables,
                        start_new_session=True,  # Ctrl-C is for the parent, which passes it on once
                    ),
                )
        return self._process

    def close(self) -> None:
        if process := self._process:
            with suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=GRACE_SECONDS)
            self.kill()
            self._process = None

    def kill(self) -> None:
        if process := self._process:
            process.kill()
            process.wait()


def serve() -> None:
    """The worker process itself."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    orders: queue.Queue[str] = queue.Queue()
    busy, pipe = threading.Event(), os.fdopen(os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # a simulator must not read the orders
    threading.Thread(target=_listen, args=(pipe, orders, busy), daemon=True).start()
    for order in iter(orders.get, ""):
        path, options = json.loads(order)
        folder = Path(path)
        with (folder / OUTPUT).open("ab") as output:
            for stream in (1, 2):
                os.dup2(output.fileno(), stream)
        try:
            _make(Folder(folder), options)
            verdict = FINISHED, ""
        except KeyboardInterrupt:
            return
        except BaseException as fault:
            summary = str(fault) if isinstance(fault, Error) else f"{type(fault).__name__}: {fault}"
            verdict = FAILURE, f"{' '.join(summary.split())}\n\n{traceback.format_exc()}"
        busy.clear()
        mark(folder, *verdict)


def _listen(pipe: TextIO, orders: "queue.Queue[str]", busy: threading.Event) -> None:
    for order in pipe:
        busy.set()
        orders.put(order)
    orders.put("")
    if busy.is_set():
        signal.raise_signal(signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    os._exit(1)


def _make(folder: Folder, options: Options) -> None:
    _await_lock(folder)
    if folder.config.exists():
        raised = options["steps"] > (folder.read_config().get("steps") or 0) if "steps" in options else False
        # Named again, since the code may have moved, or be a copy on a cluster's worker.
        code = dict(env=options["env"], algorithm=options["algo"], controller=options.get("controller"))
        result = commands.resume(folder.path, steps=options["steps"] if raised else None, **code)
    else:
        result = commands.train(out=folder.path, **for_train(options))
    result.agent.close()


def _await_lock(folder: Folder) -> None:
    """A process whose parent was killed may still be saving this run."""
    deadline = time.monotonic() + GRACE_SECONDS + 10
    while time.monotonic() < deadline:
        with suppress(Error), folder.locked():
            return
        time.sleep(0.2)
