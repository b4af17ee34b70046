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
        filler = blank_of(variable.values)
        one_more = variable.isel({dim: [0]})
        padded = xr.Variable.concat([variable, one_more.copy(data=np.full_like(one_more.values, filler))], dim)
        return padded.isel({dim: rows})

    variables = {name: spread(array.variable) for name, array in dataset.data_vars.items()}
    others = {name: array.variable for name, array in dataset.coords.items() if dim not in array.dims}
    return xr.Dataset(variables, others | layout.axes, dataset.attrs)
