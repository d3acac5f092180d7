"""Numbers as people's spreadsheets write them."""

import math
import re

import numpy as np

TRUE = ("true", "yes", "y", "t", "on", "wahr", "vrai", "verdadero", "vero", "verdadeiro", "waar", "ja")
FALSE = ("false", "no", "n", "f", "off", "falsch", "faux", "falso", "onwaar", "nein")
WORDS = dict.fromkeys(TRUE, 1.0) | dict.fromkeys(FALSE, 0.0)
OTHER_MARK = {".": ",", ",": "."}

# Spaces of every width, and marks that show nothing.
TIDY = str.maketrans(
    dict.fromkeys("\xa0\u2007\u2009\u202f", " ")
    | dict.fromkeys("\ufeff\u200b\u200e\u200f")
    | {"\u2212": "-", "\u2013": "-", "\u2019": "'"}
)
EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 is over a thousand in one country and under 2 in the next
GROUPED = re.compile(r"([+-]?[1-9]\d{0,2}([.,' ])\d{3}(?:\2\d{3})*)((?!\2)[.,]\d*)?")
DECIMAL = re.compile(r"[+-]?\d*+([.,])\d*+(?:[eE][+-]?\d+)?")


def tidied(cell: str) -> str:
    return cell.translate(TIDY).strip()


def mark_shown(cell: str) -> str | None:
    """The decimal mark that this cell proves its writer to use, if it proves one."""
    if EITHER.fullmatch(cell):
        return None
    if grouped := GROUPED.fullmatch(cell):
        return grouped[3][0] if grouped[3] else OTHER_MARK.get(grouped[2])
    return decimal[1] if (decimal := DECIMAL.fullmatch(cell)) else None


def number(cell: str, mark: str | None, on_off: bool = False) -> float:
    """NaN for an empty cell. `mark` is the file's decimal mark, if known. A ValueError says what is wrong."""
    cell = tidied(cell)
    if not cell:
        return math.nan
    if on_off and cell.lower() in WORDS:
        return WORDS[cell.lower()]
    if EITHER.fullmatch(cell) and cell[-4] != mark:
        raise ValueError(
            f"could be {cell[:-4]}{cell[-3:]} or {cell[:-4]}.{cell[-3:]}. Save the file with no thousands separator "
            "and one decimal mark, and show more than three decimals."
        )
    if mark and mark_shown(cell) == OTHER_MARK[mark]:
        raise ValueError(f"does not have the decimal mark {mark!r} that numbers before it have. Use one throughout.")
    if not EITHER.fullmatch(cell) and (grouped := GROUPED.fullmatch(cell)):
        cell = grouped[1].replace(grouped[2], "") + (grouped[3] or "")
    try:
        return float(cell.replace(",", ".").replace("_", "?"))
    except ValueError:
        raise ValueError(
            f"is not {'a number, true or false' if on_off else 'a number'}. Write it plainly, with no unit."
        ) from None


def plain_numbers(cells: tuple[str, ...], mark: str | None) -> np.ndarray | None:
    """What `number` gives for each cell, many times faster; or None if any of them needs a closer look."""
    joined = "\0".join(cells)
    if any(sign in joined for sign in ".,_" if sign != mark):
        return None
    try:
        values = np.array(joined.replace(",", ".").split("\0") if mark == "," else cells, float)
    except ValueError:
        return None
    return values if len(values) == len(cells) else None
