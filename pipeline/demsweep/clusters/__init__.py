"""Dask clusters: started here or joined, and fed with tasks."""

from demsweep.clusters.connecting import ClusterOptions, connect

__all__ = ["ClusterOptions", "connect"]
