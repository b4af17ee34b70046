"""What a cube advises, in words that need no glossary. Every claim rests on a verdict of `compare`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from demsweep.figures.view import Reply, View
from demsweep.figures.words import counted, in_sentence, listing, rounded

_MOST_NAMED = 6


@dataclass(frozen=True)
class Standing:
    name: str
    title: str
    mean: float
    """Over the grid, as is `mean_regret`."""
    mean_regret: float
    worst_regret: float
    wins: int
    ties: int
    is_flattered: bool
    """Whether somewhere it lacks runs and is tied for best, which it may be only for leaving out the hard ones."""


@dataclass(frozen=True)
class Finding:
    headline: str
    details: list[str]
    standings: list[Standing]
    """The best first. There are none if the measure does not say what is better."""


def find(view: View, verdicts: Reply | None) -> Finding:
    if not _settings(view).any():
        return Finding("No decider applies here.", ["NotApplicable was raised, so there are no runs to judge."], [])
    values = _at_settings(view, view.estimates(intervals=False).value if verdicts is None else verdicts.value)
    standings = [] if verdicts is None else _standings(view, verdicts, values)
    if np.isnan(values).all() or (verdicts is not None and (verdicts["winner"] == "").all()):
        return Finding(*_nothing_to_judge(view, values), standings)
    if verdicts is None or len(view.deciders) == 1:
        headline, details = _described(view, values)
    elif verdicts.indifference is not None:
        headline, details = _of_race(view, verdicts, standings)
    elif view.axes:
        headline, details = _on_grid(view, verdicts, standings)
    else:
        headline, details = _at_one_point(view, standings)
    details += _on_inapplicable(view)
    if infinite := [title for title, own in zip(view.decider_titles, values, strict=True) if np.isinf(own).any()]:
        details.append(
            f"The {_noun(view)} is infinite {'in some settings ' if view.axes else ''}for {listing(infinite)}: one run "
            "with an infinite loss makes it so. `--cap` limits each run's loss."
        )
    return Finding(f"Unfinished. So far: {headline}" if view.unfinished else headline, details, standings)


def _at_settings(view: View, array: xr.DataArray) -> NDArray[Any]:
    """(deciders, settings)."""
    return array.transpose("decider", *view.axes).values.reshape(len(view.deciders), -1)[:, _settings(view).ravel()]


def _applies(view: View) -> xr.DataArray:
    """By decider, and along the view's axes."""
    applies = view.per_point(view.selection.take(view.results.applies)).astype(bool)
    return (view.exists & applies).transpose("decider", *view.axes)


def _settings(view: View) -> NDArray[np.bool_]:
    """Along the view's axes: the settings that there are, and to which some decider applies."""
    return np.asarray(_applies(view).any("decider").values)


def _on_inapplicable(view: View) -> list[str]:
    lacking, sentences = (~_at_settings(view, _applies(view))).sum(axis=1), list[str]()
    for title, count in zip(view.decider_titles, lacking.tolist(), strict=True):
        if count and len(sentences) < _MOST_NAMED:
            where = f"in {counted(count, 'setting')}" if view.axes else "here"
            sentences.append(f"{title} does not apply {where}, so it has no average, and is not ranked there.")
    if empty := int(view.exists.sum()) - int(_settings(view).sum()):
        sentences.append(f"No decider applies in {counted(empty, 'more setting')}.")
    return sentences


def _noun(view: View) -> str:
    is_error = view.measure == "dem" and view.definition.better == "lower"
    return in_sentence(view.title).replace("DEM", "average error (DEM)" if is_error else "DEM")


