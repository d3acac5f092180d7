"""Frozen dataclasses that check each value against its annotation."""

import dataclasses
import functools
import inspect
import math
from collections.abc import Hashable, Mapping
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, dataclass_transform, get_args, get_origin, get_type_hints
from weakref import WeakSet

import msgspec
from msgspec import Meta

from quickstudy.errors import Error, suggest
from quickstudy.schedules import read_schedule

T = TypeVar("T")
SCHEDULED = Meta(extra={"scheduled": True})  # marks a number that may be a `Linear` instead
CODE = Meta(extra={"code": True})  # marks a setting that holds the user's function


class Replaceable:
    """A default that reads as a number, and yet counts as unset: `resolve` may put another in its place."""

    home = ""  # given for any other setting, it is a plain number

    def __set_name__(self, owner: type, name: str) -> None:
        self.home = f"{owner.__qualname__}.{name}"


class Usual(Replaceable, float):
    pass


class UsualCount(Replaceable, int):
    pass


def is_unset(value: object) -> bool:
    return value is None or isinstance(value, Replaceable)


def as_set(value: Any) -> Any:
    """A usual default as the plain number that it reads as."""
    return value.real if isinstance(value, Usual | UsualCount) else value


@dataclass_transform(frozen_default=True, kw_only_default=True)
def settings(cls: type[T]) -> type[T]:
    """Makes a frozen dataclass that checks each value against its annotation. Those with defaults go by name.

    So is any subclass, whether it is written with this decorator, with `dataclass` or with none.
    """
    if not dataclasses.is_dataclass(cls):
        _watch_subclasses(cls)
    _FINISHED.add(cls)
    _DECORATED.add(cls)
    _check_on_init(dataclasses.dataclass(frozen=True, kw_only=True)(cls))
    return cls


def _first_use(cls: type[T], *_: object, **__: object) -> T:
    _finish(cls)
    return object.__new__(cls)


_FIRST_USE = staticmethod(_first_use)
_DECORATED: WeakSet[type] = WeakSet()
_FINISHED: WeakSet[type] = WeakSet()


def _watch_subclasses(root: Any) -> None:
    """A subclass is finished at its first use, since a decorator may yet come when it is made."""

    def note(cls: Any, **options: object) -> None:
        super(root, cls).__init_subclass__(**options)
        _finish(cls)  # its parents
        if not vars(cls).keys() & {"__init__", "__new__"}:
            cls.__new__ = _FIRST_USE

    root.__init_subclass__ = classmethod(note)


def _finish(subclass: type) -> None:
    for cls in reversed(subclass.__mro__):
        if vars(cls).get("__new__") is not _FIRST_USE or cls in _FINISHED:
            continue
        _FINISHED.add(cls)
        if "__dataclass_fields__" not in vars(cls):
            # A table or a bare annotation is no setting, though `dataclass` would take it for one.
            own = {name: hint for name, hint in inspect.get_annotations(cls).items() if _is_default(cls, name)}
            if not own:
                continue
            cls.__annotations__ = own
            dataclasses.dataclass(frozen=True, kw_only=True)(cls)
        _check_on_init(cls)


def _is_default(cls: type, name: str) -> bool:
    return name in vars(cls) and isinstance(vars(cls)[name], Hashable) and not name.startswith("_")


def _check_on_init(cls: Any) -> None:
    assign, fields = cls.__init__, [field for field in dataclasses.fields(cls) if field.init]
    required = [field.name for field in fields if field.default is field.default_factory]
    positions = [field.name for field in fields if field.name in required or not field.kw_only]
    defaults = {field.name: field.default for field in fields if field.default is not dataclasses.MISSING}

    @functools.wraps(assign)
    def check_and_assign(self: object, *positional: object, **values: object) -> None:
        title, now = type(self).__name__, {name: getattr(type(self), name) for name in defaults}
        reassigned = {name: value for name, value in now.items() if value is not defaults[name]}  # as in `gamma = 0.9`
        values = reassigned | dict(zip(positions, positional, strict=False)) | values
        if len(positional) > len(positions):
            raise Error(f"{title} takes its settings by name, as in {title}(name=value).")
        if missing := [name for name in required if name not in values]:
            raise Error(f"{title} needs its {missing[0]}. {description(cls, missing[0])}")
        assign(self, **{name: checked(cls, name, value) for name, value in values.items()})

    cls.__init__ = check_and_assign
    if "__new__" in vars(cls):  # whose signature would be shown instead
        cls.__signature__ = inspect.signature(functools.partial(assign, None))


