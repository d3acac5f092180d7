"""What a study is told, by a file and by its caller, spread out into environments by algorithms by variants."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from quickstudy import references
from quickstudy.errors import Error, suggest
from quickstudy.runs import config as configs
from quickstudy.runs.roster import task_name
from quickstudy.settings import MOST, whole_number
from quickstudy.studies.options import CODE, DATA, Opened, Options, label_of, portable
from quickstudy.text import read_toml

MOST_RUNS = 10_000
DEFAULT_SEEDS = 5
STUDY_KEYS = ("seeds", "variants", "out", "workers", "scheduler", "send")
SOURCES = ("preset", "config")
ALIASES = {"envs": "env", "environments": "env", "algos": "algo", "algorithms": "algo", "variant": "variants"}


class Cell(NamedTuple):
    """The runs that differ only in their seed."""

    task: str
    method: str
    options: Options


def several(value: Any) -> list[Any]:
    return list(value) if type(value) in (list, tuple, range) else [value]


def _plain(key: str) -> str:
    return "_".join(key.lower().replace("-", " ").split())


def _own_keys(layer: Any, origin: str, keys: tuple[str, ...]) -> dict[str, Any]:
    """As `configs.tidy` makes it, but with these further keys allowed."""
    if not isinstance(layer, Mapping):
        raise Error(f"{origin} must be a table of options, not {layer!r}.")
    own: dict[str, Any] = {}
    rest: dict[str, Any] = {}
    known = *keys, *configs.KEYS, *configs.ALIASES
    for written, value in layer.items():
        key = ALIASES.get(_plain(written), _plain(written))
        if key == "seed":
            raise Error(f"{origin} gives one seed. A study has `seeds`: a count, or a list, for all its variants.")
        if key not in known and (near := suggest(key, set(known) - {"seed"}, or_list=False)):
            raise Error(f"{origin} has no option {written!r}. {near}")
        if value is not None:
            if key in own or key in rest:
                raise Error(f"{origin} gives {key} twice. Keep one.")
            (own if key in keys else rest)[key] = value
    for key in own.keys() & {"out", *SOURCES}:
        if not isinstance(own[key], str | Path):
            raise Error(f"{origin}: {key} must be one name, not {own[key]!r}.")
    return own | configs.tidy(rest, origin)


def _variants(table: Any, origin: str) -> dict[str, dict[str, Any]]:
    if not isinstance(table, Mapping) or not all(isinstance(label, str) and label.strip() for label in table):
        raise Error(f'{origin}: variants must be tables of options under their labels, as in [variants."wide"].')
    return {label: _own_keys(layer, f"{origin}: variant {label!r}", SOURCES) for label, layer in table.items()}


def _as_meant(layer: dict[str, Any], beside: Path) -> dict[str, Any]:
    """A file's paths are looked for beside it first, and it has no word for None."""

    def meant(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(meant, value))
        if not isinstance(value, str):
            return value
        with suppress(OSError, ValueError):
            if (beside / (value.rpartition(":")[0] if references.names_file(value) else value)).exists():
                return str(beside / value)
        return value

    def code(value: Any) -> Any:
        return [*map(code, value)] if isinstance(value, list) else meant(value) if ":" in str(value) else value

    def setting(value: Any) -> Any:
        return None if str(value).lower() == "none" else code(value)

    readers = dict.fromkeys(("env", "algo", *CODE), code) | dict.fromkeys(("config", "send", *DATA), meant)
    layer = {key: readers[key](value) if key in readers else value for key, value in layer.items()}
    return layer | {"settings": {_plain(name): setting(value) for name, value in layer.get("settings", {}).items()}}


def told(file: Path | None, given: Mapping[str, Any]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The study's own options, and the layers of its runs' options. The caller overrides the file."""
    layers = [_own_keys(given, "study", (*STUDY_KEYS, *SOURCES))]
    variants = _variants(layers[0].get("variants", {}), "study")
    if file is not None:
        layers.insert(0, _as_meant(_own_keys(read_toml(file), str(file), (*STUDY_KEYS, *SOURCES)), file.parent))
        written = _variants(layers[0].get("variants", {}), str(file))
        variants = {label: _as_meant(layer, file.parent) for label, layer in written.items()} | variants
    own = {key: layer.pop(key) for layer in layers for key in STUDY_KEYS if key in layer}
    return own | {"variants": variants}, [part for layer in layers for part in expanded(layer)]


def expanded(layer: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The layer, over the preset and the config that it names."""
    preset = configs.from_preset(str(layer["preset"])) if layer.get("preset") else {}
    config = configs.from_file(Path(layer["config"]).expanduser()) if layer.get("config") else {}
    left_out = ("seed", *SOURCES)
    return [{key: value for key, value in part.items() if key not in left_out} for part in (preset, config, layer)]


def seeds_of(given: Any) -> list[int]:
    if type(given) not in (list, tuple, range):
        return list(range(whole_number("seeds", given, 1, MOST_RUNS)))
    seeds = [whole_number("seed", seed, 0, MOST) for seed in given[: MOST_RUNS + 1]]
    if not seeds or len(set(seeds)) < len(seeds):
        raise Error(f"seeds must be a count, or a list of different seeds, not {given!r:.100}.")
    return seeds


def _methods(layers: list[dict[str, Any]], variants: Mapping[str, Any]) -> Iterator[tuple[str | None, dict[str, Any]]]:
    """The study's own algorithms are run as they are, unless a variant builds on them."""
    own = {label: expanded(layer) for label, layer in variants.items()}
    built_on = any(not any("algo" in part for part in parts) for parts in own.values())
    if not variants or ("algo" in configs.merged(*layers) and not built_on):
        yield None, configs.merged(*layers)
    yield from ((label, configs.merged(*layers, *parts)) for label, parts in own.items())


def cells(layers: list[dict[str, Any]], variants: Mapping[str, Any], seeds: int) -> list[Cell]:
    methods = [
        (label, several(options.get("env", [])), several(options.get("algo")), options)
        for label, options in _methods(layers, variants)
    ]
    if not all(envs and algos for _, envs, algos, _ in methods):
        raise Error("A study needs an environment and an algorithm: --env Pendulum-v1 --algo sac, or a file with them.")
    if (runs := seeds * sum(len(envs) * len(algos) for _, envs, algos, _ in methods)) > MOST_RUNS:
        raise Error(f"This study has {runs:,} runs, and the limit is {MOST_RUNS:,}. Split it.")
    found, opened = [], Opened()
    for variant, envs, algos, options in methods:
        for env, algo in ((env, algo) for env in envs for algo in algos):
            try:
                ready = portable(options | {"env": env, "algo": algo}, opened)
            except Error as fault:
                raise fault if variant is None else Error(f"In the variant {variant!r}: {fault}") from None
            name = label_of(algo, ready)
            label = name if variant is None else variant if len(algos) == 1 else f"{name} {variant}"
            found.append(Cell(task_name(ready), label, ready))
    return _distinct(found)


def _distinct(found: list[Cell]) -> list[Cell]:
    """Simulators' files of one name go by their folders too."""
    files = Counter(task for task, _ in {(cell.task, cell.options["env"]) for cell in found})
    found = [cell._replace(task=task_name(cell.options, depth=2)) if files[cell.task] > 1 else cell for cell in found]
    for (task, method), count in Counter((cell.task, cell.method) for cell in found).items():
        if count > 1:
            raise Error(f"The study has {method} on {task} twice. Keep one, or give each a label as a variant.")
    return found
