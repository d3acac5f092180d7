"""A run's logs once more, for TensorBoard."""

import importlib.util
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from quickstudy.errors import missing_extra
from quickstudy.runs.folder import Folder


def require_tensorboard() -> None:
    if not importlib.util.find_spec("tensorboardX"):
        raise missing_extra("Logging to TensorBoard", "tensorboard")


def _add(writer: Any, section: str, row: Mapping[str, float]) -> None:
    for name, value in row.items():
        if name != "step" and math.isfinite(value):
            writer.add_scalar(f"{section}/{name}", value, int(row["step"]))


@contextmanager
def mirrored(folder: Folder) -> Iterator[None]:
    """The events are written anew from the CSV files, so that a resumed run shows no step twice."""
    from tensorboardX import SummaryWriter

    home = folder.path.resolve() / "tensorboard"  # absolute, or a name with a colon would be taken for an address
    for earlier in home.glob("events.out.tfevents.*"):
        earlier.unlink()
    logs = folder.episodes, folder.evaluations, folder.metrics
    with SummaryWriter(str(home), flush_secs=10, max_queue=1_000) as writer:
        for log in logs:
            log.listener = partial(_add, writer, log.path.stem)
            for row in log.rows():
                log.listener(row)
        try:
            yield
        finally:
            for log in logs:
                log.listener = None
