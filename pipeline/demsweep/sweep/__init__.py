"""A sweep, from its spec to a finished cube.

The process that the user started is the *driver*. It hands out work to *workers*, which write their results into the
cube, and it alone *commits* them, so that they count. `problems/__init__.py` explains point, run, cell and batch.

The cube is cut up as follows:

- A *tile* is a box of neighbouring grid points, and a *row* is one point of a tile.
- A *block* is a tile times a range of runs. Its name is a tuple: the tile's indices, and then the range's.
- A *slot* is one variable of one decider, such as its `distance`, or a variable that all deciders share.
- A *chunk* is the file that holds one slot of one block, as an array (rows, runs, ...).
- A block's *marker* says how many runs are committed in each row of each of its chunks.
- The *manifest* lists the cube's axes, deciders, variables and wanted runs. To *grow* a cube is to replace that.
- The *recipe* is the spec with its code, its table and its *findings*, which are what was learnt by running the code:
  the shapes that it returns, thresholds and fitted models. The cube stores it in the manifest.

The work is cut up as follows:

- A *subtask* is one stage, deciding or measuring, for one decider.
- A *job* is a block and the subtasks that are done together in it.
- A *task* is a few seconds of a job, on one worker. The driver sends tasks until the job is done.
- A *piece* is part of a slow task, which an idle worker computes for another to write.
- A *target*, such as `target_stderr` in the spec, asks for more runs until a result is good enough. A *rung* is one of
  the fixed counts of runs at which that is checked.

To follow a sweep, read these in order:

- `running.py` and `stages.py`: the entry points, and the order of the stages.
- `gathering.py`: from the user's spec to a recipe.
- `opening.py`: the cube is made or grown. New code first gets a *trial* on a few runs (`probing.py`, `vetting.py`), and
  a stored cube is compared with the new spec (`changes.py`) and code (`behaviour.py`). A small sweep makes its runs
  meanwhile (`early_runs.py`).
- `training.py` and `calibrating.py`: models and thresholds.
- `dispatch.py` and `committing.py` in the driver, and `tasks.py`, `work.py` and `chunks.py` in a worker: the runs.
- `stopping.py`: more runs, where a target asks for them.
"""

TASK_MODULES = ("demsweep.sweep.tasks",)
"""What a worker must import to run a sweep's tasks."""
