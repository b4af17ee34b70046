"""Where a table can come from: a file of any supported kind, scikit-learn, an array or a data frame."""

import bz2
import gzip
import io
import lzma
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demsweep.errors import InputError, suggest
from demsweep.tables.layout import assemble
from demsweep.tables.table import Cells, Table, check_width, is_text, numbered_names, split_index
from demsweep.tables.text import read_text

MAX_BYTES = 8 << 30
# The column that numbers the sets of an array (sets, points, dimensions).
SET_COLUMN = "(set)"

_SKLEARN_TABLES = ("breast_cancer", "digits", "iris", "wine")
_UNPACKERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def read_table(source: Any, *, name: str = "the table") -> Table:
    """Read a path, `sklearn:NAME`, an array, a data frame or a mapping of columns. `name` stands for a missing path."""
    if isinstance(source, Table):
        return source
    if isinstance(source, str) and source.startswith("sklearn:"):
        return _from_sklearn(source)
    if isinstance(source, str | os.PathLike):
        return _from_file(Path(source))
    if isinstance(source, Mapping):
        return _from_columns(name, [str(key) for key in source], list(source.values()))
    if isinstance(source, pa.Table):
        return _from_columns(name, source.column_names, source.columns)
    if hasattr(source, "iloc"):
        return _from_frame(name, source)
    if hasattr(source, "to_arrow") and hasattr(source, "columns"):
        return read_table(source.to_arrow(), name=name)
    return _from_array(name, source.toarray() if hasattr(source, "toarray") else source)


def _from_file(path: Path) -> Table:
    name, sheet = str(path), None
    if "#" in path.name and not os.path.exists(path):
        book, _, sheet = path.name.partition("#")
        path = path.parent / book
    try:
        content = _content(path)
        if content.startswith(b"PAR1") and (content.endswith(b"PAR1") or path.suffix == ".parquet"):
            import pyarrow.parquet

            return _from_frame(name, pyarrow.parquet.read_table(pa.BufferReader(content)).to_pandas())
        if content.startswith(b"\x93NUMPY"):
            return _from_array(name, np.load(io.BytesIO(content), allow_pickle=False))
        if content.startswith(b"PK\x03\x04"):
            return _from_archive(name, content, sheet)
    except InputError:
        raise
    except FileNotFoundError:
        beside = sorted(os.listdir(path.parent)) if path.parent.is_dir() else []
        raise InputError(f"{path} does not exist. {suggest(path.name, beside) if beside else ''}".strip()) from None
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror or error}. Give the path of a whole file.") from None
    except Exception as error:  # Each format's library has errors of its own for a damaged file.
        raise InputError(f"{name} cannot be read: {error}. Save it again, or as CSV.") from None
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{name} is an old or password-protected Excel file. Save it as plain .xlsx or CSV.")
    return read_text(name, content)


def _content(path: Path) -> bytes:
    pieces, size = [], path.stat().st_size
    with _UNPACKERS.get(path.suffix.lower(), open)(path, "rb") as file:
        unpacked = 0
        while max(size, unpacked) <= MAX_BYTES and (piece := file.read(1 << 24)):
            pieces.append(piece)
            unpacked += len(piece)
    _check_size(str(path), max(size, unpacked))
    return b"".join(pieces)