def _standings(view: View, verdicts: Reply, values: NDArray[np.float64]) -> list[Standing]:
    regret, contender = (_at_settings(view, verdicts[name]) for name in ("regret", "contender"))
    alone = contender.sum(axis=0) == 1
    with np.errstate(invalid="ignore"):
        means = values.mean(axis=1)
    wins, ties = (contender & alone).sum(axis=1), (contender & ~alone).sum(axis=1)
    lacks_runs = _at_settings(view, verdicts["lacks_runs"]) if "lacks_runs" in verdicts else False
    is_flattered = (contender & ~alone & lacks_runs).any(axis=1) & (not (view.unfinished or view.lacks_only_later_runs))
    columns = [means, regret.mean(axis=1), regret.max(axis=1), wins, ties, is_flattered]
    return [
        Standing(view.deciders[index], view.decider_titles[index], *(column[index].item() for column in columns))
        for index in np.lexsort((-wins, columns[1])).tolist()
    ]


def _nothing_to_judge(view: View, values: NDArray[np.float64]) -> tuple[str, list[str]]:
    if view.unfinished:
        behind = [title for title, done in zip(view.decider_titles, view.finished, strict=True) if not done.all()]
        return "There are too few runs to name a winner.", [f"Runs of {listing(behind)} are missing."]
    lacking = [title for title, own in zip(view.decider_titles, values, strict=True) if np.isnan(own).any()]
    detail = f"The {_noun(view)} is undefined for {listing(lacking)}. `--where` can leave deciders out."
    return "No winner can be named.", [detail]


def _described(view: View, values: NDArray[np.float64]) -> tuple[str, list[str]]:
    """Without a rival, or without a direction, there is only the range to tell."""
    noun, known = _noun(view), [index for index, own in enumerate(values) if not np.isnan(own).all()]
    if len(view.deciders) > 1:
        details = [f"For {view.decider_titles[index]} it is {_span(values[index])}." for index in known[:_MOST_NAMED]]
        why = "No winner is named, since neither higher nor lower is always better. `--better` says which is."
        return f"The {noun} is {_span(values)}.", [*details, why]
    details = ["It is the only decider here, so there is nothing to compare."]
    lowest, highest = int(np.nanargmin(values)), int(np.nanargmax(values))
    if lowest != highest:
        details.insert(0, f"It is lowest at {_point(view, lowest)}, and highest at {_point(view, highest)}.")
    return f"The {noun} of {view.decider_titles[0]} is {_span(values)}.", details


def _span(values: NDArray[np.float64]) -> str:
    low, high = rounded(np.nanmin(values)), rounded(np.nanmax(values))
    return low if low == high else f"between {low} and {high}"


def _at_one_point(view: View, standings: list[Standing]) -> tuple[str, list[str]]:
    first, second = standings[:2]
    if np.isnan(second.mean):
        return f"Use {first.title}: it is the only one with a value.", []
    details = [
        f"The {_noun(view)} of {first.title} is {rounded(first.mean)}, "
        f"against {rounded(second.mean)} for {second.title}."
    ]
    if first.wins:
        details.append(f"Its lead over each of the others is no accident of chance, with {view.percent} confidence.")
        return f"Use {first.title}: it is clearly the best.", details
    tied = [standing.title for standing in standings if standing.ties]
    if flattered := _on_flattered(standings):
        return f"There is no clear winner among {listing(tied, 3)}.", [*details, flattered]
    details.append(f"The differences between {listing(tied)} could be chance, at {view.percent} confidence.")
    return f"There is no clear winner: {listing(tied, 3)} are tied.", details


def _on_flattered(standings: list[Standing]) -> str:
    titles = [standing.title for standing in standings if standing.is_flattered]
    sentence = (
        f"The numbers of {listing(titles)} leave some runs out. A clear winner has the best number, and also beats "
        "each of the others on the runs that both answered."
    )
    return sentence if titles else ""


