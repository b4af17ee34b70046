"""A table's cells, with what a message needs in order to point at one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from demsweep.errors import InputError, suggest

# An Arrow array: text from a text file or a spreadsheet, and of its own type from anywhere else.
Cells: TypeAlias = Any

MAX_COLUMNS = 100_000


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns of equal length. `index` holds a saved pandas index, which is read only when asked for by name."""

    name: str
    columns: dict[str, Cells]
    row_numbers: NDArray[np.int64]
    row_word: str = "row"
    has_header: bool = True
    delimiter: str | None = None
    index: dict[str, Cells] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.row_numbers)

    def __getitem__(self, column: str) -> Cells:
        return self.columns[column] if column in self.columns else self.index[column]

    def find(self, wanted: str) -> str | None:
        """The column's name as this table spells it, case and spaces aside."""
        if wanted in self.columns or wanted in self.index:
            return wanted
        alike = self._by_folded_name.get(fold(wanted), [])
        return alike[0] if len(alike) == 1 else None

    def require(self, wanted: str, purpose: str) -> str:
        if (found := self.find(wanted)) is None:
            unnamed = "" if self.has_header else "It has no header, so its columns are called x1, x2 and so on. "
            raise InputError(
                f"{self.name} has no column {wanted!r} ({purpose}). {unnamed}{suggest(wanted, self.columns)}"
            )
        return found

    def at(self, row: int, column: str) -> str:
        """Where a cell is, as its owner would look for it."""
        return f"{self.name}, {self.row_word} {self.row_numbers[row]}, column {column!r}"

    @cached_property
    def columns_with_commas(self) -> list[str]:
        return [
            name
            for name, cells in self.columns.items()
            if is_text(cells) and pc.any(pc.match_substring(cells, ",")).as_py()
        ]

    @cached_property
    def _by_folded_name(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in (*self.columns, *self.index):
            names.setdefault(fold(name), []).append(name)
        return names


def fold(text: str) -> str:
    return "".join(text.split()).casefold()


def is_text(cells: Cells) -> bool:
    return bool(pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type))


def numbered_names(count: int, start: int = 0) -> list[str]:
    return [f"x{position + 1}" for position in range(start, start + count)]


def check_width(name: str, width: int) -> None:
    if width > MAX_COLUMNS:
        raise InputError(
            f"{name} has {width:,} columns, and the limit is {MAX_COLUMNS:,}. Is it stored with a column per point?"
        )


def split_index(name: str, names: Sequence[str], cells: Iterable[Cells]) -> tuple[dict[str, Cells], dict[str, Cells]]:
    """The table's own columns, and the leading ones that pandas or R wrote for the row names."""
    columns: dict[str, Cells] = {}
    index: dict[str, Cells] = {}
    for position, (column, values) in enumerate(zip(names, cells, strict=True)):
        if not columns and position < len(names) - 1 and _is_saved_index(column, values):
            index[column or f"Unnamed: {position}"] = values
        elif not column:
            raise InputError(f"{name}: column {position + 1} holds values but has no name. Name it or delete it.")
        elif column in columns:
            raise InputError(f"{name} has two columns called {column!r}. Rename or delete one.")
        else:
            columns[column] = values
    return columns, index


def _is_saved_index(column: str, values: Cells) -> bool:
    if column in ("index", "level_0"):
        whole = pc.all(pc.utf8_is_digit(values)).as_py() if is_text(values) else pa.types.is_integer(values.type)
        return bool(whole) and len(pc.unique(values)) == len(values)
    return not column or column.startswith("Unnamed: ")
