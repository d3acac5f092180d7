"""What `study` and `tune` share."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any

from cyclopts import Parameter

from quickstudy.agent.progress import say
from quickstudy.cli.output import chatter_to_stderr
from quickstudy.cli.values import pairs, value
from quickstudy.studies.crew import Stopped

Bounds = Annotated[tuple[str, str] | None, Parameter(allow_leading_hyphen=True, show=False)]
Flag = Annotated[str, Parameter(allow_leading_hyphen=True, show=False)]


def run_options(
    settings: list[str] | None, env_arg: list[str] | None, bounds: Bounds, flags: Mapping[str, str | None]
) -> dict[str, Any]:
    options = {name: value(text) for name, text in flags.items() if text is not None}
    tables = {"settings": pairs("--set", settings), "env_args": pairs("--env-arg", env_arg)}
    return options | tables | {"action_bounds": bounds and tuple(map(value, bounds))}


@contextmanager
def stoppable() -> Iterator[None]:
    try:
        with chatter_to_stderr():
            yield
    except Stopped as stop:
        say("Stopped and saved. Run the same command again to go on.")
        raise SystemExit(128 + stop.number) from None
