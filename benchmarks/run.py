"""Measures onbeat beside its peers, and holds each figure to its target. Every model here is scripted.

Exits with 1 if a target is missed or a row can't be measured. docs/performance.md gives the method.
"""

import argparse
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from environments import PEERS, ROOT, peer
from processes import WORKERS, NotMeasured, run_process, run_worker, variables

CROWD, SERVER_SECONDS = 200, 2.0
LINEAR = 12  # ten times the job, with a fifth more for noise and for the steps in which containers grow


@dataclass(frozen=True)
class Check:
    figure: str
    target: str
    met: bool


Lines = Iterator[str | Check]


def at_least(ratio: float, target: float, what: str) -> Check:
    return Check(f"{ratio:.1f}× {what}", f"{target}×", ratio >= target)


def at_most(ratio: float, target: float, what: str) -> Check:
    return Check(f"{ratio:.2f}× {what}", f"at most {target}×", ratio <= target)


@contextmanager
def server(script: str, *arguments: object) -> Generator[tuple[str, dict[str, int]]]:
    """A loopback model in a process of its own: its URL, and its counts once the block has ended."""
    command, counts = [sys.executable, WORKERS / script, *map(str, arguments)], {}
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=variables()
    ) as process:
        assert process.stdout
        yield process.stdout.readline().strip(), counts
        printed = process.communicate()[0]
    if process.returncode:
        raise NotMeasured(f"{script} ended with status {process.returncode}")
    counts |= json.loads(printed)


def shared(name: str) -> Path:
    path = (ROOT / os.environ.get("ONBEAT_SHARED", "../shared") / "gaia2" / name).resolve()
    if not path.exists():
        raise NotMeasured(f"{path} is missing. Point ONBEAT_SHARED at the Gaia2 reference material.")
    return path


@contextmanager
def padded_scenario() -> Generator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "padded.json")
        run_process(sys.executable, shared("pad_scenario.py"), shared("scenarios/time_26_6ko4br.json"), path)
        yield path


def episode() -> Lines:
    """One Gaia2-size Time episode: load, run, verdict and trace"""
    with padded_scenario() as path:
        ours, are = run_worker("episode", "onbeat", path), run_worker("episode", "are", path)
    if not (ours["passed"] and are["passed"] and ours["tools"] == are["tools"]):
        raise NotMeasured(f"not the same work: onbeat {ours}, ARE {are}")
    yield f"both pass, with the same {len(ours['tools'])} model calls"
    for name, run in {"ARE": are, "onbeat": ours}.items():
        yield f"{name}: {run['cpu']:.3f} s CPU, {run['wall']:.3f} s wall, a trace of {run['trace_bytes'] / 1e3:,.0f} kB"
    yield at_least(are["cpu"] / ours["cpu"], 40, "less CPU")
    yield at_least(are["wall"] / ours["wall"], 400, "less wall time")
    yield f"{(are['cpu'] - are['judge_cpu']) / ours['cpu']:.1f}× less CPU than ARE without its judge set-up"
    yield f"{ours['cpu'] / ours['floor']:.1f}× the CPU of json.loads alone ({ours['floor'] * 1e3:.0f} ms)"
    yield f"onbeat's first episode in a process, with its lazy imports, takes {ours['first_cpu'] * 1e3:.0f} ms CPU"


def delegation() -> Lines:
    """A planner and three executors, with no HTTP client: 11 model calls and 6 tool calls"""
    frameworks = ["onbeat", *(name for name in PEERS if name != "are")]
    rounds = [{name: run_worker("delegation", name)["cpu"] for name in frameworks} for _ in range(3)]
    cpu = {name: min(each[name] for each in rounds) for name in frameworks}
    yield ", ".join(f"{name} {seconds * 1e3:.1f} ms" for name, seconds in cpu.items())
    ours = cpu.pop("onbeat")
    yield at_least(min(cpu.values()) / ours, 2, "less CPU than the fastest peer")


def http() -> Lines:
    """One agent on a loopback OpenAI-compatible server, HTTP client included: 6 model calls and 5 tool calls"""
    frameworks = {"onbeat": "onbeat", "openai-agents": "OpenAI Agents SDK"}
    with server("http_server.py") as (url, _):

        def rounds(count: int, mode: str) -> dict[str, list[dict[str, float]]]:
            """In turns, so that both meet the same load."""
            runs = [{name: run_worker("http", name, url, mode) for name in frameworks} for _ in range(count)]
            return {name: [run[name] for run in runs] for name in frameworks}

        for mode in "unstreamed", "streamed":
            cpu = {name: min(run["cpu"] for run in runs) for name, runs in rounds(3, mode).items()}
            yield f"{mode}: " + ", ".join(
                f"{frameworks[name]} {each * 1e3:.2f} ms a call" for name, each in cpu.items()
            )
            yield at_most(cpu["onbeat"] / cpu["openai-agents"], 1, f"the SDK's CPU a call, {mode}")
        cold = rounds(5, "cold")
    cpu = {name: min(run["process_cpu"] for run in runs) for name, runs in cold.items()}
    for name, runs in cold.items():
        wall, megabytes = min(run["process_wall"] for run in runs), runs[-1]["megabytes"]
        yield f"cold start, {frameworks[name]}: {cpu[name]:.2f} s CPU, {wall:.2f} s wall, {megabytes:.0f} MB"
    yield at_most(cpu["onbeat"] / cpu["openai-agents"], 1.5, "the SDK's CPU from a cold start to the first answer")


