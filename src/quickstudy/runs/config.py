"""What a run is told: by a preset, by a TOML file and by its caller, each overriding the one before."""

import codecs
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

DEFAULT_STEPS = 100_000
BUDGETS = ("steps", "episodes", "hours")
TABLES = ("settings", "env_args")
MOST_BYTES = 1_000_000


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
    eval_every: Annotated[s.Natural | None, doc("Steps between evaluations; 0 for none.")] = None
    eval_episodes: Annotated[s.Count | None, doc("Episodes in an evaluation.")] = None
    checkpoint_seconds: Annotated[s.NonNegative, doc("The longest time between checkpoints.")] = 60.0
    exact_checkpoints: Annotated[bool, doc("Checkpoint only between episodes, so that resuming is exact.")] = False
    images: Annotated[ImageLayout, doc("One of auto, channels-first, channels-last and flat.")] = "auto"
    device: Annotated[Literal["cpu", "gpu"] | None, doc("cpu or gpu.")] = None


KEYS = ("env", "algo", "recipe", "time_limit", "action_bounds", *TABLES, *s.annotations(Run))
ALIASES = {"algorithm": "algo", "environment": "env", "set": "settings", "env_arg": "env_args"}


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
        if key in TABLES and not isinstance(value, Mapping):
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


def decoded(data: bytes) -> str:
    """Text as editors save it: UTF-8, UTF-16 or Windows-1252, with any line endings."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16", errors="replace")
    elif b"\0" in data[:2]:
        text = data.decode("utf-16-be" if data[0] == 0 else "utf-16-le", errors="replace")
    else:
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = data.decode("cp1252", errors="replace")
    return re.sub(r"\r\n?", "\n", text).replace("\N{NO-BREAK SPACE}", " ")


def from_file(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
        if len(data) > MOST_BYTES:
            raise Error(f"{path} is over {MOST_BYTES:,} bytes, too large to be a run's settings. Check the path.")
        layer = tidy(tomllib.loads(decoded(data)), str(path))
    except OSError as fault:
        raise Error(f"{path} cannot be read: {fault.strerror}. Check the path.") from None
    except (ValueError, RecursionError) as fault:
        hint = "Text goes in straight quotes, a Windows path in single ones, and decimals take a point."
        raise Error(f"{path} is not valid TOML: {fault}. {hint}") from None

    def meant(value: Any) -> Any:
        if isinstance(value, str) and references.names_file(value):
            beside = str(path.parent / value)
            return beside if Path(beside.rpartition(":")[0]).is_file() else value
        return None if isinstance(value, str) and value.lower() == "none" else value  # TOML has no word for it

    layer["settings"] = {_plain_key(name): meant(value) for name, value in layer.get("settings", {}).items()}
    return layer | {key: meant(layer[key]) for key in ("env", "algo") if key in layer}


def presets() -> dict[str, str]:
    """Each preset's text. Its first line is a comment that describes it."""
    files = sorted(resources.files("quickstudy").joinpath("presets").iterdir(), key=lambda file: file.name)
    return {file.name.removesuffix(".toml"): file.read_text("utf-8") for file in files if file.name.endswith(".toml")}


def from_preset(name: str) -> dict[str, Any]:
    known = presets()
    if name not in known:
        raise Error(f"There is no preset {name!r}. {suggest(name, known)} `quickstudy list` shows them all.")
    return tidy(tomllib.loads(known[name]), name)
