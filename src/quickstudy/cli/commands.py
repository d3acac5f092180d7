"""The commands. Each reads its flags, calls the library and prints the result."""

import json
import math
import shlex
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from quickstudy.agent.evaluation import evaluate
from quickstudy.agent.progress import say
from quickstudy.cli import listing
from quickstudy.cli.app import Number, app, program
from quickstudy.cli.output import chatter_to_stderr, show
from quickstudy.cli.values import pairs, value
from quickstudy.errors import Error
from quickstudy.runs import commands
from quickstudy.runs.folder import Folder
from quickstudy.runs.opening import open_for_evaluation
from quickstudy.runs.options import draw_options
from quickstudy.runs.video import record


def _report(result: commands.Result) -> None:
    with chatter_to_stderr():
        result.agent.close()
    lines = [f"Trained for {result.agent.steps:,} steps."]
    if result.mean is not None:
        rows = Folder(result.folder).evaluations.rows()
        lines[0] += f" Evaluation took {sum(row['steps_spent'] for row in rows):,.0f} more."
        lines.append(f"Mean return in evaluation: {result.mean:.6g}")
        if not math.isnan(rate := rows[-1].get("success_rate", math.nan)):
            lines.append(f"Success rate: {rate:.0%}")
        if not math.isnan(baseline := rows[-1].get("controller", math.nan)):
            lines.append(f"Your controller, on the same starts: {baseline:.6g}")
    show([*lines, f"Run folder: {result.folder}", f"Learning curve: {result.folder / 'curve.png'}"])
    folder, more = shlex.quote(str(result.folder)), 2 * result.agent.steps
    say(f"Next, try: {program()} eval {folder}\n       or: {program()} resume {folder} --steps {more}")


def _columns(texts: list[str] | None) -> dict[str, Any] | None:
    """A column's name is taken as it is typed. One of our names that is given again gathers a list."""
    found: dict[str, list[str]] = {}
    for text in texts or ():
        ours, equals, theirs = text.partition("=")
        if not (equals and ours.strip()):
            raise Error(f"--column takes our name and the file's, as in obs_0=TT-101, not {text!r}.")
        found.setdefault(ours.strip(), []).append(theirs)
    return {ours: theirs if theirs[1:] else theirs[0] for ours, theirs in found.items()} or None


@app.command
def train(
    env: str | None = None,
    /,
    *,
    algo: str | None = None,
    steps: Number = None,
    episodes: Number = None,
    hours: Number = None,
    until: Number = None,
    seed: Number = None,
    out: Path | None = None,
    settings: Annotated[list[str] | None, Parameter(name="--set")] = None,
    env_arg: list[str] | None = None,
    config: Path | None = None,
    recipe: str | None = None,
    preset: str | None = None,
    copies: Number = None,
    history: Number = None,
    time_limit: Number = None,
    action_bounds: Annotated[tuple[str, str] | None, Parameter(allow_leading_hyphen=True)] = None,
    step_timeout: Number = None,
    restarts: Number = None,
    in_process: bool | None = None,
    overlap: Annotated[bool | None, Parameter(negative="--no-overlap")] = None,
    prefill: str | None = None,
    column: list[str] | None = None,
    reward: str | None = None,
    controller: str | None = None,
    start_from: Annotated[Path | None, Parameter(name="--from")] = None,
    drop_replay: bool | None = None,
    tensorboard: bool | None = None,
    eval_every: Number = None,
    eval_episodes: Number = None,
    checkpoint_seconds: Number = None,
    exact_checkpoints: bool | None = None,
    images: str | None = None,
    device: str | None = None,
) -> None:
    """Train an agent into a new run folder.

    Args:
        env: A Gymnasium id, or path/to/file.py:Name.
        algo: A name from `quickstudy list`, or file.py:Name. By default, one that suits the actions.
        steps: The budget in environment steps. With no budget, 100,000.
        episodes: The budget in episodes.
        hours: The budget in hours.
        until: Stop early once an evaluation's mean return reaches this.
        seed: Decides the whole run. By default 0.
        out: The run's folder. By default a new one under runs/.
        settings: An algorithm's setting, as key=value. Repeat it for more.
        env_arg: An argument of the environment, as key=value. Repeat it for more.
        config: A TOML file of these options. Flags override it.
        recipe: Standard settings for any task: textbook or paper.
        preset: A recipe with an environment and a budget. See `quickstudy list`.
        copies: Copies of the environment. Several run in worker processes.
        history: Earlier steps that the policy also sees, for a plant that is only partly observed.
        time_limit: Truncate episodes after this many steps.
        action_bounds: LOW HIGH, for a simulator that lacks them. Per dimension: 0,-1 5,1.
        step_timeout: Seconds after which a step counts as hung.
        restarts: How often a simulator that raises, exits or hangs is started again.
        in_process: Keep several copies in this process, which is faster for a fast simulator.
        overlap: Learn while a slow simulator steps. By default, if it runs in worker processes.
        prefill: Logged steps to start from: a CSV file, minari:ID or another run's folder.
        column: Our name for a column of that CSV file, as obs_0=TT-101. Repeat it for more.
        reward: The reward of a logged step, as file.py:name(observation, action, next_observation).
        controller: Your own, as file.py:Name. It drives the warm-up, and is scored beside the agent.
        start_from: A run's folder or a saved file to fine-tune.
        drop_replay: With --from: forget the stored steps, since the plant has changed.
        tensorboard: Also log for TensorBoard.
        eval_every: Steps between evaluations; 0 for none. By default they take about a tenth of the time.
        eval_episodes: Episodes in each evaluation. By default up to 10, or 20 with --until.
        checkpoint_seconds: The longest time between checkpoints. By default 60.
        exact_checkpoints: Checkpoint only between episodes, so that a resumed run is the same bit for bit.
        images: How to read an observation with three axes: auto, channels-first, channels-last or flat.
        device: cpu or gpu. By default a GPU if JAX has one.
    """
    numbers = dict(
        steps=steps, episodes=episodes, hours=hours, until=until, seed=seed, copies=copies, time_limit=time_limit,
        eval_every=eval_every, eval_episodes=eval_episodes, checkpoint_seconds=checkpoint_seconds, history=history,
        step_timeout=step_timeout, restarts=restarts,
    )  # fmt: skip
    with chatter_to_stderr():
        result = commands.train(
            env,
            algo,
            out=out,
            preset=preset,
            config=config,
            recipe=recipe,
            settings=pairs("--set", settings),
            env_args=pairs("--env-arg", env_arg),
            action_bounds=action_bounds and tuple(map(value, action_bounds)),
            in_process=in_process,
            overlap=overlap,
            prefill=prefill,
            columns=_columns(column),
            reward=reward,
            controller=controller,
            start_from=start_from,
            drop_replay=drop_replay,
            tensorboard=tensorboard,
            exact_checkpoints=exact_checkpoints,
            images=images,
            device=device,
            **{name: value(text) for name, text in numbers.items() if text is not None},
        )
    _report(result)


