import json
import math
from dataclasses import asdict
from shlex import quote

from demsweep.cubes import status as state
from demsweep_flows.cli import options

_MOST_MESSAGES = 5


def status(cube: options.Cube, format: options.Formatted = options.Format.table) -> None:
    """Show how far a sweep is, and what has failed. Works while it runs."""
    now = state.status(cube)
    if format == "json":
        print(json.dumps(asdict(now), indent=2))
    elif format == "csv":
        print("complete,cells_done,cells_decided,cells_total")
        print(f"{str(now.complete).lower()},{now.cells_done},{now.cells_decided},{now.cells_total}")
    else:
        print("\n".join(_lines(cube, now)))


def _lines(cube: str, now: state.Status) -> list[str]:
    word = "complete" if now.complete else f"being written by {now.holder}" if now.holder else "incomplete"
    is_uneven = now.cells_total < len(now.deciders) * math.prod(now.axes.values()) * now.runs
    shape = [
        f"{len(now.deciders)} deciders",
        *(f"{size:,} {name}" for name, size in now.axes.items()),
        f"{'up to ' * is_uneven}{now.runs:,} runs",
    ]
    lines = [
        f"{cube}: {word}",
        f"{now.cells_done:,} of {now.cells_total:,} cells done, {now.cells_decided:,} decided ({' × '.join(shape)})",
    ]
    if not now.complete or len(set(now.deciders_total.values())) > 1:
        width = max(map(len, now.deciders))
        lines += [f"  {name:{width}}  {done:,} of {now.deciders_total[name]:,}" for name, done in now.deciders.items()]
    if now.not_applicable:
        empty = (f"{name} at {points:,} grid point{'s' * (points > 1)}" for name, points in now.not_applicable.items())
        lines.append(f"Not applicable: {', '.join(empty)}")
    if now.failures:
        lines += ["Failures:", state.describe_failures(now.failures, most=30)]
    for title, counts in (("Failed runs:", now.errors), ("Runs with warnings:", now.warnings)):
        lines += [title] if counts else []
        for name, by_message in counts.items():
            lines += [f"  {name}: {runs:,} × {message}" for message, runs in list(by_message.items())[:_MOST_MESSAGES]]
            if rest := list(by_message.values())[_MOST_MESSAGES:]:
                lines.append(f"  {name}: {sum(rest):,} more, which `--format json` lists")
    if now.damage:
        lines += ["Damage:", *(f"  {line}" for line in now.damage[:30])]
    if not now.complete and not now.holder:
        lines.append(f"`demsweep resume {quote(cube)}` goes on.")
    return lines
