"""A worker process that never outlives its parent. Simulators run in them, and so do the runs of a study.

It is a plain subprocess, since `multiprocessing` would run the user's script again and is barred in a pool's own
workers. The two exchange messages over a pipe, and its end tells the worker to stop.
"""

import os
import pkgutil
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing import Pipe
from typing import Any

START = "import sys; sys.path[:] = sys.argv[3:]; from quickstudy.processes import start; start()"
# Its input closes when the parent dies, however that happens. A thread could not do this for a hang in compiled code.
GUARD = """trap '' INT TERM HUP; read line; left=$2
while [ $left -gt 0 ] && kill -0 $1; do sleep 1; left=$((left - 1)); done; kill -s KILL -- -$1"""


class Died(Exception):
    """Says how the process ended."""


def allowed_cores() -> int:
    """The logical ones that this process and its workers may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def start() -> None:
    """In the worker."""
    serve, handle, sys.argv = sys.argv[1], int(sys.argv[2]), sys.argv[:1]
    if sys.platform == "win32":
        from multiprocessing.connection import PipeConnection as Connection
    else:
        from multiprocessing.connection import Connection

        os.set_inheritable(handle, False)
    pkgutil.resolve_name(serve)(Connection(handle))


def _handing_over(handle: int) -> dict[str, object]:
    """In a process group of its own, Ctrl-C is for the parent, and whatever the worker starts ends with it."""
    if sys.platform == "win32":
        os.set_handle_inheritable(handle, True)
        inherited = subprocess.STARTUPINFO(lpAttributeList={"handle_list": [handle]})
        return dict(startupinfo=inherited, creationflags=subprocess.CREATE_NEW_PROCESS_GROUP)
    return dict(pass_fds=[handle], process_group=0)


class Process:
    def __init__(self, serve: str, grace: int = 2, paths: Sequence[str] = (), **options: Any):
        """Runs `serve`, a "module:function" that takes the pipe's other end. `options` are `Popen`'s.

        If the parent dies, the worker has `grace` seconds left. It looks for modules in `paths`, and then as we do.
        """
        self._owner, self._ended = os.getpid(), False
        self._pipe, theirs = Pipe()
        with theirs:
            paths = [*paths, *map(os.path.abspath, sys.path)]
            command = [sys.executable, "-u", "-c", START, serve, str(theirs.fileno()), *paths]
            options |= _handing_over(theirs.fileno())
            self._worker = subprocess.Popen(command, stdin=subprocess.DEVNULL, **options)
        self._guard = None
        if os.name == "posix":
            self._guard = subprocess.Popen(
                ["/bin/sh", "-c", GUARD, "guard", str(self._worker.pid), str(grace)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                process_group=self._worker.pid,
            )

    def send(self, message: object) -> None:
        with suppress(OSError):  # it has died, which `receive` will say
            self._pipe.send(message)

    def receive(self, deadline: float) -> Any:
        """The next message, or None if there is none by the deadline."""
        with suppress(EOFError, OSError):
            while not self._pipe.poll(min(0.5, max(0, deadline - time.monotonic()))):
                if self._worker.poll() is not None and not self._pipe.poll():  # a child of its holds the pipe open
                    raise EOFError
                if time.monotonic() >= deadline:
                    return None
            return self._pipe.recv()
        self.end(patience=5)
        if (status := self._worker.returncode) >= 0:
            raise Died(f"exited with status {status}")
        raise Died(f"died of signal {-status} ({signal.strsignal(-status)})")

    def end(self, patience: float) -> None:
        """Gives the worker this many seconds to finish: to save, or to hand back a licence."""
        if os.getpid() != self._owner or self._ended:
            return
        self.send(("close", None))  # a forked child may hold our end open
        self._pipe.close()
        try:
            with suppress(subprocess.TimeoutExpired):
                self._worker.wait(patience)
        finally:
            self.kill()
            self._ended = True
            self._worker.wait()
            if self._guard:
                self._guard.communicate()

    def kill(self) -> None:
        """At once, from any thread."""
        if self._guard and not self._ended:  # the guard is not yet reaped, so the group's number is still ours
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._worker.pid, signal.SIGKILL)
        self._worker.kill()
