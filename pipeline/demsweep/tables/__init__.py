"""Tables as people save them, read into checked numbers and labels."""

from demsweep.tables.labelled import Labelled, read_labelled
from demsweep.tables.labels import match_label
from demsweep.tables.sources import read_table
from demsweep.tables.table import Table

__all__ = ["Labelled", "Table", "match_label", "read_labelled", "read_table"]
