import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform == "win32", reason="the caps need POSIX limits")
@pytest.mark.parametrize(
    "cases", [pytest.param(1000, marks=pytest.mark.slow), pytest.param(10_000, marks=pytest.mark.exhaustive)]
)
@pytest.mark.parametrize("target", ["gaia2", "yaml", "trace", "duration"])
def test_each_input_ends_in_a_result_or_a_clear_error(target, cases, tmp_path):
    script = Path(__file__).with_name("scenario_fuzzer.py")
    done = subprocess.run([sys.executable, script, target, str(cases), tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    assert cases / 50 < int(done.stdout) < cases, "the mutations must reach both outcomes"
