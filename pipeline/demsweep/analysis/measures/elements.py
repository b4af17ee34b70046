"""Which elements of the user's arrays a measure reads, and which of their dimensions it keeps."""

from dataclasses import replace

from demsweep.analysis.arguments import names_in
from demsweep.analysis.measures.base import Measure
from demsweep.analysis.named import element_dim
from demsweep.analysis.selection import Selection
from demsweep.cubes.results import Elements, positions_in
from demsweep.errors import InputError, suggest


def on_elements(measure: Measure, selection: Selection) -> Measure:
    """The measure for the selected elements, of those that every array it needs has."""
    elements: Elements = {}
    for variable in measure.skips:
        for dim, labels in selection.results.elements.get(variable, {}).items():
            known = elements.get(dim, labels)
            elements[dim] = known[positions_in(labels, known) >= 0]
    for dim, labels in elements.items():
        elements[dim] = labels[positions_in(selection.elements.get(dim, labels), labels) >= 0]
        if not len(elements[dim]):
            raise InputError(
                f"{measure.name} has no value at this {dim}, which the truth or an array that it needs lacks. "
                f"Choose from: {', '.join(map(str, labels[:30])) or 'the other measures'}."
            )
    by = names_in(() if measure.options.by is None else measure.options.by, elements)
    for dim in by:
        if dim not in elements:
            raise InputError(f"by: the arrays of {measure.name} have no dimension {dim!r}. {suggest(dim, elements)}")
    gathered = [dim for dim in elements if measure.gather and dim not in (*by, *selection.pooled)]
    kept = {element_dim(dim): labels for dim, labels in elements.items() if dim not in (*gathered, *selection.pooled)}
    return replace(
        measure,
        elements=elements,
        labels=kept | measure.labels,
        gathered=tuple(map(element_dim, gathered)),
        pooled={element_dim(dim): len(labels) for dim, labels in elements.items() if dim in selection.pooled},
    )


def remarked_on_elements(measures: list[Measure], selection: Selection) -> list[Measure]:
    """Refuses a `where` or `over` that none of the measures can heed, and notes it on those that alone cannot."""
    for option, dims in (("where", selection.elements), ("over", selection.pooled)):
        for dim in dims:
            if not any(dim in measure.elements for measure in measures):
                raise InputError(
                    f"{option}: {measures[0].name} has no value for each {dim}. Leave {dim} out, or choose a measure "
                    "that has, such as bias, rmse or element_error_rate."
                )
            note = f"{{}} has no value for each {dim}, so `{option}` on that does not bear on it."
            measures = [
                measure
                if dim in measure.elements
                else replace(measure, notes=(*measure.notes, note.replace("{}", measure.name, 1)))
                for measure in measures
            ]
    return measures
