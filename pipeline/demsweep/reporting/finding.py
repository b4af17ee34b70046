"""What a cube shows, in plain words. Every claim rests on a verdict of `compare`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from demsweep.analysis import compare
from demsweep.figures.rulers import labels_of
from demsweep.figures.view import Answers, View, counted
from demsweep.reporting.numbers import rounded

_MOST_NAMED = 6


@dataclass(frozen=True)
class Standing:
    decider: int
    dem: float
    """The mean over the grid, as is `mean_regret`."""
    mean_regret: float
    worst_regret: float
    wins: int
    ties: int


@dataclass(frozen=True)
class Finding:
    headline: str
    details: list[str]
    standings: list[Standing]
    """The lowest DEM first."""


def find(view: View, verdicts: Answers) -> Finding:
    dem = verdicts["dem"].reshape(len(view.deciders), -1)
    columns = [dem.mean(axis=1), *(verdicts[it] for it in ("mean_regret", "worst_regret", "wins", "ties"))]
    order = np.lexsort((-columns[3], columns[0])).tolist()
    standings = [Standing(index, *(it[index].item() for it in columns)) for index in order]
    if (verdicts["winner"] == "").all():
        behind = [name for name, it in zip(view.deciders, view.finished, strict=True) if not it.all()]
        details = [f"Deciders are compared on the runs that all have done, and runs of {_listed(behind)} are missing."]
        return Finding("There are too few runs to name a winner.", details, standings)
    if len(view.deciders) == 1:
        headline, details = _alone(view, dem[0])
    elif view.axes:
        headline, details = _on_grid(view, verdicts, standings)
    else:
        headline, details = _at_one_point(view, verdicts, standings)
    if infinite := [name for name, it in zip(view.deciders, dem, strict=True) if np.isinf(it).any()]:
        details.append(
            f"DEM is infinite {'at some grid points ' * bool(view.axes)}for {_listed(infinite)}: one run with "
            "an infinite loss makes it so. `demsweep compare --cap` limits each run's loss."
        )
    rules = view.results.recipe.get("spec", {}).get("deciders", {})
    if oracles := [name for name in view.deciders if rules.get(name, {}).get("rule") == "oracle"]:
        details.append(f"The truth is shown to {_listed(oracles)}: that is a baseline, and no decider to use.")
    return Finding("Unfinished. So far: " * bool(view.unfinished) + headline, details, standings)


def _alone(view: View, dem: NDArray[np.float64]) -> tuple[str, list[str]]:
    name, details = view.deciders[0], ["It is the only decider here, so there is nothing to compare."]
    if not view.axes:
        return f"{name} has a DEM of {rounded(dem[0])}.", details
    best, worst = int(np.nanargmin(dem)), int(np.nanargmax(dem))
    if dem[best] == dem[worst]:
        return f"{name} has a DEM of {rounded(dem[best])} across the grid.", details
    details.append(f"Its DEM is lowest at {_point(view, best)}, and highest at {_point(view, worst)}.")
    return f"{name} has a DEM from {rounded(dem[best])} to {rounded(dem[worst])}.", details


def _at_one_point(view: View, verdicts: Answers, standings: list[Standing]) -> tuple[str, list[str]]:
    winner, runner_up = verdicts["winner"].item(), verdicts["runner_up"].item()
    dem = dict(zip(view.deciders, verdicts["dem"], strict=True))
    details = [f"{winner} has a DEM of {rounded(dem[winner])}, against {rounded(dem[runner_up])} for {runner_up}."]
    contenders = [view.deciders[it.decider] for it in standings if verdicts["contender"][it.decider]]
    if len(contenders) == 1:
        details.append(f"It beats every other decider, with {view.percent} confidence.")
        return f"{winner} is the best decider.", details
    details.append(f"At {view.percent} confidence, the evidence does not separate {_listed(contenders)}.")
    return f"There is no clear winner: {_listed(contenders, 3)} are tied.", details


def _on_grid(view: View, verdicts: Answers, standings: list[Standing]) -> tuple[str, list[str]]:
    names, points, contender = view.deciders, verdicts["winner"].size, verdicts["contender"]
    winning = sorted((it for it in standings if it.wins), key=lambda it: -it.wins)
    unbeaten = [it for it in standings if it.wins + it.ties == points]
    sharing = contender.sum(axis=0)
    details = [
        f"{names[it.decider]} is clearly best at {it.wins:,} of the {points:,} grid points"
        f"{_region(view, contender[it.decider] & (sharing == 1))}."
        for it in winning[:_MOST_NAMED]
    ]
    if rest := winning[_MOST_NAMED:]:
        wins = counted(sum(it.wins for it in rest), "more point")
        details.append(f"{_listed([names[it.decider] for it in rest])} clearly win{'s' * (len(rest) == 1)} {wins}.")
    if tied := int((sharing > 1).sum()):
        details.append(
            f"At {'all ' * (tied == points)}{counted(tied, 'point')} the best deciders are tied: no lead there is sure."
        )
    if unjudged := int((verdicts["winner"] == "").sum()):
        details.append(f"At {counted(unjudged, 'point')} there are no runs to judge by.")
    if winning and winning[0].wins == points:
        details = [f"It clearly beats every other decider at each of the {points:,} grid points."]
        return f"{names[winning[0].decider]} is the best decider everywhere.", details
    first, rivals = standings[0], _rivals_overall(view, standings[0])
    if rivals is not None:
        details.append(_if_only_one(view, standings, rivals))
    if winning and unbeaten:
        return f"{names[unbeaten[0].decider]} is best, or tied for best, everywhere.", details
    if rivals == []:
        others = [names[it.decider] for it in winning if it is not first]
        but = f", but {_listed(others, 2)} win{'s' * (len(others) == 1)} in places" * bool(others)
        return f"{names[first.decider]} is the best on average{but}.", details
    if winning and 2 * tied > points:
        return "At most grid points, no decider is clearly the best.", details
    if len(winning) > 1:
        return f"It depends: {_listed([names[it.decider] for it in winning], 3)} each win somewhere.", details
    if winning:
        return f"Only {names[winning[0].decider]} ever wins clearly, but it is not the best everywhere.", details
    if len(unbeaten) > 1:
        return f"There is no clear winner: {_listed([names[it.decider] for it in unbeaten], 3)} are tied.", details
    return "No decider is clearly the best at any one grid point.", details


def _rivals_overall(view: View, first: Standing) -> list[str] | None:
    """Those that are tied with the first in the mean over the grid, if there is such a mean."""
    if not np.isfinite(first.dem):
        return None
    contender = view.ask(compare, over=[*view.over, *view.axes], level=view.level)["contender"]
    return [view.deciders[it] for it in np.flatnonzero(contender) if it != first.decider]


def _if_only_one(view: View, standings: list[Standing], rivals: list[str]) -> str:
    first, safest, names = standings[0], min(standings, key=lambda it: it.worst_regret), view.deciders
    certainty = f"though it is tied with {_listed(rivals)}" if rivals else "and clearly so"
    worst = (
        f"at most {rounded(safest.worst_regret)} above the lowest" if safest.worst_regret else "never above the lowest"
    )
    who = "It also" if safest is first else f"{names[safest.decider]}, however,"
    return (
        f"If one decider must serve everywhere: {names[first.decider]} has the lowest mean DEM, {certainty}. "
        f"{who} has the mildest worst case: {worst} DEM."
    )


def _region(view: View, inside: NDArray[np.bool_]) -> str:
    """The smallest box that holds the points."""
    sides = []
    for (name, values), indices in zip(view.axes.items(), np.nonzero(inside), strict=True):
        first, last, labels = indices.min(), indices.max(), labels_of(values)
        if first == last:
            sides.append(f"{name} = {labels[first]}")
        elif first > 0 and last < len(values) - 1:
            sides.append(f"{name} from {labels[first]} to {labels[last]}")
        elif first > 0 or last < len(values) - 1:
            sides.append(f"{name} ≥ {labels[first]}" if first > 0 else f"{name} ≤ {labels[last]}")
    return f", {'all ' * int(inside.sum() > 1)}with {_listed(sides, len(sides))}" if sides else ""


def _point(view: View, position: int) -> str:
    indices = np.unravel_index(position, view.shape)
    return ", ".join(
        f"{name} = {labels_of(values)[it]}" for (name, values), it in zip(view.axes.items(), indices, strict=True)
    )


def _listed(names: Sequence[str], most: int = _MOST_NAMED) -> str:
    items = [*names[: most - 1], f"{len(names) - most + 1:,} others"] if len(names) > most else list(names)
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)
