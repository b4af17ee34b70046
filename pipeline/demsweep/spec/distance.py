"""The [distance] table."""

from demsweep.distances import METRICS
from demsweep.errors import InputError
from demsweep.spec.expressions import parse_expression
from demsweep.spec.fields import Fields
from demsweep.spec.model import TREATMENTS, DistanceSpec, FunctionSpec
from demsweep.spec.values import numbers

_SIDES = ("truth", "decided", "references", "form", "composite", "estimate")
_OF_A_METRIC = ("order", "unequal", "f", "scales", "cov", "categorical", "mismatch", "cutoff")


def parse_distance(fields: Fields, *, in_world: bool) -> DistanceSpec:
    own, metric, period = None, None, None
    if "call" in fields:
        if in_world and type(fields.get("period", None)) in (int, float):
            period = fields.positive("period")
        if "metric" in fields:
            raise InputError("distance: give a metric or your own loss as `call`, not both.")
        ours = ["call"] if in_world else ["call", "floor"]
        own = FunctionSpec("distance", fields.text("call"), fields.arguments(*ours))
        fields = Fields({} if in_world else {"floor": fields.get("floor", None)}, fields.path)
    else:
        fields.allow(*_SIDES, *_OF_A_METRIC, "floor", "metric", "call", "period")
        if "metric" in fields or not in_world:
            metric = fields.choice("metric", tuple(METRICS), "wasserstein")
        _refuse_idle_keys(fields, metric, in_world=in_world)
        period = fields.positive("period") if "period" in fields else None
    decided = fields.choice("decided", ("law", "data"), "law")
    if ("f" in fields) != (metric == "f-divergence"):
        raise InputError('distance.f: it goes with metric = "f-divergence", as in f = "t * log(t)". Give both or none.')
    columns = fields.get("categorical", [])
    if not isinstance(columns, list) or any(type(column) is not int for column in columns):
        raise InputError("distance.categorical: list the coordinates by number, from 0. In [data], list them by name.")
    return DistanceSpec(
        metric=metric,
        order=fields.number("order", 1),
        truth=fields.choice("truth", ("law", "data", "mixture"), "law"),
        decided=decided,
        references=fields.number("references", 8 if decided == "data" else 1),
        form=fields.choice("form", ("mean", "nearest", "pooled"), "mean"),
        composite=fields.choice("composite", TREATMENTS, "prior-mean"),
        estimate=fields.number("estimate") if "estimate" in fields else None,
        unequal=fields.choice("unequal", ("transport", "subset"), "transport"),
        f=parse_expression(fields.text("f"), ["t"], "distance.f") if "f" in fields else None,
        scales=numbers(fields.get("scales"), fields.axes, "distance.scales") if "scales" in fields else None,
        cov=numbers(fields.get("cov"), fields.axes, "distance.cov") if "cov" in fields else None,
        categorical=tuple(sorted(columns)),
        mismatch=fields.number("mismatch", 1),
        floor=fields.flag("floor"),
        cutoff=fields.number("cutoff") if "cutoff" in fields else None,
        own=own,
        period=period,
    )


def _refuse_idle_keys(fields: Fields, metric: str | None, *, in_world: bool) -> None:
    """A key that would change nothing is a misunderstanding."""
    for key in fields.table:
        if in_world and key in (*_SIDES, "floor"):
            raise InputError(f"distance.{key}: a world's truth and decision are compared as they are. Remove {key}.")
        if key == "period" and (not in_world or metric not in (None, "wasserstein")):
            raise InputError("distance.period: it wraps the errors of a [world]'s numbers and vectors. Remove period.")
        if metric == "mismatch" and key in (*_SIDES, *_OF_A_METRIC):
            raise InputError(f"distance.{key}: the metric 'mismatch' only compares names. Remove {key}.")
