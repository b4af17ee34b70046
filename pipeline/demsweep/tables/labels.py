"""Labels, which are the same if they differ only in case, in spaces, or as 1 and 1.0."""

import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from demsweep.errors import DemsweepWarning, InputError, suggest
from demsweep.tables.table import Table, fold

# "None" is not here, being a usual name for the class without a fault.
MISSING = frozenset({"", "?", "na", "n/a", "#n/a", "<na>", "nan", "null"})
UNLABELLED = -1

_NUMBER = re.compile(r"[-+]?[0-9]{1,40}([.,][0-9]{0,40})?(e[-+][0-9]{1,3})?")
_WHOLE = re.compile(r"(-?[0-9]+)[.,]0*")


def label_key(text: str) -> tuple[bool, Decimal, str]:
    """What two spellings of one label share. Keys sort numbers first, by value, and then words."""
    folded = unicodedata.normalize("NFC", fold(text))
    if _NUMBER.fullmatch(number := folded.replace("−", "-")):
        return False, Decimal(number.replace(",", ".")), ""
    return True, Decimal(0), folded


def match_label(text: object, classes: Sequence[str]) -> int | None:
    """The position of the class that `text` names, if there is one."""
    if (spelled := str(text)) in classes:
        return classes.index(spelled)
    key = label_key(spelled)
    return next((position for position, name in enumerate(classes) if label_key(name) == key), None)


def read_spellings(table: Table, column: str) -> tuple[NDArray[np.int64], list[str]]:
    """Each cell as a position among the column's distinct texts, in order of appearance. 1.0 is written 1."""
    cells = table[column]
    distinct = pc.unique(cells)
    codes = np.asarray(pc.index_in(cells, distinct), dtype=np.int64)
    if pa.types.is_temporal(cells.type):
        distinct = distinct.cast(pa.string())
    positions: dict[str, int] = {}
    merged = [positions.setdefault(_spell(value), len(positions)) for value in distinct.to_pylist()]
    return np.array(merged, dtype=np.int64)[codes], list(positions)


def _spell(value: object) -> str:
    text = "" if value is None else " ".join(str(value).split())
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else text


def read_classes(table: Table, column: str) -> tuple[NDArray[np.int64], tuple[str, ...]]:
    """Each row's class, and the sorted classes under their commonest spellings."""
    codes, spellings = read_spellings(table, column)
    refuse_missing(table, column, codes, spellings, "label")
    alike: dict[tuple[bool, Decimal, str], Counter[str]] = {}
    for spelling, count in sorted(zip(spellings, np.bincount(codes).tolist(), strict=True)):
        alike.setdefault(label_key(spelling), Counter())[spelling] = count
    if merged := [" and ".join(map(repr, found)) for found in alike.values() if len(found) > 1]:
        message = f"{table.name}, column {column!r}: {merged[0]} are taken as one class"
        warnings.warn(message + (", and so on." if merged[1:] else "."), DemsweepWarning, stacklevel=2)
    positions = {key: position for position, key in enumerate(sorted(alike))}
    labels = np.array([positions[label_key(spelling)] for spelling in spellings], dtype=np.int64)[codes]
    return labels, tuple(alike[key].most_common(1)[0][0] for key in positions)


def read_labels(
    table: Table, column: str, classes: Sequence[str], *, what: str, remedy: str, optional: bool = False
) -> NDArray[np.int64]:
    """Each row's position among known classes. A missing cell is `UNLABELLED` if labels are optional."""
    codes, spellings = read_spellings(table, column)
    if not optional:
        refuse_missing(table, column, codes, spellings, what)
    positions = {label_key(name): position for position, name in enumerate(classes)}
    found = []
    for code, spelling in enumerate(spellings):
        position = UNLABELLED if spelling.lower() in MISSING else positions.get(label_key(spelling))
        if position is None:
            raise InputError(
                f"{table.at(int(np.argmax(codes == code)), column)}: the {what} {spelling[:60]!r} is not a class of "
                f"the references. {suggest(spelling, classes)} {remedy}"
            )
        found.append(position)
    return np.array(found, dtype=np.int64)[codes]


def refuse_missing(table: Table, column: str, codes: NDArray[np.int64], spellings: list[str], what: str) -> None:
    missing = np.array([spelling.lower() in MISSING for spelling in spellings])[codes]
    if missing.any():
        row = int(missing.argmax())
        written = f" (it reads {spellings[codes[row]]!r})" if spellings[codes[row]] else ""
        raise InputError(
            f"{table.at(row, column)}: the {what} is missing{written}, as in {missing.sum():,} of {len(table):,} "
            "rows. Fill it in or delete the row."
        )
