"""Cancelling batch jobs, with a queue that may be busy or down, and after the driver's death."""

import re
import shlex
import subprocess
import threading
from contextlib import suppress

_PATIENCE = 60.0
# What SLURM, PBS, SGE, LSF and HTCondor say of a job that has ended by itself. Any other failure keeps the job.
_ALREADY_GONE = re.compile(
    "invalid job id|already (complet|finished|in deletion)|unknown job|has finished|does not exist|no matching job"
    "|job state.*complete|couldn't find",
    re.IGNORECASE,
)
# It hears the ids after each change. As its input ends, it cancels the last that it heard, for up to eight minutes.
_REAPER = """
while read -r line; do ids=$line; done
for pause in 1 2 4 8 15 30 60 120 240 0; do
    if [ -z "$ids" ] || "$@" $ids; then exit; fi
    sleep $pause
done
"""


def cancel(command: str, ids: list[str]) -> str | None:
    """Run the queue's command, such as `scancel`, on these jobs. Returns why it failed, or None if they are gone."""
    try:
        done = subprocess.run(
            [*shlex.split(command), *ids], capture_output=True, text=True, errors="replace", timeout=_PATIENCE
        )
    except subprocess.TimeoutExpired:
        return f"no answer within {_PATIENCE:g} s"
    except OSError as error:
        return str(error)
    if done.returncode == 0:
        return None
    complaints = (done.stderr.strip() or done.stdout.strip() or f"exit status {done.returncode}").splitlines()
    return next((line for line in complaints if line and not _ALREADY_GONE.search(line)), None)


class Reaper:
    """A process that cancels the jobs that the driver leaves, because it was killed or the queue refused."""

    def __init__(self, command: str) -> None:
        self._process = subprocess.Popen(
            ["sh", "-c", _REAPER, "sh", *shlex.split(command)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )

    def watch(self, ids: list[str]) -> None:
        assert self._process.stdin
        with suppress(OSError, ValueError):
            self._process.stdin.write(f"{' '.join(ids)}\n".encode())

    def close(self) -> None:
        """With no job left it ends at once. Otherwise it goes on alone."""
        waiter = threading.Thread(target=self._process.communicate, daemon=True)
        waiter.start()
        waiter.join(1)
