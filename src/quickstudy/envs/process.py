"""A worker process that never outlives its parent."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from multiprocessing import Pipe
from typing import Any

from quickstudy.errors import SimulatorFailed

# Not through `multiprocessing`, which would run the user's script again and is barred in a pool's own workers.
SERVE = "import sys; sys.path[:] = sys.argv[2:]; from quickstudy.envs.serving import serve; serve()"
# Its input closes when the parent dies, however that happens. A thread could not do this for a hang in compiled code.
GUARD = "trap '' INT TERM HUP; read line; sleep 2; kill -s KILL -- -$1"


class Process:
    """It has a process group of its own, so that whatever the simulator starts ends with it."""

    def __init__(self) -> None:
        self._owner = os.getpid()
        self._pipe, theirs = Pipe()
        with theirs:
            command = [sys.executable, "-u", "-c", SERVE, str(theirs.fileno()), *map(str, sys.path)]
            self._worker = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()], process_group=0
            )
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", GUARD, "guard", str(self._worker.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=self._worker.pid,
        )

    def send(self, message: Any) -> None:
        with suppress(ConnectionError):  # it has died, which `receive` will say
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
        status = self._worker.returncode
        how = (
            f"exited with status {status}" if status >= 0 else f"died of signal {-status} ({signal.strsignal(-status)})"
        )
        raise SimulatorFailed(f"the simulator's process {how}")

    def end(self, patience: float) -> None:
        """Gives the simulator this many seconds to close, and so to hand back its licence."""
        if os.getpid() != self._owner or self._guard.returncode is not None:
            return
        self.send(("close", None))
        self._pipe.close()
        try:
            with suppress(subprocess.TimeoutExpired):
                self._worker.wait(patience)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._worker.pid, signal.SIGKILL)  # the guard is not yet reaped, so the number is still ours
            self._worker.wait()
            self._guard.communicate()
