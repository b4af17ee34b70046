"""Messages are written in the command line's words. A caller in Python gets them in Python's."""

import re
from collections.abc import Callable

_PHRASES = {
    "`demsweep run SPEC -o CUBE`": "`demsweep.run(spec, cube)`",
    "`demsweep run --redo NAME`": "`demsweep.run(spec, cube, redo=[name])`",
    "`demsweep status --format json`": "`demsweep.status(cube).failures`",
    "`demsweep resume`": "`demsweep.resume(cube)`",
    "`demsweep status`": "`demsweep.status(cube)`",
    "with -o NEW --decisions-from this cube": "into a new cube, with decisions_from= this one",
    "`demsweep from-table`": "`demsweep.from_table`",
    "--redo-all": "redo=True",
    "--prune": "prune=True",
    "--where decider=A,B": 'where={"decider": ["A", "B"]}',
}
_FLAG = r"(?<![^\s(`])--(cluster|dashboard|decisions-from|over|redo|scheduler|where|worker-timeout|workers)(?![\w-])"
_NAME = r"[^\s,:`]*[^\s,:`.]"
_RULES: dict[str, str | Callable[[re.Match[str]], str]] = {
    r"`demsweep (audit|compare|plot|query|report|run|score|solve)`": r"`demsweep.\1`",
    rf"--redo {_NAME}( --redo {_NAME})*": lambda found: f"redo={found[0].split()[1::2]}",
    rf"{_FLAG}(?: (\S+)(?= is no|: ))?": lambda found: f"{found[1].replace('-', '_')}={found[2] or ''}",
}


class Worded(Exception):
    """An error or a warning whose advice suits the way in which demsweep was called."""

    on_the_command_line = False

    def __str__(self) -> str:
        return worded(super().__str__())


def worded(message: str) -> str:
    if not Worded.on_the_command_line:
        for phrase, in_python in _PHRASES.items():
            message = message.replace(phrase, in_python)
        for pattern, replacement in _RULES.items():
            message = re.sub(pattern, replacement, message)
    return message
