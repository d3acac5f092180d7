"""From what the user says to an algorithm."""

import dataclasses
import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

from quickstudy import algorithms, references
from quickstudy.algorithms.curious import Curious
from quickstudy.algorithms.team import Team
from quickstudy.core import Algorithm
from quickstudy.errors import Error, suggest
from quickstudy.settings import annotations, description, holds_code, is_unset

# From the innermost out. In text and files their settings stand among the algorithm's; the first turns one on.
WRAPPERS: dict[type, list[str]] = {Curious: list(annotations(Curious))[1:], Team: ["share"]}
AROUND = [name for names in WRAPPERS.values() for name in names]

AlgorithmLike: TypeAlias = Algorithm | type[Algorithm] | str


class Choice(NamedTuple):
    """An algorithm that may be left to the default, with settings for whichever it turns out to be."""

    algorithm: AlgorithmLike | None
    settings: Mapping[str, object] | None = None
    recipe: str | None = None


def build(choice: object, settings: Mapping[str, object] | None = None, recipe: str | None = None) -> Algorithm:
    """`choice` is a name, `file.py:Name`, a class or an instance. Settings win over the recipe."""
    if isinstance(choice, str):
        choice = (
            references.fetch(choice) if ":" in choice or references.names_file(choice) else algorithms.named(choice)
        )
    choice, settings, around = unwrapped(choice, settings or {})
    return wrapped(_built(choice, settings, recipe), around)


def unwrapped(algorithm: Any, settings: Mapping[str, object]) -> tuple[Any, dict[str, object], dict[str, object]]:
    """The bare algorithm, its own settings, and those of what is around it."""
    around: dict[str, object] = {}
    while type(algorithm) in WRAPPERS:
        around |= {name: getattr(algorithm, name) for name in WRAPPERS[type(algorithm)]}
        algorithm = algorithm.algorithm
    around |= {name: settings[name] for name in AROUND if name in settings and not hasattr(algorithm, name)}
    return algorithm, {name: value for name, value in settings.items() if name not in around}, around


def wrapped(algorithm: Algorithm, around: Mapping[str, object]) -> Algorithm:
    for cls, names in WRAPPERS.items():
        given = {name: around[name] for name in names if name in around}
        if given and names[0] not in given:
            raise Error(f"{min(given)} needs a {names[0]}. Also set {names[0]}: {description(cls, names[0])}")
        algorithm = algorithm if given.get(names[0]) is None else cls(algorithm, **given)
    return algorithm


def _built(choice: object, settings: Mapping[str, object], recipe: str | None) -> Algorithm:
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


def settings_of(algorithm: object) -> dict[str, object]:
    """Of a bare algorithm. One that is no dataclass has none."""
    fields = dataclasses.fields(algorithm) if dataclasses.is_dataclass(algorithm) else ()
    return {field.name: getattr(algorithm, field.name) for field in fields if field.init}


def changed(algorithm: Algorithm) -> dict[str, object]:
    """The settings that make this instance from its bare class."""
    bare, _, around = unwrapped(algorithm, {})
    own = settings_of(bare)
    usual = {name: getattr(cls, name) for cls, names in WRAPPERS.items() for name in names[1:]}
    usual |= {name: getattr(type(bare), name, ...) for name in own}

    def differs(value: object, default: object) -> bool:
        return value != default or is_unset(value) != is_unset(default)

    return {name: value for name, value in (own | around).items() if differs(value, usual.get(name, ...))}


def rebuilt(algorithm: Algorithm, settings: Mapping[str, object], recipe: str | None) -> Algorithm:
    """With other settings. Each player of a team keeps what was resolved for it."""
    bent_by = getattr(unwrapped(algorithm, {})[0], "bent_by", {})
    # What was resolved for the old value is unset, so that a new one means what it does in a new agent.
    settings = {other: None for name in settings for other in bent_by.get(name, ())} | dict(settings)
    other = build(algorithm, settings, recipe)
    if not (isinstance(algorithm, Team) and isinstance(other, Team)):
        return other
    own = {name: value for name, value in settings.items() if name != "share"}
    return dataclasses.replace(other, learners=tuple(build(learner, own, recipe) for learner in algorithm.learners))


def unbent(old: Algorithm, new: Algorithm) -> Algorithm:
    """A copy of `old` with other settings, less what was resolved to bend their old values."""
    before, now = (unwrapped(algorithm, {})[0] for algorithm in (old, new))
    differing = {name: value for name, value in settings_of(now).items() if value != getattr(before, name, None)}
    return rebuilt(new, differing, None)


def as_tuples(value: object) -> object:
    return tuple(map(as_tuples, value)) if isinstance(value, list) else value