def _on_grid(view: View, verdicts: Reply, standings: list[Standing]) -> tuple[str, list[str]]:
    contender = verdicts["contender"].transpose("decider", *view.axes).values
    sharing, first, second = contender.sum(axis=0), standings[0], standings[1]
    points, tied = int(_settings(view).sum()), int((sharing > 1).sum())
    winning = sorted((standing for standing in standings if standing.wins), key=lambda standing: -standing.wins)
    unbeaten = [each.title for each in standings if each.wins + each.ties == points and not each.is_flattered]
    if winning and winning[0].wins == points:
        details = [f"It clearly beats every other decider in each of the {points:,} settings that were tried."]
        if not (
            isinstance(view.side, float) or np.isnan(second.mean)
        ):  # misses on the two sides of a target would cancel
            means = f"{rounded(first.mean)}, against {rounded(second.mean)} for {second.title}"
            details.append(f"Over all settings, its {_noun(view)} is {means}.")
        return f"Use {first.title}: it is the best in every setting.", details
    rivals = _rivals_overall(view, first)
    details = [] if rivals is None else [_if_only_one(view, standings, rivals)]
    for standing in winning[:_MOST_NAMED]:
        region = _region(view, contender[view.deciders.index(standing.name)] & (sharing == 1))
        details.append(f"{standing.title} is clearly best in {standing.wins:,} of the {points:,} settings{region}.")
    if rest := winning[_MOST_NAMED:]:
        wins = counted(sum(standing.wins for standing in rest), "more setting")
        verb = "wins" if len(rest) == 1 else "win"
        details.append(f"{listing([standing.title for standing in rest])} clearly {verb} {wins}.")
    if tied:
        settings = ("all " if tied == points else "") + counted(tied, "setting")
        flattered = _on_flattered(standings)
        why = f"there is no clear winner. {flattered}" if flattered else "the best are tied: any lead could be chance."
        details.append(f"In {settings} {why}")
    if unjudged := int((sharing == 0)[_settings(view)].sum()):
        details.append(f"In {counted(unjudged, 'setting')} there is nothing to judge by.")
    winners = [standing.title for standing in winning]
    if winning and unbeaten:
        return f"Use {unbeaten[0]}: it is the best, or tied for best, in every setting.", details
    if rivals == []:
        others = [title for title in winners if title != first.title]
        but = f", but {listing(others, 2)} win{'s' if len(others) == 1 else ''} in places" if others else ""
        return f"Use {first.title} by default: it is the best on average{but}.", details
    if winning and 2 * tied > points:
        return "In most settings, there is no clear winner.", details
    if len(winning) > 1:
        return f"Choose by your setting: {listing(winners, 3)} each win somewhere.", details
    if winning:
        return f"Only {winners[0]} ever wins clearly, but it is not the best everywhere.", details
    if len(unbeaten) > 1:
        return f"There is no clear winner: {listing(unbeaten, 3)} are tied.", details
    return "There is no clear winner in any one setting.", details


def _of_race(view: View, verdicts: Reply, standings: list[Standing]) -> tuple[str, list[str]]:
    contender = verdicts["contender"].transpose("decider", *view.axes).values
    sharing, points = contender.sum(axis=0), int(_settings(view).sum())
    winning = sorted((standing for standing in standings if standing.wins), key=lambda standing: -standing.wins)
    winners, unsettled, details = [standing.title for standing in winning], int((sharing > 1).sum()), []
    if winning:
        who, margin = "the winner of a setting" if view.axes else "it", f"{verdicts.indifference:g}"
        details.append(
            f"With {view.percent} confidence, no other decider beats {who} by {margin} or more in {_noun(view)}. "
            "A race does not look for smaller leads."
        )
    if winning and winning[0].wins == points:
        return f"Use {winners[0]}: it wins the race{' in every setting' * bool(view.axes)}.", details
    for standing in winning[:_MOST_NAMED]:
        region = _region(view, contender[view.deciders.index(standing.name)] & (sharing == 1))
        details.append(f"{standing.title} wins in {standing.wins:,} of the {points:,} settings{region}.")
    if rest := winning[_MOST_NAMED:]:
        wins = counted(sum(standing.wins for standing in rest), "more setting")
        details.append(f"{listing(winners[_MOST_NAMED:])} win{'s' * (len(rest) == 1)} {wins}.")
    if unsettled:
        place = f"In {counted(unsettled, 'setting')} the" if view.axes else "The"
        left = listing([standing.title for standing in standings if standing.ties])
        details.append(f"{place} runs do not settle the race. Still in it are {left}.")
        return f"The race is not settled{f' in {unsettled:,} of the {points:,} settings' * bool(view.axes)}.", details
    if len(winning) > 1:
        return f"Choose by your setting: {listing(winners, 3)} each win the race somewhere.", details
    return f"Use {winners[0]}: it wins the race wherever there is something to judge by.", details


