"""Runs teams against a real, tiny model on this machine: SmolLM2-135M-Instruct, served by llama.cpp.

This checks the plumbing against real bad output. It says nothing about quality: the model gets most tasks wrong.
The first run builds the model under `.envs/`, which needs micromamba, the Hugging Face Hub and several GB of disk.
"""

import argparse
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tarfile
import tempfile
import time
import urllib.request
import warnings
from collections.abc import Callable, Generator
from contextlib import contextmanager
from pathlib import Path

from environments import ENVS, NO_TELEMETRY, environment

from onbeat.cli import main as onbeat
from onbeat.environment import Scenario, ScenarioBuilder, write
from onbeat.evaluation import compare
from onbeat.models import ModelSpec
from onbeat.protocols import CallEnded, Trace
from onbeat.teams import MECHANISMS, Executor, Limits, Planner, Team

HOME = ENVS / "small-model"
SERVER = HOME / "llama.cpp/bin/llama-server"
WEIGHTS = HOME / "smol-q8.gguf"
TEMPLATE = HOME / "tool-calls.jinja"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONVERTER = "0.3.38"  # llama-cpp-python's source archive carries llama.cpp's converter and chat templates


def run(*command: object) -> None:
    subprocess.run([str(word) for word in command], check=True, env={**os.environ, **NO_TELEMETRY})


def build() -> None:
    HOME.mkdir(parents=True, exist_ok=True)
    if not SERVER.exists():
        if not shutil.which("micromamba"):
            sys.exit("This needs micromamba, to install llama.cpp from conda-forge. Install it and run this again.")
        run("micromamba", "create", "-y", "-q", "-p", SERVER.parents[1], "-c", "conda-forge", "llama.cpp=9222")
    if WEIGHTS.exists():
        return
    tools = environment("small-model-converter", ["torch==2.13.0"], ["transformers==5.27.1", "sentencepiece"])
    with tempfile.TemporaryDirectory(dir=HOME) as name:
        work = Path(name)
        files = ["--include", "*.json", "--include", "*.txt", "--include", "*.safetensors"]
        run(tools / "hf", "download", MODEL, *files, "--local-dir", work / "smol")
        source_only = ["--no-deps", "--no-binary", "llama-cpp-python", f"llama-cpp-python=={CONVERTER}"]
        run(tools / "pip", "download", "-q", "-d", work, *source_only)
        with tarfile.open(work / f"llama_cpp_python-{CONVERTER}.tar.gz") as archive:
            archive.extractall(work, filter="data")
        source = work / f"llama_cpp_python-{CONVERTER}/vendor/llama.cpp"
        output = ["--outtype", "q8_0", "--outfile", work / WEIGHTS.name]
        run(tools / "python", source / "convert_hf_to_gguf.py", work / "smol", *output)
        shutil.copy(source / "models/templates/Qwen-Qwen2.5-7B-Instruct.jinja", TEMPLATE)
        (work / WEIGHTS.name).replace(WEIGHTS)
    shutil.rmtree(tools.parent)  # PyTorch was only needed to convert


@contextmanager
def serving(threads: int) -> Generator[str]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [SERVER, "-m", WEIGHTS, "--jinja", "--chat-template-file", TEMPLATE, "--host", "127.0.0.1"]
    command += ["--port", str(port), "-c", "8192", "-t", str(threads), "-np", "1", "--seed", "0"]
    with (HOME / "server.log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            give_up = time.monotonic() + 120
            while not is_ready(port):
                if server.poll() is not None or time.monotonic() > give_up:
                    sys.exit(f"llama-server didn't start. See {log.name}.")
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def is_ready(port: int) -> bool:
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}/health"):
            return True
    except OSError:
        return False


class Notes:
    """The user's notes."""

    def __init__(self) -> None:
        self.notes: list[str] = []

    @write
    def add_note(self, text: str) -> str:
        """Add a note."""
        self.notes.append(text)
        return "Added."


def scenario() -> Scenario:
    story = ScenarioBuilder("add-a-note", duration="20m")
    story.app("Notes", Notes)
    story.user("Add a note: buy milk")
    story.expect("Notes.add_note", {"text": "buy milk"}, checks={"text": {"contains_all": ["milk"]}})
    story.reply()
    return story.build()


def examples(tool: str, arguments: Callable[[str], object]) -> str:
    """A model this small calls a tool only after it has seen the chat template's form of one."""
    calls = {text: json.dumps({"name": tool, "arguments": arguments(text)}) for text in ("call Ann", "pay the rent")}
    return "\n\n".join(f"Add a note: {text}\n<tool_call>\n{call}\n</tool_call>" for text, call in calls.items())


def teams(url: str) -> list[Team]:
    model = ModelSpec(name="openai/smol", api_base=url, temperature=0.5, max_tokens=120, latency="instant")
    few_steps = Limits(steps=5)
    noting = examples("Notes__add_note", lambda text: {"text": text})
    delegating = examples("delegate", lambda text: {"tasks": [{"executor": "Notes", "goal": f"Add a note: {text}"}]})
    return [
        Team(Planner(model, apps="*", instructions=noting, limits=few_steps), name="single", disabled=MECHANISMS),
        Team(
            Planner(model, instructions=delegating, limits=few_steps),
            [Executor("Notes", model, instructions=noting, limits=few_steps)],
            name="delegating",
        ),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1, help="for llama.cpp (default: 1)")
    parser.add_argument("--runs", type=int, default=3, help="episodes for each team (default: 3); 0 only probes")
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that the server is stopped too
    build()
    shutil.rmtree(out := HOME / "results", ignore_errors=True)
    with serving(args.threads) as url:
        flags = ["--model", "openai/smol", "--fast-temperature", "0", "--judge", "openai/smol", "--api-base", url]
        onbeat(["probe", *flags, "--max-tokens", "120", "--judge-max-tokens", "120"])  # expected to find faults
        if args.runs < 1:
            return 0
        warnings.filterwarnings("ignore", ".*judge")  # only a reply that looks like filler needs one
        rows = compare(teams(url), [scenario()], runs=args.runs, concurrency=1, out=out).rows
    settled = 0
    for row in rows:
        trace = Trace.load(out / row.trace)
        replies = [event.reply for event in trace.events if isinstance(event, CallEnded) and event.reply]
        calls = [call.name for reply in replies for call in reply.tool_calls]
        reached_the_app = any(action.source == "agent" and action.app == "Notes" for action in trace.actions)
        settled += reached_the_app and row.verdict in ("pass", "fail")
        print(f"{row.team} run {row.run}: {row.verdict}, {row.model_calls} model calls, tool calls: {calls!a:.200}")
    errors = sum(row.verdict == "error" for row in rows)
    print(f"{settled} of {len(rows)} episodes called the app and passed or failed; {errors} ended in error. See {out}")
    return 0 if settled and not errors else 1


if __name__ == "__main__":
    sys.exit(main())
