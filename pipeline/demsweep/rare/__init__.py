"""Chances too small to wait for, by subset simulation (Au and Beck, 2001).

A run is written as a function of standard normal numbers. A population of such runs is led towards the event in levels.
Each keeps the fifth that is nearest, and moves copies of it about. The chance is the product of the shares kept.

A run is near the event if its score is high, or if a small stretch of its numbers would bring the event about. The
second needs nothing of a decider but its decisions.
"""
