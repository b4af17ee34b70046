"""The cube on a zarr store. FORMAT.md specifies what is written."""
