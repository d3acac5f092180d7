"""Typed, documented, validated settings, and the ones that algorithms share. A default of None may be given back."""

import dataclasses
import functools
import math
import numbers
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar, dataclass_transform, get_type_hints

import msgspec
from msgspec import Meta

from quickstudy.errors import Error, suggest

T = TypeVar("T")


def doc(text: str) -> Meta:
    return Meta(description=text)


MOST = 2**31 - 1  # counters are 32 bits wide
Count = Annotated[int, Meta(ge=1, le=MOST)]
Natural = Annotated[int, Meta(ge=0, le=MOST)]
Positive = Annotated[float, Meta(gt=0)]
NonNegative = Annotated[float, Meta(ge=0)]
Share = Annotated[float, Meta(ge=0, le=1)]
Widths = Annotated[tuple[Annotated[int, Meta(ge=1, le=65_536)], ...], Meta(max_length=32)]
CODE = Meta(extra={"code": True})  # marks a setting that holds the user's function

BY_SIGHT: Any = None  # `resolve` fills it in from the algorithm's `defaults` for the kind of task
Tables = dict[str, dict[str, Any]]

Gamma = Annotated[Share, doc("Discount per step.")]
Hidden = Annotated[Widths, doc("Widths of the hidden layers.")]
CriticHidden = Annotated[Widths | None, doc("The critics' widths, if they differ from `hidden`.")]
LearningRate = Annotated[Positive, doc("Adam's step size.")]
CriticLearningRate = Annotated[Positive | None, doc("The critics' step size, if it differs from `learning_rate`.")]
BatchSize = Annotated[Count, doc("Rows per update.")]
UpdatesPerStep = Annotated[float, Meta(gt=0, le=10_000), doc("Updates per environment step; may be a fraction.")]
TrainEvery = Annotated[int, Meta(ge=1, le=100_000), doc("Steps between rounds of updates.")]
Warmup = Annotated[Natural, doc("Steps of uniformly random actions before learning starts.")]
ReplaySize = Annotated[Count, doc("Steps kept for replay. Otherwise a million, or what fits in 1 GB.")]
NStep = Annotated[int, Meta(ge=1, le=100), doc("Rewards summed before bootstrapping.")]
Tau = Annotated[float, Meta(gt=0, le=1), doc("How far a target network moves towards its source.")]
LayerNorm = Annotated[bool, doc("Normalise the hidden layers of the networks that estimate values.")]
AutoScale = Annotated[bool, doc("Standardise observations and scale rewards by the data seen so far.")]
Body = Annotated[Any, CODE, doc("`(spec, key) -> module`: your own network from one observation to features.")]
Conv = Annotated[
    tuple[tuple[Count, Count, Count], ...] | None,
    doc("(channels, kernel, stride) of each convolution. None: chosen from the image's size."),
]
ClipNorm = Annotated[Positive | None, doc("A limit on the gradient's length.")]

Averaging = Annotated[Count, doc("`predict` uses the weights' mean over about this many changes, which wanders less.")]
Epsilon = Annotated[Share, doc("The first chance of a random action.")]
FinalEpsilon = Annotated[Share, doc("The chance that it falls to, if it starts above.")]
Prioritized = Annotated[bool, doc("Replay the surprising rows more often.")]
PriorityAlpha = Annotated[Share, doc("The power of the error that makes a priority.")]
PriorityBeta = Annotated[Share, doc("How much of the priorities' bias is corrected at first.")]
PriorityBetaSteps = Annotated[Count, doc("The step from which all of it is.")]
Delay = Annotated[Count, doc("Critic updates for each update of the actor and the targets.")]
ExplorationNoise = Annotated[NonNegative, doc("Its deviation, where actions span -1 to 1.")]
TargetNoise = Annotated[NonNegative, doc("The deviation of the noise that smooths the target.")]
TargetNoiseClip = Annotated[NonNegative, doc("The most that this noise moves an action.")]

