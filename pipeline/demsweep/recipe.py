"""The `Recipe`: everything that a sweep's results are computed from, and how a cube stores and restores it.

`sweep/gathering.py` builds one from the user's spec. A cube keeps it in two parts: `entries()` is JSON in the cube's
*manifest*, its description, and `files()` are stored beside that under their SHA-256 digests. Workers rebuild it with
`load_recipe`, so they need none of the user's files. A *cell* is one run of one decider at one grid point, and the
*trial* is the few runs on which new code is tried before any is stored.
"""

import json
import pickle
import threading
from dataclasses import asdict, dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from cachetools import LRUCache, cached

from demsweep.errors import InputError
from demsweep.problems import build_problem
from demsweep.problems.base import Problem
from demsweep.problems.cells import Cells, Request
from demsweep.problems.findings import Findings, Repeatability
from demsweep.record.schema import Schema
from demsweep.scenarios.base import BatchLengths, Inputs
from demsweep.spec.model import DataSpec, Spec
from demsweep.spec.parse import parse_spec
from demsweep.spec.signatures import Signature, with_signatures
from demsweep.usercode.bundle import Bundle
from demsweep_storage import wording
from demsweep_storage.cube import digest_of, read_file
from demsweep_storage.manifest import Manifest
from demsweep_storage.stores import Store

if TYPE_CHECKING:
    from demsweep.tables import Labelled

MAX_STORED_TABLE = 256 * 2**20
"""In bytes. A larger table is not copied into the cube, but read from its source again."""
REVISION = 3
"""The version of what a recipe means. A cube with an earlier one must pass `sweep.migrating` before it gains cells."""


@dataclass(frozen=True, eq=False)
class Recipe:
    """A spec with its code, its table and what was learnt by running it. From these, any cell can be made again."""

    document: dict[str, Any]
    """The spec, as the plain dicts and lists of a TOML file."""
    bundles: dict[str, Bundle]
    """The user's code, by its place in the spec, such as "world" or "deciders.ml"."""
    table: "Labelled | None" = None
    """The rows of [data]."""
    table_source: str | None = None
    name: str = "the spec"
    """What error messages call the spec."""
    signatures: dict[str, Signature] = field(default_factory=dict)
    """By the same places, the parameters of the functions that can take axes or outputs by name."""
    findings: Findings = field(default_factory=Findings)
    """What running the code has shown: the shapes that it returns, its thresholds and its fitted models."""
    source: str | None = None
    """The text of the spec's file, with its comments, if that is the whole spec."""
    revision: int = REVISION
    whole_classes: bool = False
    """Whether distances use all the rows of each class. True for cubes begun before classes were sampled."""
    batches: BatchLengths = field(default_factory=BatchLengths)
    sharing: tuple[str, ...] = ()
    """The deciders for which the trial of the code showed that the runs of a batch share a random draw."""
    untimed: bool = False
    """Whether the deciders' seconds and warnings go unrecorded. True for cubes begun before they were recorded."""
    floats_stay: bool = False
    """Whether the 0 of an axis [0, 0.5] reaches the user's code as a float. True for cubes begun when it did."""
    spaced: frozenset[str] = frozenset()
    """The axes that were given by start, stop and num, which says neither int nor float.

    The document lists their values.
    """
    refining: dict[str, Any] | None = None
    """How far `solve` had come when it last grew the cube."""
    unlisted: tuple[str, ...] = ()
    """The deciders that the cube has and the latest spec lacks.

    They gain cells, but their errors do not fail the sweep.
    """
    is_on_trial: bool = False
    """Whether some batches are repeated, to check that deciders draw new random numbers for each. It is not stored."""
    trial_cells: tuple[tuple[Request, Cells], ...] = ()
    """The runs that the latest trial of the code made. They are not stored with the recipe."""
    trial_cell_seconds: float | None = None
    """What one run of one decider took in that trial, if no point that was tried was slow. No cube keeps it."""
    location: str = ""
    """The location of the cube that the recipe was loaded from, which holds its fitted models."""

    @cached_property
    def spec(self) -> Spec:
        spec = _parsed(self.document, self.signatures)
        if self.whole_classes and spec.data and spec.data.class_rows is None:
            return replace(spec, data=replace(spec.data, class_rows=2**53))
        return spec

    @cached_property
    def problem(self) -> Problem[Any]:
        """The object that computes any cell of this study."""
        inputs = Inputs(
            self.spec,
            self.bundles,
            self.table,
            self.batches,
            self.is_on_trial,
            self.location,
            has_plain_samples=self.revision < 3,
        )
        return build_problem(inputs, self.findings)

    @cached_property
    def encoded_table(self) -> bytes:
        return b"" if self.table is None else _encode_table(self.table)

    def has_table_of(self, stored: "Recipe") -> bool:
        """Whether the two recipes have the same table.

        Older cubes lack the levels of categories, so those may differ.
        """
        if self.table and stored.table and not stored.table.levels:
            return _encode_table(replace(self.table, levels=())) == stored.encoded_table
        return self.encoded_table == stored.encoded_table

    def files(self) -> list[bytes]:
        """The contents of the files that a cube stores for this recipe: the table, the code and the code's arrays."""
        buffers = {key: data for bundle in self.bundles.values() for key, data in bundle.buffer_data.items()}
        return [*self._table_files(), *buffers.values(), *(bundle.encoded for bundle in self.bundles.values())]

    def digests(self) -> list[str]:
        """The digests of `files()`, and of the fitted models, which are too large to hold in memory."""
        # The bundles' cached digests are used, because a sweep with a target calls this each time that it grows.
        of_code = (digest for bundle in self.bundles.values() for digest in (bundle.digest, *bundle.shared_digests))
        return sorted({*map(digest_of, self._table_files()), *of_code, *self.findings.model_files})

    def _table_files(self) -> list[bytes]:
        return [self.encoded_table] if 0 < len(self.encoded_table) <= MAX_STORED_TABLE else []

    def entries(self) -> dict[str, Any]:
        """The recipe as JSON for the cube's manifest. `load_recipe` reads it back."""
        table: dict[str, Any] | None = None
        if self.table is not None:
            too_large = len(self.encoded_table) > MAX_STORED_TABLE
            table = {"digest": digest_of(self.encoded_table), "location": self.table_source if too_large else None}
            table |= {"whole_classes": self.whole_classes, "has_levels": bool(self.table.levels)}
        code = {path: bundle.digest for path, bundle in sorted(self.bundles.items())}
        return {
            "kind": "sweep",
            "revision": self.revision,
            "spec": self.document,
            "source": self.source,
            "code": code,
            "code_hashes": {path: self.bundles[path].contents_digest for path in code},
            "table": table,
            "signatures": {path: asdict(signature) for path, signature in sorted(self.signatures.items())},
            "schema": json.loads(json.dumps(asdict(self.findings.schema), sort_keys=True)),
            "thresholds": self.findings.thresholds,
            "inapplicable": self.findings.inapplicable,
            "models": self.findings.models,
            "batches": asdict(self.batches),
            "sharing": list(self.sharing),
            "untimed": self.untimed,
            "floats_stay": self.floats_stay,
            "refining": self.refining,
            "repeatability": asdict(self.findings.repeatability),
            "unlisted": list(self.unlisted),
        }


