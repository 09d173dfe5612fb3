"""The planner's first prompt as a provider receives it, from two runs that start at different times.

Usage: prompt_onbeat.py SCENARIO.json
"""

import json
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from loopback import Loopback

from onbeat.environment import load_scenario
from onbeat.evaluation import evaluate
from onbeat.protocols.base import to_json
from onbeat.teams import preset


def first_request(scenario, format):
    with Loopback(lambda _: "Done.") as server:
        evaluate(preset("routed", server.spec(format, latency="1s")), [scenario], judge=None)
    return server.requests[0]


def size(request):
    return len(to_json(request.body["tools"])) + sum(len(text) for _, text in request.messages)


def with_timed_request(path):
    """The same apps, and a request that brings the signatures for programs into the prompt."""
    data = json.loads(Path(path).read_text(encoding="utf-8"))
    asked = next(event["action"] for event in data["events"] if event["action"]["function"] == "send_message_to_agent")
    next(each for each in asked["args"] if each["name"] == "content")["value"] += " Tell me in 2 minutes."
    with tempfile.TemporaryDirectory() as folder:
        (copy := Path(folder, "timed.json")).write_text(json.dumps(data), encoding="utf-8")
        return load_scenario(copy)


def main(path):
    scenario = load_scenario(path)
    plain = first_request(scenario, "openai")
    later = replace(scenario, start_time=scenario.start_time + 100_000)
    one, other = (first_request(each, "anthropic").body for each in (scenario, later))
    tools = len(to_json(plain.body["tools"]))
    figures = {
        "characters": size(plain),
        "timed": size(first_request(with_timed_request(path), "openai")),
        "prefix": tools + len(plain.messages[0][1]),
        "stable": (one["tools"], one["system"]) == (other["tools"], other["system"]),
        "marked": "cache_control" in one["system"][-1],
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