def _rivals_overall(view: View, first: Standing) -> list[str] | None:
    """Those that are tied with the first in the mean over the grid, if that mean says who is best."""
    # Biases of opposite signs cancel in a mean, as do misses on both sides of a target.
    cancels = isinstance(view.side, float)
    if cancels or not np.isfinite([first.mean, first.mean_regret]).all() or set(view.axes) - set(view.grid):
        return None
    if (_settings(view) != view.exists.values).any() or _at_settings(view, _applies(view)).all(axis=1).sum() < 2:
        return None  # no two have a mean over the whole grid
    if np.ptp(view.selection.groups.sizes):  # the mean of all points would then weigh the settings otherwise
        return None
    overall, place = view.verdicts(over=[*view.over, *view.axes]), view.deciders.index(first.name)
    rivals = [view.decider_titles[index] for index in np.flatnonzero(overall["contender"].values) if index != place]
    # A lead that is not sure may come from the runs that are left out, and is then no reason to choose.
    may_be_flattered = "lacks_runs" in overall and not view.lacks_only_later_runs
    return None if rivals and may_be_flattered and overall["lacks_runs"].values[place] else rivals


def _if_only_one(view: View, standings: list[Standing], rivals: list[str]) -> str:
    (first, second), safest = standings[:2], min(standings, key=lambda standing: standing.worst_regret)
    certainty = f"though its lead over {listing(rivals)} could be chance" if rivals else "a lead that is clear"
    worst = f"never more than {rounded(safest.worst_regret)} behind" if safest.worst_regret else "never behind"
    who = "It is also" if safest is first else f"{safest.title}, however, is"
    return (
        f"If one choice must serve everywhere, take {first.title}. Over all settings its {_noun(view)} is "
        f"{rounded(first.mean)}, against {rounded(second.mean)} for {second.title}, {certainty}. "
        f"{who} the safest: {worst} the best."
    )


def _region(view: View, inside: NDArray[np.bool_]) -> str:
    """The smallest box that holds the points."""
    sides = []
    for axis, indices in zip(view.axes.values(), np.nonzero(inside), strict=True):
        first, last, labels = indices.min(), indices.max(), axis.labels
        if first == last:
            sides.append(axis.phrase(labels[first]))
        elif axis.is_named:
            names = [labels[index] for index in np.unique(indices)]
            if len(names) < len(axis):
                names = [f"({name})" for name in names] if axis.is_of_settings else names
                sides.append(f"{axis.title} among {listing(names)}")
        elif first > 0 and last < len(axis) - 1:
            sides.append(f"{axis.title} from {labels[first]} to {labels[last]}")
        elif first > 0 or last < len(axis) - 1:
            sides.append(f"{axis.title} ≥ {labels[first]}" if first > 0 else f"{axis.title} ≤ {labels[last]}")
    return f", {'all ' if inside.sum() > 1 else ''}with {listing(sides, len(sides))}" if sides else ""


def _point(view: View, position: int) -> str:
    axes, indices = view.axes.values(), np.argwhere(_settings(view))[position]
    return listing([axis.phrase(axis.labels[index]) for axis, index in zip(axes, indices, strict=True)])
