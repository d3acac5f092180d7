"""A run's options as JSON, which another process can act on, checked before any run starts."""

import dataclasses
import inspect
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from quickstudy import algorithms, references
from quickstudy.agent import archive, choosing
from quickstudy.agent.agent import open_first, saved_file
from quickstudy.envs.codec import Codec
from quickstudy.envs.find import Environment, Spaces, args_from_json
from quickstudy.errors import Error, RunError
from quickstudy.runs.commands import checked_run, environment_of
from quickstudy.runs.config import OF_THE_ENVIRONMENT, Run
from quickstudy.runs.roster import INCIDENTAL

Options: TypeAlias = dict[str, Any]
Opened: TypeAlias = dict[str, tuple[Environment, Codec]]  # so that a slow simulator is started only once
CODE, DATA = ("controller", "reward"), ("prefill", "start_from")  # options that name a function, and a path
EVALUATIONS, EVALUATION_EPISODES = 20, 10


def _nameless(what: str) -> Error:
    return Error(
        f"Each run is made in a process of its own, which must be able to import {what}. Define it at the top level "
        "of a file other than the running script, and give the class, the function or path/to/file.py:Name."
    )


def _reference(code: Any, what: str) -> Any:
    if isinstance(code, str):
        return references.absolute(code)
    if not callable(code):
        return code
    if not (reference := references.reference_to(code)):
        raise _nameless(what)
    return reference


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise Error(f"{value!r:.100} cannot be sent to another process. Use numbers, text and lists of them.")


def label_of(algo: Any, options: Options) -> str:
    changed = {} if algo is None or isinstance(algo, str) or inspect.isclass(algo) else choosing.changed(algo)
    values = ", ".join(f"{name}={getattr(value, '__name__', value)}" for name, value in changed.items())
    return f"{options['algo'].rpartition(':')[2]} {values}".strip()


def portable(told: Mapping[str, Any], opened: Opened) -> Options:
    """`told` is as `configs.merged` gives it. Whatever `train` would refuse at once is refused here."""
    run = checked_run(told)
    options = dict(told) | {key: value for key, value in dataclasses.asdict(run).items() if key in told}
    options |= {key: _path(key, told[key]) for key in DATA if key in told}
    options |= {key: _reference(told[key], f"the {key}") for key in CODE if key in told}
    for key in CODE:
        if isinstance(options.get(key), str):
            references.fetch(options[key])
    options |= _algorithm(options)
    options |= _environment(options, run, opened)
    return json.loads(json.dumps(options, default=_plain))


def _path(key: str, source: Any) -> str:
    if isinstance(source, str) and source.startswith("minari:"):
        return source
    if not (isinstance(source, str | os.PathLike) and os.path.exists(path := Path(source).expanduser())):  # noqa: PTH110
        raise Error(f"{key} must name a file or a folder that exists, not {source!r:.100}.")
    return str(path.resolve())


def _algorithm(told: Mapping[str, Any]) -> Options:
    algo, settings = told.get("algo"), told["settings"]
    if algo is None and "start_from" in told:
        algo = archive.read(saved_file(Path(told["start_from"])))[0]["algorithm"]["name"]
    if algo is not None:
        built = choosing.build(algo, settings, told.get("recipe"))
        cls = type(algorithms.bare(built))
        if not (isinstance(algo, str) or inspect.isclass(algo)):
            if not dataclasses.is_dataclass(cls) and vars(algo):
                raise Error(f"The settings of this {cls.__name__} cannot be written down. Make it a dataclass.")
            settings = choosing.changed(built) | {name: getattr(built, name, value) for name, value in settings.items()}
        algo = algorithms.name_of(built) or _reference(algo if isinstance(algo, str) else cls, cls.__name__)
    return {"algo": algo, "settings": {name: _reference(value, name) for name, value in settings.items()}}


def _open(environment: Environment, run: Run) -> tuple[Environment, Codec]:
    (simulator,), codec = open_first(environment, run.images, run.history)
    simulator.close()
    return simulator.description, codec


def _environment(options: Options, run: Run, opened: Opened) -> Options:
    """Opens it once, to learn its id's version and to see that the algorithm fits."""
    environment, algo = environment_of(options), options["algo"]
    if isinstance(environment.source, Spaces) or environment.to_json()["name"] is None:
        raise _nameless("the environment, with arguments that are plain values")
    try:
        key = repr((environment, run.images, run.history))
        environment, codec = opened[key] = opened.get(key) or _open(environment, run)
    except Exception as fault:
        if algo is None or (isinstance(fault, Error) and not isinstance(fault, RunError)):
            raise
        # Otherwise it is the simulator's own fault, which will fail its runs and no others.
    else:
        spec = codec.spec(run.copies)
        algo = algo or algorithms.default_for(spec)[0]
        try:
            algorithms.resolved(choosing.build(algo, options["settings"], options.get("recipe")), spec)
        except Error as fault:
            raise Error(f"On {environment.reference}: {fault}") from None
    saved = environment.to_json()
    limits = {key: value for key in OF_THE_ENVIRONMENT if (value := getattr(environment, key))}
    return {"env": saved["name"], "env_args": saved["args"], "algo": algo} | limits


def repeatable(options: Options, earlier: Options) -> Options:
    """With nothing left to the clock. A grid that earlier runs used stays, though the budget be raised."""
    grid = max(1, options["steps"] // EVALUATIONS) if "steps" in options else 1_000
    # Several copies are seldom between episodes all at once, so they would never be saved.
    fixed = {
        "eval_every": grid,
        "eval_episodes": EVALUATION_EPISODES,
        "exact_checkpoints": options.get("copies", 1) == 1,
    }
    return {key: earlier.get(key, value) for key, value in fixed.items()} | options


def for_train(options: Options) -> dict[str, Any]:
    settings = {name: choosing.as_tuples(value) for name, value in options["settings"].items()}
    return options | {"settings": settings, "env_args": args_from_json(options["env_args"])}


def code_in(options: Options) -> Iterator[str]:
    """The files and the modules that the options name."""
    for value in (*map(options.get, ("env", "algo", *CODE)), *options["settings"].values()):
        if isinstance(value, str) and ":" in value:
            yield value.rpartition(":")[0]


def differences(earlier: Options, now: Options) -> list[str]:
    """Those that would change a run's result, in words."""

    def flat(options: Options) -> dict[str, Any]:
        values = dataclasses.asdict(Run()) | options
        kept = {key: value for key, value in values.items() if key not in (*INCIDENTAL, "seed", "settings")}
        return json.loads(json.dumps(kept | dict(options.get("settings") or {})))

    def moved(before: Any, after: Any) -> bool:
        if not all(isinstance(value, str) and references.names_file(value) for value in (before, after)):
            return False
        return Path(before).name == Path(after).name and not Path(before.rpartition(":")[0]).exists()

    old, new = flat(earlier), flat(now)
    changed = (key for key in old | new if old.get(key) != new.get(key) and not moved(old.get(key), new.get(key)))
    return [f"{key} was {old.get(key, 'not set')} and is now {new.get(key, 'not set')}" for key in changed]
