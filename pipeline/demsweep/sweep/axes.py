"""Joining a spec's axis to that of a cube, whose stored values must keep their meaning."""

from demsweep.errors import InputError
from demsweep.recipe import Recipe
from demsweep.spec.axis import Axis, as_python
from demsweep.spec.values import shown


def joined_axis(stored: Recipe, new: Recipe, name: str, location: str) -> Axis:
    before, after = stored.spec.grid[name], new.spec.grid[name]
    if type(before[0]) is not type(after[0]):
        raise InputError(
            f"grid.{name}: {location} has values such as {shown(before[0])} there, and the spec has "
            f"{shown(after[0])}. List a stored value too, or run into a new cube."
        )
    if stored.floats_stay and before.types == {float}:
        after = Axis.of(after)
    if name in new.spaced:
        # No type was written. If ints become floats, as the spacing gets finer, the check of behaviour has the word.
        return after.joined(before) if after.types == {int} else before.joined(after)
    if name in stored.spec.typed_axes or isinstance(before[0], str):
        for coordinate, argument in before.arguments.items():
            was, now = as_python(argument), as_python(after.arguments.get(coordinate, argument))
            if type(was) is not type(now):
                raise InputError(
                    f"grid.{name}: the code behind the cells in {location} got {was!r}, and would now get {now!r}. "
                    f"Write the axis's values as {type(was).__name__}s again, or run into a new cube."
                )
    return before.joined(after)