Rollout = Annotated[int, Meta(ge=1, le=1_000_000), doc("Steps between updates, summed over copies.")]
Epochs = Annotated[int, Meta(ge=1, le=1_000), doc("Passes over each rollout.")]
GaeLambda = Annotated[Share, doc("From one-step advantages (0) to whole returns (1).")]
Clip = Annotated[Positive, doc("How far an update is rewarded for moving an action's probability.")]
EntropyWeight = Annotated[NonNegative, doc("The weight of the policy's entropy in the loss.")]
ValueWeight = Annotated[NonNegative, doc("The weight of the critic's error in the loss.")]
Deviation = Annotated[Positive, doc("The first deviation of continuous actions, where they span -1 to 1.")]
Activation = Annotated[Literal["tanh", "relu"], doc("tanh or relu.")]


@dataclass_transform(frozen_default=True, kw_only_default=True)
def settings(cls: type[T]) -> type[T]:
    """Makes a frozen dataclass that checks each value against its annotation. Those with defaults go by name."""
    cls = dataclasses.dataclass(frozen=True, kw_only=True)(cls)
    assign = cls.__init__
    required = [field.name for field in dataclasses.fields(cls) if field.default is field.default_factory]  # type: ignore[arg-type]

    @functools.wraps(assign)
    def check_and_assign(self: T, *positional: Any, **values: Any) -> None:
        values = dict(zip(required, positional, strict=False)) | values
        if len(positional) > len(required):
            raise Error(f"{cls.__name__} takes its settings by name, as in {cls.__name__}(name=value).")
        if missing := [name for name in required if name not in values]:
            raise Error(f"{cls.__name__} needs its {missing[0]}. {description(cls, missing[0])}")
        assign(self, **{name: checked(cls, name, value) for name, value in values.items()})

    cls.__init__ = check_and_assign  # type: ignore[method-assign, assignment]
    return cls


@functools.cache
def annotations(cls: type) -> Mapping[str, Any]:
    hints = get_type_hints(cls, include_extras=True)
    return {field.name: hints[field.name] for field in dataclasses.fields(cls)}


def description(cls: type, name: str) -> str:
    notes = getattr(annotations(cls)[name], "__metadata__", ())
    return next((note.description for note in reversed(notes) if getattr(note, "description", None)), "")


def holds_code(cls: type, name: str) -> bool:
    return CODE in getattr(annotations(cls).get(name), "__metadata__", ())


def checked(cls: type, name: str, value: Any) -> Any:
    """The value as the setting's own type."""
    known = annotations(cls)
    if name not in known:
        raise Error(f"{cls.__name__} has no setting {name!r}. {suggest(name, known)}")
    if value is None and getattr(cls, name, "required") is None:
        return None
    if holds_code(cls, name):
        if not callable(value):
            raise Error(f"{cls.__name__}: {name} must be a function, not {value!r}. In text, write file.py:name.")
        return value
    plain = value.tolist() if hasattr(value, "tolist") else value
    try:
        result = _convert(plain, known[name])
        if isinstance(result, float) and not math.isfinite(result):
            raise msgspec.ValidationError("Expected a finite number")
    except msgspec.ValidationError as fault:
        reason = str(fault).replace("`", "").replace("Expected", "expected").replace("array", "list")
        raise Error(f"{cls.__name__}: {name}={value!r} is not allowed: {reason}. {description(cls, name)}") from None
    return result


def _convert(value: Any, annotation: Any) -> Any:
    try:
        return msgspec.convert(value, annotation, strict=False)
    except msgspec.ValidationError as fault:
        if type(value) is int and str(fault).startswith("Expected `array"):  # hidden=64 means one layer
            return _convert([value], annotation)
        raise


def whole_number(name: str, value: Any, least: int, most: int) -> int:
    """Also takes 1e5."""
    whole = isinstance(value, numbers.Real) and not isinstance(value, bool) and value % 1 == 0
    if not (whole and least <= value <= most):
        upper = f" to {most:,}" if most < MOST else " up"
        raise Error(f"{name}={value!r} is not allowed: expected a whole number from {least}{upper}.")
    return int(value)
