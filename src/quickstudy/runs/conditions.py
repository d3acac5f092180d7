"""What a run's seconds depend on beside its algorithm, for a report that compares them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from quickstudy.processes import allowed_cores

COMPILING = "/jax/core/compile/backend_compile_duration"  # which is brief where the cache has the program


def cores() -> int:
    """That JAX may use. A study holds each of its runs to one."""
    allowed, held = allowed_cores(), os.environ.get("PJRT_NPROC", "")
    return min(int(held), allowed) if held.isdecimal() else allowed


class CompileClock:
    def __init__(self, seconds: float):
        self.seconds = seconds

    @contextmanager
    def running(self) -> Iterator[None]:
        from jax import monitoring

        def add(event: str, duration_secs: float, **_: str | int) -> None:
            self.seconds += duration_secs * (event == COMPILING)

        monitoring.register_event_duration_secs_listener(add)
        try:
            yield
        finally:
            monitoring.unregister_event_duration_listener(add)
