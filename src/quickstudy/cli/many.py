"""What `study` and `tune` share."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any

from cyclopts import Parameter

from quickstudy.agent.progress import say
from quickstudy.cli.commands import _columns
from quickstudy.cli.output import chatter_to_stderr
from quickstudy.cli.values import pairs, value
from quickstudy.studies.crew import Stopped

NAMES = ("from", "prefill", "preset", "recipe")  # text, even where it looks like a number
Flag = Annotated[str, Parameter(allow_leading_hyphen=True, show=False)]  # any other of train's, with one value
Switch = Annotated[bool | None, Parameter(show=False)]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class RunFlags:
    """The flags of `train` that take no value or several.

    Args:
        settings: An algorithm's setting for every run, as key=value. Repeat it for more.
        env_arg: An argument of the environment, as key=value. Repeat it for more.
    """

    settings: Annotated[list[str] | None, Parameter(name="--set")] = None
    env_arg: list[str] | None = None
    column: Annotated[list[str] | None, Parameter(show=False)] = None
    action_bounds: Annotated[tuple[str, str] | None, Parameter(allow_leading_hyphen=True, show=False)] = None
    overlap: Annotated[Switch, Parameter(negative="--no-overlap")] = None
    exact_checkpoints: Annotated[Switch, Parameter(negative="--no-exact-checkpoints")] = None
    in_process: Switch = None
    drop_replay: Switch = None
    tensorboard: Switch = None

    def options(self, others: Mapping[str, str | None]) -> dict[str, Any]:
        read = {name: text if name in NAMES else value(text) for name, text in others.items() if text is not None}
        return (
            vars(self)
            | read
            | {
                "settings": pairs("--set", self.settings),
                "env_arg": pairs("--env-arg", self.env_arg),
                "column": _columns(self.column),
                "action_bounds": self.action_bounds and tuple(map(value, self.action_bounds)),
            }
        )


NO_FLAGS = RunFlags()


@contextmanager
def stoppable() -> Iterator[None]:
    try:
        with chatter_to_stderr():
            yield
    except Stopped as stop:
        say("Stopped and saved. Run the same command again to go on.")
        raise SystemExit(128 + stop.number) from None
