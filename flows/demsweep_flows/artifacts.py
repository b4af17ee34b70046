"""What a flow run shows in Prefect. All is best effort: a server in trouble must not stop a sweep."""

import contextvars
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from prefect.artifacts import create_progress_artifact, create_table_artifact, update_progress_artifact

from demsweep.cubes.results import Results
from demsweep.cubes.summary import surface_rows
from demsweep.sweep.dispatch import Progress

_UPDATE_EVERY = 2.0


@contextmanager
def progress_artifacts(listeners: list[Callable[[Progress], None]]) -> Iterator[None]:
    latest: dict[str, float] = {}
    finished = threading.Event()

    def send() -> None:
        artifacts: dict[str, Any] = {}
        sent: dict[str, float] = {}
        last = False
        while not last:
            last = finished.wait(_UPDATE_EVERY)
            for stage, percent in latest.copy().items() - sent.items():
                with suppress(Exception):
                    if stage in artifacts:
                        update_progress_artifact(artifacts[stage], percent)
                    else:
                        artifacts[stage] = create_progress_artifact(percent, key=f"demsweep-{stage}", description=stage)
                    sent[stage] = percent

    listeners.append(lambda now: latest.update({now.stage: 100 * now.done / now.total}))
    sender = threading.Thread(target=contextvars.copy_context().run, args=(send,), daemon=True)
    sender.start()
    try:
        yield
    finally:
        finished.set()
        sender.join(timeout=5)


def publish_surface(results: Results) -> None:
    with suppress(Exception):
        create_table_artifact(surface_rows(results), key="demsweep-surface", description="The DEM surface")
