"""The audit for the page. It resamples runs, so a large cube is audited at some of its grid points."""

from dataclasses import replace

import xarray as xr

from demsweep.analysis import audit, query
from demsweep.analysis.measures import MEASURES, MeasureOptions
from demsweep.errors import InputError
from demsweep.figures.axis import Picks, describe_picks, spread_picks
from demsweep.figures.view import View
from demsweep.reporting.packing import Json, Packer

MOST_CELLS = 4_000_000
MOST_POINTS = 128


def audit_for(view: View, packer: Packer) -> tuple[list[Json], list[str]]:
    """A row for each measure, and notes."""
    if view.results.rows and view.averaged.keys() & view.results.rows.columns.keys():
        return [], ["The audit is left out, since it takes single settings. `demsweep audit` gives it for each."]
    view, runs = view.of_whole_runs(), int(view.runs_wanted.max())
    most = min(MOST_POINTS, MOST_CELLS // (len(view.deciders) * runs))
    # The audit takes single points, so an average gets the worst or the mean of some of its points.
    within = spread_picks(view.averaged, most // 4)
    picks = packer.fewer(most // max(1, min(most // 4, view.selection.groups.largest)))
    points, notes = view.unaveraged(), []
    if (kept := max(MOST_CELLS // len(view.deciders), 1)) < runs:
        points = points.first_runs(kept)
        notes.append(f"The audit takes the first {kept:,} of the {runs:,} runs.")
    if view.averaged:
        notes.append(f"The audit sums up {describe_picks(view.averaged, within) or 'the points'} behind each average.")
    try:
        answer = points.ask(audit, picks=picks | within)
    except InputError as refusal:
        return [], [f"The audit is left out. {refusal}"]
    rows, averaged = [], [name for name in view.averaged if name in answer.dataset.dims]
    for index, measure in enumerate(answer["measure"].values.tolist()):
        own = answer.at({answer.name_of("measure"): index})
        means = ("variation", "one_run_decides", "holds_resampled", "holds_doubled")
        columns = {name: own[name].astype(float).mean(averaged) for name in means}
        rows.append(
            {
                "title": MEASURES[measure].title if measure in MEASURES else "Capped DEM",
                "meaning": own["meaning"].item(),
                "atomic": bool(own["atomic"]),
                "field": packer.part(picks, columns | {"bound": own["bound"].max(averaged)}),
                "losses": packer.part(picks, {"value": _losses(view, picks, measure, answer.dataset.attrs.get("cap"))}),
            }
        )
    return rows, notes + answer.notes


def _losses(view: View, picks: Picks, measure: str, cap: float | None) -> xr.DataArray:
    """Lower is better. From these the page finds the leaders, exact ties included, among any choice of deciders."""
    plain = replace(view, measure=measure, options=MeasureOptions())
    if measure == "capped_dem":
        return plain.ask(query, picks=picks, cap=cap).value
    values = plain.ask(query, picks=picks, measure=measure).value
    return -values.mean(list(plain.own_axes)) if measure == "auc" else values
