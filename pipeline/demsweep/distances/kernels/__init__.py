"""The solvers for pairs of sets, in the subset of Python that `compiler.translate` describes.

They are imported only to be compiled. Each module's `solve(pair, work, option)` gives the distance of one pair, in a
workspace whose size `launch` knows.
"""
