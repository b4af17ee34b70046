"""Results that were made elsewhere, from a table with a row for each run and decider to an ordinary cube.

`roles` finds the columns, `keys` and `grid` say which cell each row is, `values` reads its record, `placing` lays the
runs out, and `storing` writes them.
"""

from demsweep.importing.api import from_table

__all__ = ["from_table"]
