"""The errors that quickstudy raises on purpose."""

import difflib
from collections.abc import Iterable


class Error(Exception):
    """Says what is wrong, where, and what to do."""


class RunError(Error):
    """A fault met while running, as opposed to a call that is refused before any work."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that points from a mistyped name to the nearest known one, or lists them all."""
    known = list(known)
    nearest = difflib.get_close_matches(name.lower(), known, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(known)}."
