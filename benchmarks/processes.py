"""Runs each measured program in a process of its own."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from environments import ROOT, offline_variables, peer

WORKERS = ROOT / "benchmarks/workers"


class NotMeasured(Exception):
    """A program failed or did other work than its rivals, so its time means nothing."""


@dataclass(frozen=True)
class Finished:
    output: str
    wall: float
    cpu: float
    megabytes: float


def variables() -> dict[str, str]:
    return {**offline_variables(), "PYTHONPATH": str(ROOT / "tests")}  # for the loopback server


def run_process(*command: object) -> Finished:
    words = [str(word) for word in command]
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        process = subprocess.Popen(words, stdout=output, stderr=errors, env=variables())
        _, status, usage = os.wait4(process.pid, 0)
        wall, process.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            raise NotMeasured(f"{' '.join(words)} ended with status {process.returncode}:\n{errors.read()[-3000:]}")
        return Finished(
            output.read(),
            wall,
            usage.ru_utime + usage.ru_stime,
            usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10),
        )


def run_worker(job: str, framework: str, *arguments: object) -> dict[str, Any]:
    """The figures that `workers/JOB_FRAMEWORK.py` prints, with its peak memory and the time of its whole process."""
    python = Path(sys.executable) if framework == "onbeat" else peer(framework) / "python"
    finished = run_process(python, WORKERS / f"{job}_{framework.replace('-', '_')}.py", *arguments)
    whole = {"megabytes": finished.megabytes, "process_cpu": finished.cpu, "process_wall": finished.wall}
    return json.loads(finished.output.splitlines()[-1]) | whole
