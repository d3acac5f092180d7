"""An algorithm as a file describes it, and back. A file holds no code."""

import dataclasses
import json
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn

import numpy as np
from msgspec.structs import replace

from quickstudy import algorithms
from quickstudy.algorithms import choosing
from quickstudy.algorithms.team import Team
from quickstudy.core import Algorithm, Spec
from quickstudy.errors import Error
from quickstudy.saved.header import SavedAlgorithm
from quickstudy.saved.migrations import upgraded_settings
from quickstudy.settings import as_set, is_unset


class AbsentCode(NamedTuple):
    """Holds the place of the user's function in an agent that was loaded without it."""

    setting: str

    def __call__(self, *_: object) -> NoReturn:
        raise Error(
            f"This agent was trained with your own {self.setting}, and a saved file holds no code. "
            f"Pass the same one again: qs.load(path, env, algorithm=qs.<Algorithm>({self.setting}=...))."
        )


def require_code(algorithm: Algorithm) -> None:
    for value in getattr(algorithms.bare(algorithm), "__dict__", {}).values():
        if isinstance(value, AbsentCode):
            value()


def describe(algorithm: Algorithm) -> SavedAlgorithm:
    """Settings that hold code are listed by name alone."""
    if isinstance(algorithm, Team) and algorithm.learners:
        players = [describe(learner) for learner in algorithm.learners]
        own = [player.settings for player in players]
        common = {name: value for name, value in own[0].items() if all(other[name] == value for other in own)}
        return replace(players[0], settings=common | {"share": algorithm.share}, players=own)
    algorithm, _, around = choosing.unwrapped(algorithm, {})
    values = {name: _plain(value) for name, value in choosing.settings_of(algorithm).items()}
    code = [name for name, value in values.items() if not _is_json(value)]
    settings = {name: value for name, value in values.items() if name not in code} | around
    return SavedAlgorithm(algorithms.name_of(algorithm), type(algorithm).__name__, settings, code)


def _plain(value: object) -> object:
    """With Python's numbers for NumPy's, and for a usual default that no `resolve` has replaced."""
    if type(value) in (tuple, list):
        return type(value)(map(_plain, value))  # type: ignore[call-arg, call-overload]
    return value.item() if isinstance(value, np.number | np.bool_) else as_set(value)


def _is_json(value: object) -> bool:
    try:
        json.dumps(value)
    except (TypeError, ValueError):
        return False
    return not callable(value)


def _saved_as(value: object, saved: object) -> bool:
    return _is_json(plain := _plain(value)) and json.dumps(plain) == json.dumps(saved)


def overruled(given: choosing.AlgorithmLike, loaded: Algorithm, spec: Spec) -> list[str]:
    """The settings that were set in `given`, and which the saved ones have taken the place of."""
    asked = choosing.build(given)
    cls, ours, theirs = type(algorithms.bare(asked)), describe(loaded).settings, describe(asked).settings
    names = [name for name, value in theirs.items() if not _saved_as(getattr(cls, name, ...), value)]
    with suppress(Error):  # `resolve` may have moved a setting, such as one that was too large for the task
        theirs |= describe(algorithms.resolved(asked, spec)).settings
    return [name for name in names if name in ours and not _saved_as(theirs[name], ours[name])]


def revive(saved: SavedAlgorithm, given: choosing.AlgorithmLike | None) -> Algorithm:
    """The algorithm that a file describes. Its settings win; `given` supplies only code."""
    if saved.players:
        learners = tuple(revive(replace(saved, settings=own, players=None), given) for own in saved.players)
        return Team(algorithm=learners[0], share=saved.settings["share"], learners=learners)
    given = None if given is None else algorithms.bare(choosing.build(given))
    _, settings, around = choosing.unwrapped(given, saved.settings)
    return choosing.wrapped(_revived(replace(saved, settings=settings), given), around)


def _revived(saved: SavedAlgorithm, given: Any) -> Algorithm:
    if given is None:
        if saved.name is None:
            raise Error(
                f"This agent was trained by your own algorithm, {saved.class_name}, and a saved file holds no code. "
                "Pass it again: qs.load(path, algorithm=...)."
            )
        cls = algorithms.named(saved.name)
        return cls(**upgraded_settings(cls, saved.settings), **{name: AbsentCode(name) for name in saved.code})
    if type(given).__name__ != saved.class_name:
        raise Error(f"This agent was trained by {saved.class_name}, not {type(given).__name__}. Pass that one.")
    if not dataclasses.is_dataclass(type(given)):
        return given
    absent = {name: AbsentCode(name) for name in saved.code if getattr(given, name, None) is None}
    upgraded = upgraded_settings(type(given), saved.settings)
    if strays := upgraded.keys() - {field.name for field in dataclasses.fields(given)}:
        raise Error(f"This agent was saved with a setting {min(strays)!r}, which {saved.class_name} does not have.")
    settings = {name: choosing.as_tuples(value) for name, value in upgraded.items() if not _has(given, name, value)}
    # Not through `build`, which would import a function that the file names.
    return dataclasses.replace(given, **settings | absent)


def _has(given: object, name: str, saved: object) -> bool:
    """JSON loses types, such as a tuple's, an Enum's or a key's. A value that is given as it was saved keeps them."""
    value = getattr(given, name)
    return not is_unset(value) and _saved_as(value, saved)
