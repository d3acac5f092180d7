"""Standard output, which holds results only."""

import ctypes
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress


def show(lines: Iterable[str]) -> None:
    try:
        print(*lines, sep="\n", flush=True)
    except BrokenPipeError:  # such as `quickstudy list | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def chatter_to_stderr() -> Iterator[None]:
    """What a simulator prints is not a result, whether it prints from Python or from C."""
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        with suppress(OSError, TypeError):  # there is no such library on Windows
            ctypes.CDLL(None).fflush(None)
        os.dup2(original, 1)
        os.close(original)
