"""A CSV file as a header and rows of cells. Rows are numbered as an editor numbers the file's lines."""

import csv
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from quickstudy import text
from quickstudy.errors import Error
from quickstudy.logs.cells import tidied

MOST_BYTES = 4_000_000_000
LONGEST_ROW = 2_000_000  # characters; also the most that is searched for the header
MOST_TITLE_ROWS = 1_000
SEPARATORS = ",;\t| "
SUMMARIES = ("total", "totals", "sum", "mean", "average")  # how a row begins that someone added under the steps

Row = tuple[int, list[str]]


class Sheet:
    def __init__(self, path: Path, recognised: Callable[[set[str]], int]):
        """The header is the row, and the separator the one, that give the most `recognised` names."""
        self.path = path
        self.separator, self.header_row, best, searched = ",", 0, 0, 0
        self.header: list[str] = []
        first = ""
        for row, line in enumerate(islice(self._lines(), MOST_TITLE_ROWS + 1), 1):
            first = first or line.strip()
            if (searched := searched + len(line)) > LONGEST_ROW:
                break
            for separator in filter(line.__contains__, SEPARATORS):
                # A title is words between spaces too, so spaces separate only where nothing else does.
                if separator == " " and any(other in line for other in ",;\t|"):
                    continue
                cells = _split(line, separator)
                if (score := recognised({tidied(cell) for cell in set(cells)})) > best:
                    self.separator, self.header_row, best = separator, row, score
                    self.header = [tidied(cell) for cell in cells]
        if not first:
            raise Error(f"{path} is empty. A log has a header, and a row for each step.")
        if not self.header:
            raise Error(
                f"{path} has no header with the columns obs_0, action_0 and so on in its first {MOST_TITLE_ROWS:,} "
                f"rows. It begins {first[:120]!r}. Add one, or give a column mapping for the names that it has."
            )

    def _lines(self) -> Iterator[str]:
        with text.opened(self.path, MOST_BYTES) as file:
            for row, line in enumerate(iter(lambda: file.readline(LONGEST_ROW + 1), ""), 1):
                if len(line) > LONGEST_ROW:
                    raise Error(f"{self.path}, row {row} is over {LONGEST_ROW:,} characters long. Check the path.")
                yield line.strip(" \n") + "\n" if self.separator == " " else line

    def rows(self) -> Iterator[Row]:
        """The rows under the header, less blank ones, comments and totals. Each has a cell for every name."""
        lines = islice(self._lines(), self.header_row, None)
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
        named = max(position for position, name in enumerate(self.header) if name) + 1
        widths, row = {len(self.header)}, self.header_row + 1
        first = True
        try:
            for cells in reader:
                if (len(cells) in widths and cells[0][:1].isdigit()) or not _is_filler(cells):
                    # Some writers end each row, or only the header, with a separator.
                    if first and len(cells) >= named and _is_blank(cells[named:]):
                        widths.add(len(cells))
                    if len(cells) not in widths:
                        raise self._wrong_width(row, len(cells))
                    first = False
                    yield row, cells
                row = self.header_row + reader.line_num + 1
        except csv.Error as fault:
            raise Error(f"{self.path}, row {row} is not valid CSV: {fault}. Look for a stray quote.") from None

    def _wrong_width(self, row: int, width: int) -> Error:
        if width < len(self.header):
            remedy = "Complete the row or remove it."
        elif self.separator == ",":
            remedy = "If its numbers hold commas, save the file with semicolons between cells."
        else:
            remedy = "Remove the extra cells, or name their columns."
        counts = f"{width} {'cell' if width == 1 else 'cells'}, but the header has {len(self.header)} columns"
        return Error(f"{self.path}, row {row} has {counts}. {remedy}")

    def place(self, row: int, position: int) -> str:
        return f"{self.path}, row {row}, column {self.header[position]!r}"


def _split(line: str, separator: str) -> list[str]:
    try:  # NumPy's savetxt writes the header as a comment
        return next(csv.reader([line.lstrip("\ufeff# ").rstrip(" \n")], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return []


def _is_blank(cells: list[str]) -> bool:
    return not tidied("".join(cells)).strip("\x1a\0")


def _is_filler(cells: list[str]) -> bool:
    if _is_blank(cells) or cells[0].strip(" :").lower() in SUMMARIES:
        return True
    return cells[0].startswith("# ") or (cells[0].startswith("#") and _is_blank(cells[1:]))
