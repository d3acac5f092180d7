"""Which choice of a hybrid action uses which parameters."""

from collections.abc import Iterator

from quickstudy.core import EVERY_CHOICE, Spec
from quickstudy.errors import Unclear

HOW = (
    "To say which choice uses each group, set used_by to one number for each, counted from 0, with -1 for every "
    "choice: qs.PADDPG(used_by=({example})), or --set used_by={example}"
)
LAYOUTS = (
    "Understood as they are: Tuple(Discrete(k), Tuple(k Boxes)); Tuple(Discrete(k), k Boxes); a Discrete with one "
    "shared Box; the same in a Dict; several Discrete parts beside Boxes. A choice without parameters has a Box of "
    "shape (0,)."
)


def _how(spec: Spec) -> str:
    example = [min(index, max(spec.choices) - 1) for index in range(len(spec.parameters))]
    return HOW.format(example=",".join(map(str, example if len(example) > 1 else [f"{EVERY_CHOICE},"])))


def pairing(spec: Spec, used_by: tuple[int, ...] | None) -> tuple[int, ...]:
    """The user's word, checked, or else the space's own."""
    names, count = ", ".join(group.name for group in spec.parameters), max(spec.choices)
    if used_by is None:
        read = tuple(group.choice for group in spec.parameters if group.choice is not None)
        if len(read) < len(spec.parameters):
            raise Unclear(
                f"The action has {count} choices and {len(spec.parameters)} groups of parameters ({names}), which "
                f"could belong to some choices or be shared by all. {LAYOUTS} {_how(spec)}"
            )
        return read
    if len(used_by) != len(spec.parameters) or max(used_by) >= count:
        raise Unclear(f"used_by={used_by} does not fit {count} choices and the groups {names}. {_how(spec)}")
    if sum(size > 1 for size in spec.choices) > 1 and set(used_by) != {EVERY_CHOICE}:
        raise Unclear("With several discrete parts, all parameters are shared. Leave used_by out.")
    return used_by


def readings(spec: Spec, used_by: tuple[int, ...]) -> Iterator[str]:
    groups = [
        f"{group.name} ({group.size or 'no'} parameter{'s' * (group.size != 1)}) "
        + ("with every choice" if choice == EVERY_CHOICE else f"with choice {choice}")
        for group, choice in zip(spec.parameters, used_by, strict=True)
    ]
    values = " x ".join(str(size) for size in spec.choices if size > 1) or "1"
    yield f"The action is read as hybrid, with {values} choices: {'; '.join(groups)}. Set used_by to differ."
