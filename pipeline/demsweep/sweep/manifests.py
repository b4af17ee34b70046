"""The manifest that a recipe calls for, in a new cube or in one that grows."""

import math
from collections.abc import Collection
from dataclasses import replace

from demsweep.cubes.layout import VARIABLES, choose_block_runs, choose_tile
from demsweep.spec.expressions import Expression
from demsweep.spec.model import DistanceSpec, Spec
from demsweep.sweep.recipe import Recipe
from demsweep.versions import versions
from demsweep_storage.cube import digest_of
from demsweep_storage.manifest import Manifest

MOST_VALUES_FOR_EXTRAS = 2**22
"""Up to this many cells × hypotheses, scores and floors are kept unless the spec says otherwise."""

_QUICK_RULES = ("ml", "map", "bayes-risk", "neyman-pearson", "constant", "random", "oracle", "always-wrong")


def new_manifest(recipe: Recipe) -> Manifest:
    spec = recipe.spec
    shape = [len(values) for values in spec.grid.values()]
    tile = choose_tile(shape)
    tiles = math.prod(-(-size // step) for size, step in zip(shape, tile, strict=True))
    quick = all(it.kind == "rule" and it.target in _QUICK_RULES for it in spec.deciders.values())
    cheap = quick and not spec.distance.uses_sets and not recipe.bundles
    width = len(spec.deciders) * (1 + len(recipe.problem.names) * bool(spec.scores))
    block_runs = spec.block_runs or choose_block_runs(
        spec.max_runs, math.prod(tile), tiles, values_per_run=width, cheap=cheap
    )
    values = len(spec.deciders) * math.prod(shape) * spec.max_runs * len(recipe.problem.names)
    extras = []
    if values <= MOST_VALUES_FOR_EXTRAS:
        extras += ["score"] * (spec.scores is None)
        extras += ["floor"] * (spec.distance.floor is None and not spec.unknown_names)
    empty = Manifest({}, [], [], 0, {}, {it: VARIABLES[it] for it in extras}, tile, block_runs, [], {})
    return grown(empty, recipe, ())


def grown(manifest: Manifest, recipe: Recipe, redone: Collection[str]) -> Manifest:
    """Whatever is new goes at the end, so no stored chunk moves."""
    spec, problem = recipe.spec, recipe.problem
    axes = {name: list(dict.fromkeys([*manifest.axes.get(name, []), *values])) for name, values in spec.grid.items()}
    deciders = list(dict.fromkeys([*manifest.deciders, *spec.deciders]))
    revisions = dict(zip(manifest.deciders, manifest.revisions, strict=True))
    labels = {"hypothesis": list(problem.names), "truth": list(problem.components)}
    if spec.unknown_names:
        labels["unknown"] = spec.unknown_names
    wanted = {*manifest.variables, *_variables(spec)}
    return replace(
        manifest,
        axes=axes,
        deciders=deciders,
        revisions=[revisions[name] + (name in redone) if name in revisions else 0 for name in deciders],
        runs=spec.runs,
        labels=labels,
        variables={name: variable for name, variable in VARIABLES.items() if name in wanted},
        files=sorted({digest_of(data) for data in recipe.files()}),
        recipe={"versions": versions()} | manifest.recipe | recipe.entries() | {"measured": _measured(spec.distance)},
    )


def _variables(spec: Spec) -> list[str]:
    optional = {
        "run_size": len(spec.sample_size) > 1,
        "run_weight": spec.run_weight is not None,
        "score": spec.scores,
        "member": spec.unknown_names,
        "floor": spec.distance.floor,
    }
    return ["component", "decision", "distance", *(name for name, wanted in optional.items() if wanted)]


def _measured(distance: DistanceSpec) -> str:
    def text(number: float | Expression) -> str:
        return number.text if isinstance(number, Expression) else f"{number:g}"

    metric = (
        f"Wasserstein distance of order {text(distance.order)}" if distance.metric == "wasserstein" else distance.metric
    )
    truth = {"law": "the truth's law", "data": "the run's data", "mixture": "the whole truth mixture (DEM2, per run)"}
    decided = "the decided law"
    if distance.decided == "data":
        decided = f"{text(distance.references)} sets drawn from the decided law ({distance.form})"
    phrase = f"{metric} from {truth[distance.truth]} to {decided}"
    if distance.estimate is not None and (distance.truth, distance.decided) != ("data", "data"):
        phrase += f"; an estimate, biased upward, from {text(distance.estimate)} points drawn in place of each law"
    return phrase
