"""The record of a run: its truth, a decider's decision and outputs, and the measures that are taken of them.

What the user's code returns is sorted into `Stack`s of runs that are alike, matched by label, and gathered in
`Column`s. The `Schema` says which kinds of value have turned up, and the cube's arrays are laid out from it.
"""
