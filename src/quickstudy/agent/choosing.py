"""From what the user or a file says to an algorithm, and back."""

import dataclasses
import inspect
import json
from collections.abc import Mapping
from typing import Any, NamedTuple, NoReturn

from quickstudy import algorithms, references
from quickstudy.algorithms.curious import Curious
from quickstudy.algorithms.team import Team
from quickstudy.core import Algorithm
from quickstudy.errors import Error, suggest
from quickstudy.settings import annotations, description, holds_code

# From the innermost out. In text and files their settings stand among the algorithm's; the first turns one on.
WRAPPERS: dict[Any, list[str]] = {Curious: list(annotations(Curious))[1:], Team: ["share"]}
AROUND = [name for names in WRAPPERS.values() for name in names]


class AbsentCode(NamedTuple):
    """Holds the place of the user's function in an agent that was loaded without it."""

    setting: str

    def __call__(self, *_: Any) -> NoReturn:
        raise Error(
            f"This agent was trained with your own {self.setting}, and a saved file holds no code. "
            f"Pass the same one again: qs.load(path, env, algorithm=qs.<Algorithm>({self.setting}=...))."
        )


class Choice(NamedTuple):
    """An algorithm that may be left to the default, with settings for whichever it turns out to be."""

    algorithm: Any
    settings: Mapping[str, Any] | None = None
    recipe: str | None = None


def build(choice: Any, settings: Mapping[str, Any] | None = None, recipe: str | None = None) -> Algorithm:
    """`choice` is a name, `file.py:Name`, a class or an instance. Settings win over the recipe."""
    if isinstance(choice, str):
        choice = (
            references.fetch(choice) if ":" in choice or references.names_file(choice) else algorithms.named(choice)
        )
    choice, settings, around = _unwrapped(choice, settings or {})
    return _wrapped(_built(choice, settings, recipe), around)


def _unwrapped(algorithm: Any, settings: Mapping[str, Any]) -> tuple[Any, dict[str, Any], dict[str, Any]]:
    """The bare algorithm, its own settings, and those of what is around it."""
    around: dict[str, Any] = {}
    while type(algorithm) in WRAPPERS:
        around |= {name: getattr(algorithm, name) for name in WRAPPERS[type(algorithm)]}
        algorithm = algorithm.algorithm
    around |= {name: settings[name] for name in AROUND if name in settings and not hasattr(algorithm, name)}
    return algorithm, {name: value for name, value in settings.items() if name not in around}, around


def _wrapped(algorithm: Algorithm, around: Mapping[str, Any]) -> Algorithm:
    for cls, names in WRAPPERS.items():
        given = {name: around[name] for name in names if name in around}
        if given and names[0] not in given:
            raise Error(f"{min(given)} needs a {names[0]}. Also set {names[0]}: {description(cls, names[0])}")
        algorithm = algorithm if given.get(names[0]) is None else cls(algorithm, **given)
    return algorithm


def _built(choice: Any, settings: Mapping[str, Any], recipe: str | None) -> Algorithm:
    if not isinstance(choice, Algorithm):
        raise Error(f"{choice!r} is not an algorithm: that needs resolve, plan, init, act and observe. Try qs.SAC().")
    cls: Any = choice if inspect.isclass(choice) else type(choice)
    recipes = getattr(cls, "recipes", {})
    if recipe is not None and recipe not in recipes:
        raise Error(f"{cls.__name__} has no recipe {recipe!r}. {suggest(recipe, recipes)}")
    values = {**recipes.get(recipe, {}), **settings}
    known = annotations(cls) if values and hasattr(cls, "__dataclass_fields__") else {}
    for name, value in values.items():
        if name not in known:
            raise Error(f"{cls.__name__} has no setting {name!r}. {suggest(name, [*known, *AROUND])}")
        if isinstance(value, str) and holds_code(cls, name):
            values[name] = references.fetch(value)
    if inspect.isclass(choice):
        return cls(**values)
    return dataclasses.replace(choice, **values) if values else choice  # type: ignore[type-var]


