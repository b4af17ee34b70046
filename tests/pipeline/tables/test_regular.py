"""Long files that Arrow cuts into cells are read exactly as `csv` reads them."""

import pytest

from demsweep import InputError
from demsweep.tables import ReadOptions, regular, text

ROWS = "".join(f'{number},"naïve, {number % 3}",0.5\n' for number in range(210))
REGULAR = ["", '7,"say ""x""", 1 ', '7,"a"b,1', '7,a"b,', "7, a,1\n\n"]
IRREGULAR = ["\n7,a,1", " ,,\n7,a,1", "7,a", "7,a,1,2", '7,"a\nb",1', '7, "a",1', ' "7",a,1', "7,a,1\r8,b,2"]
IRREGULAR += ['7,a,"1\n8,b,2\n9,c,3', "\ufeff7,a,1", "7,\0,1"]


def read(content, encoding):
    try:
        table = text.read_text("rows", content, ReadOptions(delimiter=",", encoding=encoding))
    except InputError as error:
        return str(error)
    return {name: cells.to_pylist() for name, cells in table.columns.items()}, table.row_numbers.tolist(), table.lacking


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-16", "\r\n")])
@pytest.mark.parametrize("ending", REGULAR + IRREGULAR)
def test_both_readers_agree(ending, encoding, newline, monkeypatch):
    content = f"A title\n\nid,name,x\n{ROWS}{ending}".replace("\n", newline).encode(encoding)
    assert (regular.regular_columns(content, encoding, ",", 4, 3) is not None) == (ending in REGULAR)
    quickly = read(content, encoding)
    monkeypatch.setattr(text, "regular_columns", lambda *_: None)
    assert quickly == read(content, encoding)
