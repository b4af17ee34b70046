"""The versions on which a cell's bits depend."""

import sys
from functools import cache
from importlib import metadata

_LIBRARIES = ("demsweep", "numpy", "scipy", "scikit-learn", "llvmlite")


@cache
def versions() -> dict[str, str]:
    return {"python": "{}.{}".format(*sys.version_info)} | {name: metadata.version(name) for name in _LIBRARIES}