def describe(algorithm: Any) -> dict[str, Any]:
    """As JSON. Settings that hold code are listed by name alone."""
    if isinstance(algorithm, Team) and algorithm.learners:
        players = [describe(learner) for learner in algorithm.learners]
        own = [player["settings"] for player in players]
        common = {name: value for name, value in own[0].items() if all(other[name] == value for other in own)}
        return players[0] | {"settings": common | {"share": algorithm.share}, "players": own}
    algorithm, _, around = _unwrapped(algorithm, {})
    fields = dataclasses.fields(algorithm) if dataclasses.is_dataclass(algorithm) else ()
    values = {field.name: getattr(algorithm, field.name) for field in fields if field.init}
    code = [name for name, value in values.items() if not _is_json(value)]
    return {
        "name": algorithms.name_of(algorithm),
        "class": type(algorithm).__name__,
        "settings": {name: value for name, value in values.items() if name not in code} | around,
        "code": code,
    }


def changed(algorithm: Any) -> dict[str, Any]:
    """The settings that make this instance from its bare class."""
    bare, _, around = _unwrapped(algorithm, {})
    described = describe(bare)
    own = described["settings"] | {name: getattr(bare, name) for name in described["code"]}
    usual = {name: getattr(cls, name) for cls, names in WRAPPERS.items() for name in names[1:]}
    usual |= {name: getattr(type(bare), name, ...) for name in own}
    return {name: value for name, value in (own | around).items() if value != usual.get(name, ...)}


def rebuilt(algorithm: Algorithm, settings: Mapping[str, Any], recipe: str | None) -> Algorithm:
    """With other settings. Each player of a team keeps what was resolved for it."""
    other = build(algorithm, settings, recipe)
    if not (isinstance(algorithm, Team) and isinstance(other, Team)):
        return other
    own = {name: value for name, value in settings.items() if name != "share"}
    return dataclasses.replace(other, learners=tuple(build(learner, own, recipe) for learner in algorithm.learners))


def _is_json(value: Any) -> bool:
    try:
        json.dumps(value)
    except (TypeError, ValueError):
        return False
    return not callable(value)


def revive(saved: Mapping[str, Any], given: Any) -> Algorithm:
    """The algorithm that a file describes. Its settings win; `given` supplies only code."""
    if "players" in saved:
        alone = {key: value for key, value in saved.items() if key != "players"}
        learners = tuple(revive(alone | {"settings": own}, given) for own in saved["players"])
        return Team(algorithm=learners[0], share=saved["settings"]["share"], learners=learners)
    given = None if given is None else algorithms.bare(build(given))
    _, settings, around = _unwrapped(given, saved["settings"])
    return _wrapped(_revived({**saved, "settings": settings}, given), around)


def _settings_in(saved: Mapping[str, Any], cls: type) -> dict[str, Any]:
    """A file from before a setting existed gets the value at which that setting changes nothing."""
    return {**getattr(cls, "absent_means", {}), **saved["settings"]}


def _revived(saved: Mapping[str, Any], given: Any) -> Algorithm:
    if given is None:
        if saved["name"] is None:
            raise Error(
                f"This agent was trained by your own algorithm, {saved['class']}, and a saved file holds no code. "
                "Pass it again: qs.load(path, algorithm=...)."
            )
        cls = algorithms.named(saved["name"])
        return cls(**_settings_in(saved, cls), **{name: AbsentCode(name) for name in saved["code"]})
    if type(given).__name__ != saved["class"]:
        raise Error(f"This agent was trained by {saved['class']}, not {type(given).__name__}. Pass that one.")
    if not hasattr(given, "__dataclass_fields__"):
        return given
    absent = {name: AbsentCode(name) for name in saved["code"] if getattr(given, name, None) is None}
    # JSON has no tuples, and the user's own class may not convert.
    settings = {name: as_tuples(value) for name, value in _settings_in(saved, type(given)).items()}
    if strays := settings.keys() - {field.name for field in dataclasses.fields(given)}:
        raise Error(f"This agent was saved with a setting {min(strays)!r}, which {saved['class']} does not have.")
    # Not through `build`, which would import a function that the file names.
    return dataclasses.replace(given, **settings | absent)


def as_tuples(value: Any) -> Any:
    return tuple(map(as_tuples, value)) if isinstance(value, list) else value


def require_code(algorithm: Algorithm) -> None:
    for value in getattr(algorithms.bare(algorithm), "__dict__", {}).values():
        if isinstance(value, AbsentCode):
            value()
