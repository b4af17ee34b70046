"""Laws on a line, and the integrals between them.

Throughout, a *level* z stands for the probability exp(z) / 2 below a point if z <= 0, and exp(-z) / 2 above it if
z > 0. It resolves both tails down to 1e-300, and turns a power law's tail into an exponential.
"""
