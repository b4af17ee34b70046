"""Cubes as the rest of the pipeline sees them: sorted axes, named deciders, and means with their errors."""
