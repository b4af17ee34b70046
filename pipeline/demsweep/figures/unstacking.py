"""An answer's dimension of listed settings, spread over the axes that a picture has for them."""

import numpy as np
import xarray as xr

from demsweep.analysis.answers import blank_of
from demsweep.analysis.layouts import Layout


def unstacked(dataset: xr.Dataset, dim: str, layout: Layout) -> xr.Dataset:
    """The layout's rows are positions along `dim`. A place without a row is left blank."""
    rows = xr.Variable(list(layout.axes), layout.rows)

    def spread(variable: xr.Variable) -> xr.Variable:
        if dim not in variable.dims:
            return variable
        # The place -1 then finds the blank.
        values = variable.transpose(dim, ...).values
        padded = np.concatenate([values, np.full_like(values[:1], blank_of(values))])
        at = variable.dims.index(dim)
        return xr.Variable(variable.dims, np.moveaxis(padded, 0, at)).isel({dim: rows})

    variables = {name: spread(array.variable) for name, array in dataset.data_vars.items()}
    others = {name: array.variable for name, array in dataset.coords.items() if dim not in array.dims}
    return xr.Dataset(variables, others | layout.axes, dataset.attrs)
