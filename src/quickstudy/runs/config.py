"""What a run is told: by a preset, by a TOML file and by its caller, each overriding the one before."""

import os
import re
import tomllib
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta

from quickstudy import references
from quickstudy import settings as s
from quickstudy.envs.observations import ImageLayout
from quickstudy.errors import Error, suggest
from quickstudy.settings import doc, settings
from quickstudy.text import read_toml

DEFAULT_STEPS = 100_000
BUDGETS = ("steps", "episodes", "hours")
TABLES = ("settings", "env_args")


@settings
class Run:
    """The options of a run that belong to neither the environment nor the algorithm."""

    steps: Annotated[s.Count | None, doc("The budget in environment steps.")] = None
    episodes: Annotated[s.Count | None, doc("The budget in episodes.")] = None
    hours: Annotated[s.Positive | None, doc("The budget in hours.")] = None
    until: Annotated[float | None, doc("Stop once an evaluation's mean return reaches this.")] = None
    seed: Annotated[int, Meta(ge=0), doc("Decides the whole run.")] = 0
    copies: Annotated[s.Count, doc("Copies of the environment.")] = 1
    history: Annotated[s.Natural, doc("Earlier steps, observation and action, that the policy also sees.")] = 0
    overlap: Annotated[bool | None, doc("Learn while the simulator steps. None: if it runs in a worker.")] = None
    drop_replay: Annotated[bool, doc("Leave behind the replay of the agent that the run starts from.")] = False
    tensorboard: Annotated[bool, doc("Also log for TensorBoard.")] = False
    eval_every: Annotated[s.Natural | None, doc("Steps between evaluations; 0 for none.")] = None
    eval_episodes: Annotated[s.Count | None, doc("Episodes in an evaluation.")] = None
    checkpoint_seconds: Annotated[s.NonNegative, doc("The longest time between checkpoints.")] = 60.0
    exact_checkpoints: Annotated[bool, doc("Checkpoint only between episodes, so that resuming is exact.")] = False
    images: Annotated[ImageLayout, doc("One of auto, channels-first, channels-last and flat.")] = "auto"
    device: Annotated[Literal["cpu", "gpu"] | None, doc("cpu or gpu.")] = None


OF_THE_ENVIRONMENT = ("time_limit", "action_bounds", "step_timeout", "restarts", "in_process")
HEAD_START = ("start_from", "prefill", "columns", "reward", "controller")
KEYS = ("env", "algo", "recipe", *OF_THE_ENVIRONMENT, *HEAD_START, *TABLES, *s.annotations(Run))
ALIASES = {
    "algorithm": "algo",
    "environment": "env",
    "set": "settings",
    "env_arg": "env_args",
    "from": "start_from",
    "column": "columns",
}


def _plain_key(key: str) -> str:
    return re.sub(r"[-\s]+", "_", key.strip().lower())


def tidy(layer: Mapping[str, Any], origin: str) -> dict[str, Any]:
    """The layer under our own keys, without what it leaves unsaid."""
    tidied: dict[str, Any] = {}
    for written, value in layer.items():
        key = ALIASES.get(_plain_key(written), _plain_key(written))
        if key not in KEYS:
            near = suggest(key, KEYS, or_list=False) or "An algorithm's own settings go under `settings`."
            raise Error(f"{origin} has no option {written!r}. {near}")
        if value is None:
            continue
        if key in tidied:
            raise Error(f"{origin} gives {key} twice. Keep one.")
        if key in (*TABLES, "columns") and not isinstance(value, Mapping):
            raise Error(f"{origin}: {written} must be a table of names and values, not {value!r}.")
        if key == "recipe" and not isinstance(value, str):
            raise Error(f"{origin}: recipe must be a name, such as 'paper', not {value!r}.")
        tidied[key] = value
    return tidied


def merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    result: dict[str, Any] = {table: {} for table in TABLES}
    for layer in layers:
        if layer.keys() & BUDGETS:  # a later budget replaces an earlier one, whatever its unit
            result = {key: value for key, value in result.items() if key not in BUDGETS}
        result |= {key: result[key] | dict(value) if key in TABLES else value for key, value in layer.items()}
    if not result.keys() & BUDGETS:
        result["steps"] = DEFAULT_STEPS
    return result


def from_file(path: Path) -> dict[str, Any]:
    layer = tidy(read_toml(path), str(path))

    def meant(value: Any) -> Any:
        if isinstance(value, str) and references.names_file(value):
            beside = str(path.parent / value)
            return beside if Path(beside.rpartition(":")[0]).is_file() else value
        return None if isinstance(value, str) and value.lower() == "none" else value  # TOML has no word for it

    layer["settings"] = {_plain_key(name): meant(value) for name, value in layer.get("settings", {}).items()}
    for key in ("start_from", "prefill"):
        if isinstance(layer.get(key), str) and os.path.exists(path.parent / layer[key]):  # noqa: PTH110 (never raises)
            layer[key] = str(path.parent / layer[key])
    layer |= {key: meant(layer[key]) for key in ("env", "algo", "reward", "controller") if key in layer}
    return {key: value for key, value in layer.items() if value is not None}


def presets() -> dict[str, str]:
    """Each preset's text. Its first line is a comment that describes it."""
    files = sorted(resources.files("quickstudy").joinpath("presets").iterdir(), key=lambda file: file.name)
    return {file.name.removesuffix(".toml"): file.read_text("utf-8") for file in files if file.name.endswith(".toml")}


def from_preset(name: str) -> dict[str, Any]:
    known = presets()
    if name not in known:
        raise Error(f"There is no preset {name!r}. {suggest(name, known)} `quickstudy list` shows them all.")
    return tidy(tomllib.loads(known[name]), name)