def startup() -> Lines:
    """The command's --help"""
    commands = {"onbeat": Path(sys.executable).with_name("onbeat"), "ARE": peer("are") / "are-benchmark"}
    seconds: dict[str, float] = {}
    for name, command in commands.items():
        _, *runs = [run_process(command, "--help") for _ in range(6)]  # the first warms the disk cache
        if not all("usage:" in run.output.lower() for run in runs):
            raise NotMeasured(f"{command} printed no help")
        seconds[name] = statistics.median(run.wall for run in runs)
        yield f"{name}: {seconds[name] * 1e3:.0f} ms, {runs[-1].megabytes:.0f} MB"
    yield at_least(seconds["ARE"] / seconds["onbeat"], 10, "faster")


def prompt() -> Lines:
    """The planner's first prompt with all apps, tool schemas included"""
    path = shared("scenarios/real_shapes.json")
    ours, are = run_worker("prompt", "onbeat", path), run_worker("episode", "are", path, "prompt")
    yield f"ARE: {are['characters']:,} characters; onbeat: {ours['characters']:,}"
    yield at_least(are["characters"] / ours["characters"], 2, "shorter")
    yield f"for a timed request, which brings the signatures for programs, onbeat: {ours['timed']:,}"
    yield Check(f"the first {ours['prefix']:,} are the same on another day", "a stable prefix", ours["stable"])
    yield Check("that prefix is marked for Anthropic's cache", "cache markers", ours["marked"])


def crowd() -> Lines:
    """200 Gaia2-size episodes at once, over HTTP to a loopback model that takes 2 s"""
    with padded_scenario() as path, server("crowd_server.py", path, SERVER_SECONDS) as (url, served):
        ours = run_worker("crowd", "onbeat", path, CROWD, url)
    seconds = ours["latencies"]
    if served["requests"] != len(seconds):
        raise NotMeasured(f"the server counted {served}, and the traces hold {len(seconds)} calls")
    errors = [abs(each / SERVER_SECONDS - 1) for each in seconds]
    yield f"{len(seconds):,} calls in {ours['wall']:.0f} s; at most {ours['most_running']} episodes ran at once" + (
        ", since the run throttled itself" if ours["most_running"] < CROWD and ours["throttled"] else ""
    )
    yield f"measured latency: least {seconds[0]:.3f} s, mean {statistics.mean(seconds):.3f} s, most {seconds[-1]:.3f} s"
    yield Check(f"{ours['passed']} episodes pass", "all", ours["passed"] == CROWD)
    yield Check(f"{ours['megabytes']:.0f} MB at the peak", "under 2 GB", ours["megabytes"] * 2**20 < 2e9)
    worst = statistics.quantiles(errors, n=100)[-1]
    yield Check(f"99% of calls are within {worst:.1%} of the server's latency", "5%", worst <= 0.05)


def scaling() -> Lines:
    """Ten times the world, the events, the steps or the episodes"""
    for dimension in ("world", "events", "steps", "episodes"):
        ours = run_worker("scaling", "onbeat", dimension)
        growth = {name: ours["large"][name] / ours["small"][name] for name in ("cpu", "memory", "trace")}
        figure = "{} {:,} to {:,}: ".format(dimension, *ours["sizes"])
        figure += ", ".join(f"{name} {ratio:.1f}×" for name, ratio in growth.items())
        if dimension == "world":
            yield Check(figure, f"{LINEAR}×, the trace 1.1×", max(growth.values()) <= LINEAR and growth["trace"] <= 1.1)
        else:
            yield Check(figure, f"{LINEAR}×", max(growth.values()) <= LINEAR)


ROWS: dict[str, Callable[[], Lines]] = {
    row.__name__: row for row in (episode, delegation, http, startup, prompt, crowd, scaling)
}


def report(name: str) -> bool:
    print(f"\n{name}: {ROWS[name].__doc__}", flush=True)
    met = True
    try:
        for line in ROWS[name]():
            if isinstance(line, Check):
                met &= line.met
                print(f"  {'met' if line.met else 'MISSED':<7} {line.figure} (target: {line.target})", flush=True)
            else:
                print(f"          {line}", flush=True)
    except (NotMeasured, subprocess.CalledProcessError) as error:
        print(f"  FAILED  {error}", flush=True)
        return False
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}; by default, all")
    names = parser.parse_args().rows or list(ROWS)
    if unknown := [name for name in names if name not in ROWS]:
        parser.error(f"there is no row {unknown[0]!r}. Choose from: {', '.join(ROWS)}")
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}"
    print(f"Python {platform.python_version()}, {machine}. Scripted models: this measures the runtime alone.")
    missed = [name for name in names if not report(name)]
    print(f"\nNot met: {', '.join(missed)}" if missed else "\nEvery target is met.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
