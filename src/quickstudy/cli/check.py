"""The `check` command."""

import numbers
import textwrap
from typing import Annotated

from cyclopts import Parameter

from quickstudy.agent.choosing import Choice
from quickstudy.cli.app import Number, app
from quickstudy.cli.output import chatter_to_stderr, show
from quickstudy.cli.values import pairs, value
from quickstudy.envs.find import Environment
from quickstudy.errors import Error
from quickstudy.runs.check import check
from quickstudy.runs.config import Run
from quickstudy.runs.findings import Finding

MOST_SECONDS = 86_400
MARGIN = 13


@app.command(name="check")
def check_simulator(
    env: str,
    /,
    *,
    steps: Number = "100_000",
    seconds: Number = "15",
    algo: str | None = None,
    settings: Annotated[list[str] | None, Parameter(name="--set")] = None,
    recipe: str | None = None,
    env_arg: list[str] | None = None,
    history: Number = "0",
    time_limit: Number = None,
    action_bounds: Annotated[tuple[str, str] | None, Parameter(allow_leading_hyphen=True)] = None,
    step_timeout: Number = None,
    images: str = "auto",
    device: str | None = None,
) -> None:
    """Try a simulator before hours are spent on it.

    Args:
        env: A Gymnasium id, or path/to/file.py:Name.
        steps: The budget whose time and memory to estimate.
        seconds: The longest that the simulator is tried, beyond three resets and six steps.
        algo: The algorithm to estimate for. By default, one that suits the actions.
        settings: An algorithm's setting, as key=value. Repeat it for more.
        recipe: Standard settings for any task: textbook or paper.
        env_arg: An argument of the environment, as key=value. Repeat it for more.
        history: Earlier steps that the policy also sees.
        time_limit: Truncate episodes after this many steps.
        action_bounds: LOW HIGH, for a simulator that lacks them. Per dimension: 0,-1 5,1.
        step_timeout: Seconds after which a step counts as hung. The simulator then runs in a worker process.
        images: How to read an observation with three axes: auto, channels-first, channels-last or flat.
        device: cpu or gpu. By default a GPU if JAX has one.
    """
    longest, budget, past, limit, timeout = (
        value(str(text)) for text in (seconds, steps, history, time_limit, step_timeout)
    )
    if not (isinstance(longest, numbers.Real) and 0 < float(longest) <= MOST_SECONDS):
        raise Error(f"--seconds {seconds} is not allowed: expected a number above 0 and up to {MOST_SECONDS:,}.")
    run = Run(steps=budget, history=past, images=images, device=device)  # type: ignore[arg-type]
    bounds = action_bounds and (value(action_bounds[0]), value(action_bounds[1]))
    environment = Environment(env, pairs("--env-arg", env_arg), limit, bounds, timeout)
    found: list[Finding] = []
    try:
        with chatter_to_stderr():
            for finding in check(environment, Choice(algo, pairs("--set", settings), recipe), run, float(longest)):
                found.append(finding)
    finally:  # what was found before a fault is worth seeing
        if found:
            show(map(_lines, found))
    warned = any(finding.warning for finding in found)
    show(["", "It can be trained, but see the warnings." if warned else "It can be trained."])


def _lines(finding: Finding) -> str:
    text = f"{'Warning: ' if finding.warning else ''}{finding.text}"
    indents = {"initial_indent": finding.topic.ljust(MARGIN), "subsequent_indent": " " * MARGIN}
    return textwrap.fill(text, 110, break_on_hyphens=False, break_long_words=False, **indents)  # type: ignore[arg-type]
