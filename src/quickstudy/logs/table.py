"""From a sheet's cells to numbers, a block of rows at a time so that its text is never all in memory."""

import math
from collections.abc import Container, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from quickstudy.errors import Error
from quickstudy.logs.cells import mark_shown, number, plain_numbers, tidied
from quickstudy.logs.sheet import Row, Sheet

BLOCK_CELLS = 20_000


class Table(NamedTuple):
    values: np.ndarray  # NaN where a cell is empty
    rows: np.ndarray  # each row's number in the file
    part: np.ndarray  # how often the header has come again, as it does where files were joined
    episode: np.ndarray  # a number for each label in the episode column


def read_table(sheet: Sheet, positions: list[int], on_off: Container[int], episode: int | None) -> Table:
    """The columns at `positions`. Those in `on_off` may also say true or false."""
    mark = _decimal_mark(sheet, positions)
    labels: dict[str, int] = {}
    blocks, steps = [], _steps(sheet, positions, mark)
    while block := list(islice(steps, BLOCK_CELLS // len(sheet.header) + 1)):
        rows, cells, parts = zip(*block, strict=True)
        columns = list(zip(*cells, strict=False))
        values = np.empty((len(block), len(positions)))
        for index, position in enumerate(positions):
            plain = plain_numbers(columns[position], mark)
            if plain is not None:
                values[:, index] = plain
                continue
            known: dict[str, float] = {}
            for row, cell in zip(rows, columns[position], strict=True):
                if cell not in known:
                    known[cell] = _number(sheet, row, position, cell, mark, position in on_off)
            values[:, index] = [known[cell] for cell in columns[position]]
        codes = [0] * len(block) if episode is None else _codes(sheet, rows, episode, columns[episode], labels)
        blocks.append(Table(values, *(np.array(column, "uint32") for column in (rows, parts, codes))))
    if not blocks:
        raise Error(f"{sheet.path} has a header and no rows under it. A log has a row for each step.")
    return Table(*map(np.concatenate, zip(*blocks, strict=True)))


def _number(sheet: Sheet, row: int, position: int, cell: str, mark: str | None, on_off: bool) -> float:
    try:
        return number(cell, mark, on_off)
    except ValueError as fault:
        raise Error(f"{sheet.place(row, position)}: {cell[:60]!r} {fault}") from None


def _codes(
    sheet: Sheet, rows: tuple[int, ...], position: int, cells: tuple[str, ...], labels: dict[str, int]
) -> list[int]:
    codes = {}
    for cell in dict.fromkeys(cells):
        if not (label := tidied(cell).casefold()):
            raise Error(f"{sheet.place(rows[cells.index(cell)], position)} is empty. Name the episode in every row.")
        codes[cell] = labels.setdefault(label, len(labels))
    return [codes[cell] for cell in cells]


def _decimal_mark(sheet: Sheet, positions: list[int]) -> str | None:
    """As the first number that proves it has it. Failing that, commas between cells leave only the point."""
    for _, cells in sheet.rows():
        for position in positions:
            cell = cells[position]
            if ("." in cell or "," in cell) and (mark := mark_shown(tidied(cell))):
                return mark
    return "." if sheet.separator == "," else None


def _steps(sheet: Sheet, positions: list[int], mark: str | None) -> Iterator[tuple[int, list[str], int]]:
    """Each row that is a step, with its part. A header may come again, and a row of units may follow a header."""
    probe, part, under_header = positions[0], 0, True
    name = sheet.header[probe]
    for row in sheet.rows():
        if name in row[1][probe] and all(tidied(row[1][at]) == sheet.header[at] for at in positions):
            part, under_header = part + 1, True
            continue
        if not (under_header and _is_units(row, positions, mark)):
            yield *row, part
        under_header = False


def _is_units(row: Row, positions: list[int], mark: str | None) -> bool:
    def is_word(cell: str) -> bool:
        try:
            return math.isnan(number(cell, mark, on_off=True)) and not tidied(cell)
        except ValueError:
            return not tidied(cell).lstrip("+-#")[:1].isdigit() or cell.strip().startswith("1/")

    return all(is_word(row[1][position]) for position in positions)
