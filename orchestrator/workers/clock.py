"""The variables with which a bot's process starts at the time that `clock` gives."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

CLOCK = "ORCHESTRATOR_CLOCK"
NO_TIME_MACHINE = 78  # the exit code of a Python that lacks the package
_PRELOADS = Path(__file__).with_name("preloads")


def with_clock(environment: Mapping[str, str]) -> Mapping[str, str]:
    """`environment`, with what makes Python and Node follow its clock, if it has one."""
    if CLOCK not in environment:
        return environment
    search = (str(_PRELOADS), environment.get("PYTHONPATH"))
    script = json.dumps((_PRELOADS / "clock.cjs").as_posix(), ensure_ascii=False)
    return {
        **environment,
        "PYTHONPATH": os.pathsep.join(filter(None, search)),
        "NODE_OPTIONS": f"--require {script} {environment.get('NODE_OPTIONS', '')}".strip(),
    }
