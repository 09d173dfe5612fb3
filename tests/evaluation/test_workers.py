import os
import random
import secrets
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from importlib.util import find_spec
from pathlib import Path

import pytest
from loopback import Loopback
from run_support import ONBEAT, errand, errand_file, errands, folder_content, onbeat, punctual, stored_rows, verdicts

from onbeat.evaluation import compare, evaluate
from onbeat.models import ModelSpec
from onbeat.protocols import InputError
from onbeat.teams import preset

SWEEP = """\
scenarios = ["builtin:time", "builtin:noise"]
limit = {limit}
runs = 2

[grid]
shapes = ["single", "routed"]
planner_models = "rehearsal/15s?sigma=0.5"
fast_models = "rehearsal/3s?sigma=0.5&slip=0.1"
"""

# Kills the process that it runs in, once for each file that it finds in the folder FUSES.
FRAGILE = """\
import os, pathlib, signal

async def agent(world):
    if "FUSES" in os.environ:
        for fuse in pathlib.Path(os.environ["FUSES"]).iterdir():
            try:
                fuse.unlink()
            except FileNotFoundError:
                continue
            os.kill(os.getpid(), signal.SIGKILL)
    await world.reply("No.")
"""


def sweep(folder, limit, fragile=False):
    (folder / "fragile.py").write_text(FRAGILE)
    (folder / "sweep.toml").write_text(SWEEP.format(limit=limit) + '[teams]\nfragile = "fragile.py:agent"\n' * fragile)
    return folder / "sweep.toml"


def fuses(folder, count):
    (folder / "fuses").mkdir()
    for number in range(count):
        (folder / "fuses" / str(number)).touch()
    return folder / "fuses"


@pytest.mark.slow
def test_worker_processes_give_the_same_rows_and_traces_byte_for_byte(tmp_path):
    experiment = sweep(tmp_path, limit=2, fragile=True)
    here = compare(experiment, out=tmp_path / "here")
    compare(experiment, out=tmp_path / "there", workers=2)
    assert "error" not in verdicts(here) and len(here.rows) == 24
    assert folder_content(tmp_path / "there") == folder_content(tmp_path / "here")


def test_what_cannot_be_sent_to_a_worker_is_refused():
    lock = threading.Lock()

    async def agent(world):
        with lock:
            await punctual(world)

    with pytest.raises(InputError, match="can't be sent to a worker"):
        evaluate(agent, errands(2), workers=2)


@pytest.mark.parametrize(
    "kills", [pytest.param(5, marks=pytest.mark.slow), pytest.param(20, marks=pytest.mark.exhaustive)]
)
def test_a_sweep_killed_at_random_moments_ends_like_an_unbroken_one(tmp_path, kills):
    experiment, broken, chance = sweep(tmp_path, limit=kills), tmp_path / "broken", random.Random(0)
    assert onbeat("compare", experiment, "--out", tmp_path / "unbroken").status == 0

    def stored():
        return (broken / "results.jsonl").read_bytes().count(b"\n") if (broken / "results.jsonl").exists() else 0

    counts = []
    for number in range(kills):
        command = [*ONBEAT, "compare", experiment, "--out", broken, "--workers", "2" if number % 4 == 3 else "1"]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as process:
            # Every fifth moment falls into the start-up; the others follow a few new rows.
            target = stored() + chance.randint(1, 4) * bool(number % 5)
            while stored() < target and process.poll() is None:
                time.sleep(0.002)
            time.sleep(chance.uniform(0, 0.03 if number % 5 else 0.8))
            process.kill()
        assert process.returncode == -9
        counts.append(stored())
    assert counts == sorted(counts) and len(set(counts)) >= kills * 4 // 5
    assert onbeat("compare", experiment, "--out", broken).status == 0
    assert folder_content(broken) == folder_content(tmp_path / "unbroken")


@pytest.mark.slow
def test_a_sweep_that_loses_workers_ends_like_an_unbroken_one(tmp_path, monkeypatch):
    experiment = sweep(tmp_path, limit=4, fragile=True)
    compare(experiment, out=tmp_path / "unbroken")
    monkeypatch.setenv("FUSES", str(fuses(tmp_path, 2)))
    compare(experiment, out=tmp_path / "broken", workers=2)
    assert not list((tmp_path / "fuses").iterdir())
    assert folder_content(tmp_path / "broken") == folder_content(tmp_path / "unbroken")


@pytest.mark.slow
def test_an_episode_that_always_kills_its_worker_takes_no_other_with_it():
    async def deadly(world):
        print("Output from a team stays out of the worker's pipe.")
        os._exit(7)

    results = compare([punctual, deadly, "oracle"], errand(), workers=2, concurrency=6)
    assert verdicts(results) == ["pass", "error", "pass"] and "status 7" in results.rows[1].reason