@cached(LRUCache(2), key=lambda *arguments: pickle.dumps(arguments), lock=threading.Lock())
def _parsed(document: dict[str, Any], signatures: dict[str, Signature]) -> Spec:
    """A document's spec. It is cached, since the trial makes dozens of recipes that differ only in their findings."""
    return with_signatures(parse_spec(document), signatures)


def load_recipe(store: Store, manifest: Manifest, *, spare: Recipe | None = None) -> Recipe:
    """The recipe that a cube stores. Files that `spare` has too are taken from it, in case the cube's are damaged."""
    entries = manifest.recipe
    if entries["kind"] != "sweep":
        command = wording.either(shell="from-table", python="from_table") if entries["kind"] != "score" else "score"
        raise InputError(f"{store.location} holds results of `{command}`, not a sweep. Run that again.")
    spare_files = {digest_of(data): data for data in [*spare.files(), spare.encoded_table]} if spare else {}

    @cache
    def read(digest: str) -> bytes:
        return spare_files.get(digest) or read_file(store, digest)

    bundles = {path: Bundle.decode(read(digest), read) for path, digest in entries["code"].items()}
    table, location = None, None
    if entries["table"]:
        digest, location = entries["table"]["digest"], entries["table"]["location"]
        if location is None or digest in spare_files:
            table = _decode_table(read(digest))
        elif data := parse_spec(entries["spec"]).data:
            table = read_data(data, location)
            table = table if entries["table"]["has_levels"] else replace(table, levels=())
            if digest_of(_encode_table(table)) != digest:
                raise InputError(f"{location} has changed since {store.location} was made. Restore that table.")
    return Recipe(
        document=entries["spec"],
        bundles=bundles,
        table=table,
        table_source=location,
        name=f"the spec in {store.location}",
        signatures={path: Signature(**fields) for path, fields in entries["signatures"].items()},
        findings=Findings(
            Schema.decode(entries["schema"]),
            entries["thresholds"],
            Repeatability(**entries["repeatability"]),
            entries["inapplicable"],
            entries["models"],
        ),
        source=entries["source"],
        revision=entries["revision"],
        whole_classes=table is not None and entries["table"]["whole_classes"],
        batches=BatchLengths(**entries["batches"]),
        sharing=tuple(entries["sharing"]),
        untimed=entries["untimed"],
        floats_stay=entries["floats_stay"],
        refining=entries["refining"],
        unlisted=tuple(entries["unlisted"]),
        location=store.location,
    )


def read_data(data: DataSpec, source: str) -> "Labelled":
    """Read the table of [data] from `source`, a path or "sklearn:NAME"."""
    from demsweep.tables import ReadOptions, read_labelled

    return read_labelled(
        source if source.startswith("sklearn:") else Path(source),
        label=data.label,
        columns=data.columns or None,
        ignore=data.ignore,
        categorical=data.categorical,
        reading=ReadOptions(**data.reading),
    )


def _encode_table(table: "Labelled") -> bytes:
    """A line of JSON with the names, then the labels (rows,) as int64, then the points (rows, columns) as float64."""
    header: dict[str, Any] = {"classes": table.classes, "columns": table.columns, "categorical": table.categorical}
    header |= {"levels": table.levels} if table.levels else {}
    return b"%b\n%b%b" % (
        json.dumps(header).encode(),
        table.labels.astype("<i8").tobytes(),
        table.points.astype("<f8").tobytes(),
    )


def _decode_table(data: bytes) -> "Labelled":
    from demsweep.tables import Labelled

    header, _, body = data.partition(b"\n")
    names = {key: tuple(value) for key, value in json.loads(header).items()}
    names["levels"] = tuple(map(tuple, names.get("levels", ())))
    rows = len(body) // 8 // (len(names["columns"]) + 1)
    points = np.frombuffer(body, "<f8", offset=8 * rows).reshape(rows, -1)
    return Labelled(points, np.frombuffer(body, "<i8", rows), **names)
