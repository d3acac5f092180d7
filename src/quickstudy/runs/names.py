"""A user's label where a file's name or a single line is needed."""

import re
from itertools import count

WINDOWS_DEVICES = re.compile(r"con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)


def file_name(label: str, taken: set[str]) -> str:
    """One that is safe on any system and differs from those in `taken` by more than case. It is added to them."""
    stem = re.sub(r"[^A-Za-z0-9_-]+", "-", label)[:60].strip("-") or "unnamed"
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    name = next(name for name in names if name.lower() not in taken and not WINDOWS_DEVICES.fullmatch(name))
    taken.add(name.lower())
    return name


def one_line(text: str) -> str:
    """With line breaks and control characters written out."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
