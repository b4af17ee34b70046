"""One table of labelled points."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from demsweep.tables.features import read_features
from demsweep.tables.labels import read_classes
from demsweep.tables.sources import read_table


@dataclass(frozen=True, eq=False)
class Labelled:
    """`points` is (rows, columns), with codes in the `categorical` columns. `labels` index `classes`."""

    points: NDArray[np.float64]
    labels: NDArray[np.int64]
    classes: tuple[str, ...]
    columns: tuple[str, ...]
    categorical: tuple[int, ...]


def read_labelled(
    source: Path | str,
    *,
    label: str,
    columns: Sequence[str] | None = None,
    ignore: Sequence[str] = (),
    categorical: Sequence[str] = (),
) -> Labelled:
    """Read a file, or `sklearn:NAME`. Classes are sorted: numbers by value, then words without regard to case."""
    table = read_table(source)
    label = table.require(label, "named as `label`")
    labels, classes = read_classes(table, label)
    features = read_features([table], reserved=[label], columns=columns, ignore=ignore, categorical=categorical)
    return Labelled(features.points[0], labels, classes, features.columns, features.categorical)