def _check_size(name: str, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{name} holds more than the limit of {MAX_BYTES >> 30} GiB. Use a sample of its rows.")


def _from_archive(name: str, content: bytes, sheet: str | None) -> Table:
    import zipfile

    members = zipfile.ZipFile(io.BytesIO(content)).infolist()
    _check_size(name, sum(member.file_size for member in members))
    if any(member.filename.startswith("xl/") for member in members):
        return _from_workbook(name, content, sheet)
    if not all(member.filename.endswith(".npy") for member in members):
        raise InputError(f"{name} is an archive, but neither .xlsx nor .npz. Unpack it, or save the table as CSV.")
    names: list[str] = []
    columns: list[Any] = []
    for key, array in np.load(io.BytesIO(content), allow_pickle=False).items():
        if len(members) == 1 and array.ndim > 1:
            return _from_array(name, array)
        if array.ndim not in (1, 2):
            raise InputError(f"{name}: the array {key!r} has shape {array.shape}. Give each array a row per point.")
        names += [key] if array.ndim == 1 else numbered_names(array.shape[1], sum(n[:1] == "x" for n in names))
        columns += [array] if array.ndim == 1 else list(array.T)
    return _from_columns(name, names, columns)


def _from_workbook(name: str, content: bytes, sheet: str | None) -> Table:
    import openpyxl

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # About styles and extensions, which hold no cells.
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        for page in book.worksheets:
            page.reset_dimensions()  # Some writers record a wrong extent, which would cut rows off.
        filled = [
            page.title
            for page in book.worksheets
            if (sheet or page.sheet_state == "visible") and any(set(row) - {None} for row in page.values)
        ]
        if sheet is None and len(filled) > 1:
            raise InputError(f"{name} has several sheets ({', '.join(filled)}). Name one: '{name}#{filled[0]}'.")
        if not filled:
            raise InputError(f"{name} is empty.")
        if sheet is not None and sheet not in filled:
            raise InputError(f"{name}: no sheet called {sheet!r} holds cells. {suggest(sheet, filled)}")
        rows = [["" if cell is None else str(cell) for cell in row] for row in book[sheet or filled[0]].values]
    width = max(map(len, rows))
    return assemble(name, enumerate((row + [""] * (width - len(row)) for row in rows), start=1), row_word="row")


def _from_sklearn(source: str) -> Table:
    from sklearn import datasets

    table = source.removeprefix("sklearn:")
    if table not in _SKLEARN_TABLES:
        raise InputError(f"scikit-learn ships no labelled table {table!r}. {suggest(table, _SKLEARN_TABLES)}")
    bunch = getattr(datasets, f"load_{table}")()
    names = [*map(str, bunch.feature_names), "target"]
    return _from_columns(source, names, [*bunch.data.T, np.asarray(bunch.target_names)[bunch.target]])


def _from_frame(name: str, frame: Any) -> Table:
    if frame.ndim == 1:
        frame = frame.to_frame()
    names = [str(column).strip() for column in frame.columns]
    counted = names == [str(j) for j in range(len(names))]
    levels = enumerate(frame.index.names)
    index = {str(level or f"Unnamed: {j}"): frame.index.get_level_values(j) for j, level in levels}
    columns = [frame.iloc[:, j] for j in range(len(names))]
    return _from_columns(name, None if counted else names, columns, index)


def _from_array(name: str, source: Any) -> Table:
    try:
        array = source if isinstance(source, np.ndarray) else np.asarray(source)
    except ValueError:
        raise InputError(f"{name} has rows of unequal length. Give every row the same columns.") from None
    if array.dtype.names:
        return _from_columns(name, list(array.dtype.names), [array[field] for field in array.dtype.names])
    if not 1 <= array.ndim <= 3 or not array.size:
        raise InputError(
            f"{name} must be a path, a data frame, or an array (rows, columns) or (sets, points, columns) "
            f"that is not empty, but is a {type(source).__name__} of shape {array.shape}."
        )
    if isinstance(array, np.matrix):
        array = np.asarray(array)
    rows = array.reshape(-1, array.shape[-1] if array.ndim > 1 else 1)
    check_width(name, rows.shape[1])
    index = {SET_COLUMN: np.repeat(np.arange(len(array)), array.shape[1])} if array.ndim == 3 else {}
    return _from_columns(name, None, list(rows.T), index)


def _from_columns(name: str, names: list[str] | None, columns: list[Any], index: dict[str, Any] | None = None) -> Table:
    check_width(name, len(columns))
    headers = numbered_names(len(columns)) if names is None else names
    cells = [_cells(name, header, values) for header, values in zip(headers, columns, strict=True)]
    if not cells or not len(cells[0]):
        raise InputError(f"{name} is empty.")
    for header, values in zip(headers, cells, strict=True):
        if len(values) != len(cells[0]):
            raise InputError(
                f"{name}: {header!r} has {len(values)} rows, but {headers[0]!r} has {len(cells[0])}. "
                "Give every column one value per row."
            )
    own, saved = split_index(name, headers, cells)
    saved = {key: _cells(name, key, values) for key, values in (index or {}).items()} | saved
    return Table(name, own, np.arange(len(cells[0])), "position", names is not None, index=saved)


def _cells(name: str, column: str, values: Any) -> Cells:
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        if isinstance(values, str) or not hasattr(values, "__len__") or getattr(values, "ndim", 1) != 1:
            raise InputError(f"{name}: {column!r} must be a sequence with one value per row.")
        if isinstance(values, np.ndarray) and not values.dtype.isnative:
            values = values.astype(values.dtype.newbyteorder("="))
        try:
            values = pa.array(values, from_pandas=True)
        except (pa.ArrowException, OverflowError, TypeError):  # Mixed types, which are read as text would be.
            values = pa.array([None if value is None or value != value else str(value) for value in values])
    if pa.types.is_nested(values.type):
        raise InputError(f"{name}: the cells of {column!r} hold lists. Give each number a column of its own.")
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    if pa.types.is_binary(values.type) or pa.types.is_null(values.type) or pa.types.is_string_view(values.type):
        values = values.cast(pa.string())
    return pc.utf8_trim_whitespace(values).fill_null("") if is_text(values) else values
