"""A table for a paper, in each of its formats. Every value is rounded to its Monte Carlo error.

`wide` fills a `WideTable` for `query(wide=True)`, and this file prints it as text, CSV, Markdown or LaTeX.
"""

import io
import math
import textwrap
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from demsweep.analysis.answers import texts
from demsweep.analysis.export import Columns, format_cell, latex_text, markdown_text, write_table

if TYPE_CHECKING:
    import pandas as pd

_FOOTNOTE_WIDTH = 70
"""The letters in one line of the note below a LaTeX table."""


@dataclass(frozen=True)
class Cell:
    """One entry of the table. The value 0.12345 with the stderr 0.0041 prints as "0.123 (0.004)"."""

    value: float
    stderr: float
    is_best: bool
    limit: float = math.nan
    """For a rate of 0 or 1, whose standard error of 0 would mislead: the far end of its interval."""

    def digits(self) -> tuple[str, str, int]:
        """The value and its error as text, and the power of ten of both.

        The error keeps one significant digit, or two if the first is 1 or 2. A `limit` takes its place, as in "<0.003".
        """
        if self.limit > self.value:
            return format_cell(self.value), f"<{_two_digits(self.limit)}", 0
        if self.limit < self.value:
            return format_cell(self.value), f">{1 - float(_two_digits(1 - self.limit)):.15g}", 0
        if not (math.isfinite(self.value) and 0 < self.stderr < math.inf):
            return format_cell(self.value), "0" if self.stderr == 0 else "", 0
        leading, last = f"{self.stderr:.1e}".split("e")
        place, size = int(last) - (float(leading) < 3), math.floor(math.log10(max(abs(self.value), self.stderr)))
        power = 0 if -4 <= size < 6 else size
        value, error = (
            f"{round(number / 10.0**power, power - place) + 0.0:.{max(power - place, 0)}f}"
            for number in (self.value, self.stderr)
        )
        return value, error, power

    def text(self, mark: str = "{}*") -> str:
        """The value with its error in brackets. `mark` is the format of a cell that is the best."""
        value, error, power = self.digits()
        exponent = f"e{power}" if power else ""
        text = f"{value}{exponent} ({error}{exponent})" if error else value
        return mark.format(text) if self.is_best else text

    def latex(self) -> str:
        value, error, power = self.digits()
        if math.isnan(self.value):
            return "--"
        if "e" in value:
            value, power = value.split("e")[0], int(value.split("e")[1])
        value = value.replace("inf", r"\infty")
        value = rf"\mathbf{{{value}}}" if self.is_best else value
        return "$" + value + (rf"\ ({error})" if error else "") + (rf" \times 10^{{{power}}}" if power else "") + "$"


def _two_digits(number: float) -> str:
    """Without an exponent, which LaTeX would set as letters."""
    return np.format_float_positional(number, precision=2, fractional=False, trim="-")


@dataclass(frozen=True, repr=False)
class WideTable:
    """Measures by axes down and deciders across, from `query` with `wide=True`. It prints with its notes."""

    _row_names: list[str]
    _rows: list[tuple[str, ...]]
    """The measure, and then a value of each axis that runs down."""
    _columns: list[tuple[str, ...]]
    """A heading for each axis that runs across, and then the decider."""
    _cells: list[list[Cell]]
    _footnote: str
    """What the brackets and the bold type mean, for a reader who sees only the LaTeX table."""
    notes: list[str]

    def to_latex(self) -> str:
        """A `tabular` for the package booktabs, with the surely best in bold, and a note that explains the cells."""
        left, levels = len(self._row_names), len(self._columns[0])
        lines = [rf"\begin{{tabular}}{{{'l' * left}{'r' * len(self._columns)}}}", r"\toprule"]
        for level in range(1, levels):
            spans = [(key[-1], len(list(same))) for key, same in groupby(column[:level] for column in self._columns)]
            headings = [rf"\multicolumn{{{width}}}{{c}}{{{latex_text(heading)}}}" for heading, width in spans]
            ends = left + np.cumsum([width for _, width in spans])
            lines.append(" & ".join([""] * left + headings) + r" \\")
            starts = ends - [width - 1 for _, width in spans]
            lines.append("".join(rf"\cmidrule(lr){{{start}-{end}}}" for start, end in zip(starts, ends, strict=True)))
        header = [*self._row_names, *(column[-1] for column in self._columns)]
        lines.append(" & ".join(map(latex_text, header)) + r" \\")
        above = None
        for row, cells in zip(self._rows, self._cells, strict=True):
            if row[0] != above:
                lines.append(r"\midrule")
            labels = ["" if row[0] == above else row[0], *row[1:]]
            lines.append(" & ".join([*map(latex_text, labels), *(cell.latex() for cell in cells)]) + r" \\")
            above = row[0]
        lines.append(r"\bottomrule")
        for text in textwrap.wrap(self._footnote, _FOOTNOTE_WIDTH):
            # A box without width cannot stretch the columns of a narrow table.
            box = rf"\makebox[0pt][l]{{\footnotesize {latex_text(text)}}}"
            lines.append(rf"\multicolumn{{{len(header)}}}{{l}}{{{box}}} \\")
        return "\n".join([*lines, r"\end{tabular}", ""])

    def to_markdown(self) -> str:
        """The table in Markdown, with the surely best in bold."""
        lines = [
            [*map(markdown_text, [*self._row_names, *map(", ".join, self._columns)])],
            ["---"] * len(self._row_names) + ["---:"] * len(self._columns),
            *(
                [*map(markdown_text, row), *(cell.text("**{}**") for cell in cells)]
                for row, cells in zip(self._rows, self._cells, strict=True)
            ),
        ]
        return "".join(f"| {' | '.join(line)} |\n" for line in lines)

    def to_csv(self) -> str:
        """The table as CSV text, with a star after the surely best."""
        return self._as_text("csv")

    def to_frame(self) -> "pd.DataFrame":
        """The table as a data frame of text, with a star after the surely best."""
        import pandas as pd

        columns = (
            pd.MultiIndex.from_tuples(self._columns) if self._columns[0][1:] else [name for (name,) in self._columns]
        )
        index = pd.MultiIndex.from_tuples(self._rows, names=self._row_names)
        return pd.DataFrame([[cell.text() for cell in cells] for cells in self._cells], index, columns)

    def __repr__(self) -> str:
        return "\n".join([self._as_text("table"), *self.notes])

    def _repr_markdown_(self) -> str:
        return "\n\n".join([self.to_markdown(), *map(markdown_text, self.notes)])

    def _as_text(self, format: str) -> str:
        stream = io.BytesIO()
        write_table([text_columns(self)], stream, format)
        return stream.getvalue().decode()


def text_columns(table: WideTable) -> Columns:
    """The table as columns of text, for `write_table`."""
    cells = zip(*([cell.text() for cell in cells] for cells in table._cells), strict=True)
    names = [*table._row_names, *map(", ".join, table._columns)]
    columns: Columns = {}
    for name, column in zip(names, [*zip(*table._rows, strict=True), *cells], strict=True):
        while name in columns:  # a decider may be called what an axis is
            name += "_"
        columns[name] = texts(column)
    return columns
