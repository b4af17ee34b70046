"""Turns the kernels, which are written in a small subset of Python, into machine code for this processor."""
