from tests.pipeline.figures.cubes import cubes

__all__ = ["cubes"]