@app.command
def resume(
    folder: Path,
    /,
    *,
    steps: Number = None,
    env: str | None = None,
    algo: str | None = None,
    controller: str | None = None,
    restarts: Number = None,
    step_timeout: Number = None,
) -> None:
    """Go on with a run from its last checkpoint.

    Args:
        folder: The run's folder.
        steps: A new total of steps. By default the run's own budget.
        env: The run's environment, if its file has moved.
        algo: Your own algorithm, if its file has moved.
        controller: The run's controller, if its file has moved.
        restarts: From now on, start a failed simulator again up to this many times.
        step_timeout: From now on, stop a step that takes more seconds than this.
    """
    numbers = dict(steps=steps, restarts=restarts, step_timeout=step_timeout)
    given = {name: value(text) for name, text in numbers.items() if text is not None}
    with chatter_to_stderr():
        result = commands.resume(folder, env=env, algorithm=algo, controller=controller, **given)
    _report(result)


@app.command(name="eval")
def evaluate_saved(
    path: Path,
    /,
    *,
    env: str | None = None,
    env_arg: list[str] | None = None,
    algo: str | None = None,
    episodes: Number = "20",
    seed: Number = "10000",
    best: bool = False,
    options: Path | None = None,
    video: Path | None = None,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
) -> None:
    """Score a saved agent.

    Args:
        path: A run folder, whose latest checkpoint is scored, or a saved file.
        env: The environment. By default the one that it was trained on.
        env_arg: An argument of the environment, as key=value. Repeat it for more.
        algo: Your own algorithm, as file.py:Name, for a file that one trained.
        episodes: How many episodes to play.
        seed: Episode i is reset with seed + i.
        best: Score the folder's best.safetensors instead.
        options: Draw an Option-Critic agent's options into this PNG file.
        video: Film the first episode into this .gif or .mp4 file.
        as_json: Print JSON.
    """
    with chatter_to_stderr():
        agent, environment = open_for_evaluation(path, env, pairs("--env-arg", env_arg), algo, best)
        if options:
            draw_options(agent, environment, options)
        if video:
            record(agent, environment, video, seed=value(str(seed)))
        result = evaluate(agent, environment, value(str(episodes)), value(str(seed)))
    if as_json:
        summary = {"mean": result.mean, "std": result.std, "success_rate": result.success_rate}
        show([json.dumps({**summary, **vars(result), "steps": agent.steps})])
    else:
        spread = f"standard deviation {result.std:.4g}, {len(result.returns)} episodes"
        spread += "" if result.success_rate is None else f", success rate {result.success_rate:.0%}"
        show([f"Mean return after {agent.steps:,} steps of training: {result.mean:.6g} ({spread})"])


@app.command(name="list")
def list_all(algo: str | None = None, /) -> None:
    """Show the algorithms with their settings, the presets and the bundled tasks.

    Args:
        algo: Show this algorithm alone.
    """
    show(listing.algorithm_lines(algo) if algo else listing.all_lines())