@pytest.mark.slow
@pytest.mark.skipif(not Path("/proc/self").exists(), reason="reads /proc")
def test_workers_end_with_a_run_that_is_killed(tmp_path):
    (tmp_path / "team.py").write_text(
        "import os, pathlib, time\n"
        "async def agent(world):\n    pathlib.Path(f'{os.getpid()}.pid').touch()\n    time.sleep(600)\n"
    )
    words = ["run", errand_file(tmp_path / "errand.yaml"), "--team", "team.py:agent", "--runs", "2"]
    with subprocess.Popen([*ONBEAT, *words, "--workers", "2", "--concurrency", "2"], cwd=tmp_path) as process:
        while len(workers := [path.stem for path in tmp_path.glob("*.pid")]) < 2:
            assert process.poll() is None
            time.sleep(0.05)
        process.kill()

    def is_alive(pid):
        try:
            return "State:\tZ" not in Path(f"/proc/{pid}/status").read_text()
        except OSError:
            return False

    for _ in range(600):
        if not any(map(is_alive, workers)):
            return
        time.sleep(0.05)
    pytest.fail("a worker outlived its run")


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 2])
def test_a_provider_limit_holds_across_workers_and_waiting_is_free(workers):
    with Loopback(lambda seen: "Done.", delay=0.3) as server:
        team = preset("single", server.spec(latency="2s"))
        with pytest.warns(UserWarning, match="no judge"):
            rows = evaluate(team, errands(16), workers=workers, providers={"openai": {"concurrency": 3}}).rows
    assert server.count == 16 and 2 <= server.most_open <= 3
    assert {row.metrics.seconds for row in rows} == {2}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:There is no judge")
@pytest.mark.parametrize(("latency", "most_at_once"), [("measured", 1), ("2s", 4)])
def test_a_busy_process_holds_episodes_back_only_while_latency_is_measured(monkeypatch, latency, most_at_once):
    monkeypatch.setattr(time, "process_time", lambda: 1000 * time.monotonic())
    everyone, states = threading.Barrier(most_at_once, timeout=60), []

    def answer(seen):
        everyone.wait()
        return "Done."

    with Loopback(answer, delay=0.2) as server:
        results = evaluate(preset("single", server.spec(latency=latency)), errands(4), progress=states.append)
    assert verdicts(results) == ["fail"] * 4 and max(state.running for state in states) == most_at_once
    assert any(state.throttled for state in states) == (latency == "measured")


@pytest.mark.slow
def test_the_cap_holds_across_workers():
    dear = preset("single", ModelSpec(name="rehearsal/2s", input_price=1000, output_price=1000))
    each = evaluate(dear, errand()).rows[0].spent
    results = evaluate(dear, errand(), runs=60, workers=2, max_cost=20.5 * each)
    assert 16 <= verdicts(results).count("pass") <= 21 and verdicts(results).count("error") >= 39
    assert 20.5 * each <= sum(row.spent for row in results.rows) <= 22 * each


IN_NAMESPACE = """\
set -e
ip link set lo up
test "$(ip -o address | grep -vc ' lo ')" = 0
"$BIN/ray" start --head --node-ip-address 127.0.0.1 --port 6379 --num-cpus 2 --include-dashboard false \
    --disable-usage-stats --object-store-memory 100000000 --temp-dir "$(mktemp -d -p "$RAY_PARENT")" >/dev/null
"$@" --ray 127.0.0.1:6379
sed -i '3,$d' cluster/results.jsonl
"$@" --ray 127.0.0.1:6379
"""


@pytest.mark.ray
def test_a_ray_sweep_that_loses_workers_and_is_resumed_ends_like_a_local_one(tmp_path):
    if not (find_spec("ray") and shutil.which("unshare") and shutil.which("ip")):
        pytest.skip("needs the ray extra, unshare and ip")
    experiment = sweep(tmp_path, limit=4, fragile=True)
    compare(experiment, out=tmp_path / "local")
    # Only loopback exists in the namespace, and every process in it ends with its first.
    namespace = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    private_cluster = {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system: stay on loopback, and look for no outside address
    }
    with tempfile.TemporaryDirectory() as short:  # Ray's socket paths must stay under 108 bytes
        variables = {"FUSES": str(fuses(tmp_path, 2)), "BIN": str(Path(sys.executable).parent), "RAY_PARENT": short}
        ran = subprocess.run(
            [*namespace, "sh", "-c", IN_NAMESPACE, "sh", *ONBEAT, "compare", experiment, "--out", "cluster"],
            cwd=tmp_path,
            env={**os.environ, **variables, **private_cluster},
            capture_output=True,
            text=True,
            timeout=600,
        )
    assert ran.returncode == 0 and "external connectivity" not in ran.stderr, ran.stderr
    assert "Resuming: 2 of 48" in ran.stderr and not list((tmp_path / "fuses").iterdir())
    assert len(stored_rows(tmp_path / "cluster")) == 48
    assert folder_content(tmp_path / "cluster") == folder_content(tmp_path / "local")
