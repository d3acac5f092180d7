"""Writing a file so that a crash leaves either the old one or the new one."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yields a scratch path, and moves it into place if the block succeeds.

    It lies in a folder of its own beside `path`, since some writers make further scratch files next to it.
    """
    with tempfile.TemporaryDirectory(".partial", ".", path.parent, ignore_cleanup_errors=True) as folder:
        scratch = Path(folder, "scratch")
        scratch.touch()
        mode = scratch.stat().st_mode
        yield scratch
        scratch.chmod(mode)  # some writers make their files private
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)


def remove_partial(folder: Path) -> None:
    """Clears what killed writers left. Only for a folder that no one else is writing to."""
    for scratch in folder.glob(".*.partial"):
        shutil.rmtree(scratch, ignore_errors=True)