@functools.cache
def annotations(cls: type) -> Mapping[str, Any]:
    """Each setting's type. One that a subclass restates as a bare `float` or the like keeps its limits."""
    _finish(cls)
    hints: dict[str, object] = {}
    for parent in reversed(cls.__mro__):
        for name, hint in _own_hints(parent).items():
            restated = get_origin(hints.get(name)) is Annotated and get_origin(hint) is not Annotated
            if not (restated and hint in (get_args(hints[name])[0], tuple, tuple[int, ...])):
                hints[name] = hint
    return {field.name: hints[field.name] for field in dataclasses.fields(cls)}


def _own_hints(cls: type) -> dict[str, object]:
    own = inspect.get_annotations(cls)
    try:
        hints = get_type_hints(cls, include_extras=True)
    except NameError:  # it names what was imported only for a type checker, or defined within a function
        return dict.fromkeys(own, Any)
    return {name: hints[name] for name in own}


def _is_plain(hint: object) -> bool:
    """Whether it is made of numbers, text and tuples alone. A user's setting of another type is taken as it comes."""
    origin, parts = get_origin(hint), get_args(hint)
    if origin in (Annotated, tuple, Union, UnionType):
        return all(map(_is_plain, parts[:1] if origin is Annotated else parts))
    return origin is Literal or hint in (bool, int, float, str, tuple, NoneType, ...)


def description(cls: type, name: str) -> str:
    notes = getattr(annotations(cls)[name], "__metadata__", ())
    return next((note.description for note in reversed(notes) if getattr(note, "description", None)), "")


def holds_code(cls: type, name: str) -> bool:
    return CODE in getattr(annotations(cls).get(name), "__metadata__", ())


def checked(cls: type, name: str, value: object) -> object:
    """The value as the setting's own type."""
    known = annotations(cls)
    if name not in known:
        raise Error(f"{cls.__name__} has no setting {name!r}. {suggest(name, known)}")
    if value is None and getattr(cls, name, "required") is None:
        return None
    usual = getattr(cls, name, None)
    if isinstance(usual, Replaceable) and (value is None or getattr(value, "home", None) == usual.home):
        return usual
    if holds_code(cls, name):
        if not callable(value):
            raise Error(f"{cls.__name__}: {name} must be a function, not {value!r}. In text, write file.py:name.")
        return value
    owner = next(parent for parent in cls.__mro__ if name in inspect.get_annotations(parent))
    if owner not in _DECORATED and not _is_plain(known[name]):
        return value
    plain = value.tolist() if hasattr(value, "tolist") else as_set(value)
    try:
        if SCHEDULED in getattr(known[name], "__metadata__", ()) and (schedule := read_schedule(plain)):
            return schedule
        result = _convert(plain, known[name])
        if isinstance(result, float) and not math.isfinite(result):
            raise msgspec.ValidationError("Expected a finite number")
    except (msgspec.ValidationError, ValueError) as fault:
        reason = str(fault).replace("`", "").replace("Expected", "expected").replace("array", "list")
        raise Error(f"{cls.__name__}: {name}={value!r} is not allowed: {reason}. {description(cls, name)}") from None
    return result


def _convert(value: object, annotation: object) -> object:
    try:
        return msgspec.convert(value, annotation, strict=False)
    except msgspec.ValidationError as fault:
        if type(value) is int and str(fault).startswith("Expected `array"):  # hidden=64 means one layer
            return _convert([value], annotation)
        raise
