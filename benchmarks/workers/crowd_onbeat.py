"""Many episodes at once in one process, over HTTP, with measured latency. Each loads its own copy of the world.

Usage: crowd_onbeat.py SCENARIO.json EPISODES URL
"""

import json
import sys
import tempfile
import time
import warnings
from pathlib import Path

from onbeat.evaluation import evaluate
from onbeat.models import ModelSpec
from onbeat.protocols import CallEnded, CallStarted, Trace
from onbeat.protocols.clock import own_collector
from onbeat.teams import preset


def latencies(trace):
    began = {event.id: event.time for event in trace.events if isinstance(event, CallStarted)}
    return [event.time - began[event.id] for event in trace.events if isinstance(event, CallEnded)]


def write_copies(path, count, folder):
    text = Path(path).read_text(encoding="utf-8")
    name = json.loads(text)["metadata"]["definition"]["scenario_id"]
    folder.mkdir()
    for number in range(count):
        (folder / f"{number}.json").write_text(text.replace(name, f"{name}-{number}"), encoding="utf-8")


def main(path, episodes, url):
    warnings.filterwarnings("ignore", ".*judge")  # these decisions need none
    most_running, throttled = 0, False

    def watch(progress):
        nonlocal most_running, throttled
        most_running, throttled = max(most_running, progress.running), throttled or progress.throttled

    team = preset("single", ModelSpec(name="openai/loopback", api_base=url, latency="measured"))
    with tempfile.TemporaryDirectory() as name, own_collector():  # as under `onbeat run`
        worlds, out = Path(name, "worlds"), Path(name, "out")
        write_copies(path, int(episodes), worlds)
        began = time.perf_counter()
        rows = evaluate(team, [worlds], concurrency=int(episodes), out=out, progress=watch).rows
        wall = time.perf_counter() - began
        measured = sorted(seconds for row in rows if row.trace for seconds in latencies(Trace.load(out / row.trace)))
    passed = sum(row.verdict == "pass" for row in rows)
    figures = {"passed": passed, "wall": wall, "most_running": most_running, "throttled": throttled}
    print(json.dumps({**figures, "latencies": measured}))


if __name__ == "__main__":
    main(*sys.argv[1:])
