"""Run code that may crash or deadlock in a separate process group."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import stbridge

TIMEOUT_SECONDS = 600


def run_isolated_script(script_name: str, *arguments: str) -> None:
    """Run a file of `scripts/` with two threads, and assert that it exits with status 0."""
    environment = os.environ | {
        "OMP_NUM_THREADS": "2",
        "OMP_WAIT_POLICY": "passive",
        "CUDA_VISIBLE_DEVICES": "",
        "PYTHONPATH": str(Path(stbridge.__file__).parents[1]),
    }
    command = [sys.executable, str(Path(__file__).parent / "scripts" / script_name), *arguments]
    with subprocess.Popen(command, env=environment, start_new_session=True) as process:
        try:
            assert process.wait(TIMEOUT_SECONDS) == 0
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
