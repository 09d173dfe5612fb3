"""A loopback model that plays the HTTP job at once. It prints its URL, and serves until its input closes."""

import json
import sys

from http_job import ANSWER, LOOK_UPS
from loopback import Loopback

from onbeat.protocols import ToolCall


def decide(seen):
    found = sum(role == "tool" and "is 42" in text for role, text in seen.messages)
    [tool] = [name for name in seen.tools if name.endswith("look_up")]
    return ANSWER if found == LOOK_UPS else ToolCall(name=tool, args={"key": f"figure {found + 1}"})


with Loopback(decide, keep_requests=False) as server:
    print(server.url, flush=True)
    sys.stdin.read()
print(json.dumps({"requests": server.count}))
