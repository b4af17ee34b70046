"""The cube on a zarr store. `storage/FORMAT.md` specifies it; this package is internal to demsweep."""
