"""Values as people type them on a command line."""

import ast
from collections.abc import Iterable
from typing import Any

from quickstudy.errors import Error

WORDS = {"true": True, "false": False, "none": None, "null": None}


def value(text: str) -> Any:
    """1e5, 100_000, true, none, 64,64 and [64, 64] mean what they seem to. Anything else stays text."""
    text = text.strip()
    if text.lower() in WORDS:
        return WORDS[text.lower()]
    try:
        return ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return text


def pairs(flag: str, texts: Iterable[str] | None) -> dict[str, Any]:
    result = {}
    for text in texts or ():
        key, equals, rest = text.partition("=")
        if not (equals and key.strip()):
            raise Error(f"{flag} takes key=value, not {text!r}.")
        result[key.strip().replace("-", "_")] = value(rest)
    return result
