"""CPU time, peak memory and trace size of a job, and of the same job ten times as large in one dimension.

Usage: scaling_onbeat.py world|events|steps|episodes
"""

import json
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

from onbeat.environment import ScenarioBuilder
from onbeat.environment.formats.gaia2 import to_gaia2
from onbeat.evaluation import evaluate
from onbeat.protocols import ModelReply, ToolCall
from onbeat.teams import Limits, Planner, Team

BASE = {"world": 20, "events": 2, "steps": 2, "episodes": 1}
SMALL = {"world": 3000, "events": 100, "steps": 100, "episodes": 30}


def write_scenario(path, emails, events):
    text = "Lunch on Friday, if the budget allows. " * 12
    inbox = [{"sender": f"person{n}@example.com", "subject": f"Note {n}", "content": text} for n in range(emails)]
    story = ScenarioBuilder("scaling")
    story.app("Emails", state={"user_email": "me@example.com", "inbox": inbox})
    last = story.user("Tell me when the last email has come.")
    for number in range(events):
        email = {"sender": "last@example.com" if number == events - 1 else "news@example.com", "content": "News."}
        last = story.event("Emails.send_email_to_user_only", email, after=last, delay=1)
    story.reply("Done.", after=last)
    path.write_text(json.dumps(to_gaia2(story.build())), encoding="utf-8")


class Reader:
    """Reads `steps` emails, and waits for the last one to come. It keeps no requests, so only onbeat is measured."""

    name, stand_in = "reader", True

    def __init__(self, steps):
        self.steps = steps

    async def complete(self, request):
        if any("last@example.com" in message.content for message in request.messages[-2:]):
            return ModelReply(content="Done.")
        calls = request.messages[-2].tool_calls or request.messages[-3:][0].tool_calls
        step = int(calls[0].id) + 1 if calls else 0
        tool, args = ("Emails__list_emails", {"limit": 1}) if step < self.steps else ("wait", {"seconds": 60})
        return ModelReply(tool_calls=(ToolCall(id=str(step), name=tool, args=args),))


def measure(folder, world, events, steps, episodes):
    write_scenario(path := folder / "scenario.json", world, events)
    team = Team(Planner(Reader(steps), apps="*", limits=Limits(steps=100_000)))

    def run():
        with tempfile.TemporaryDirectory(dir=folder) as out:
            began = time.process_time()
            rows = evaluate(team, [path], runs=episodes, out=out).rows
            cpu = time.process_time() - began
            if len(rows) != episodes or any(row.verdict != "pass" or row.model_calls <= steps for row in rows):
                raise SystemExit(f"the job wasn't done: {rows[0].reason}")
            return cpu, sum(Path(out, row.trace).stat().st_size for row in rows)

    cpu, trace_bytes = min(run() for _ in range(4))
    tracemalloc.start()  # in a run of its own, since it slows everything down
    run()
    memory = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {"cpu": cpu, "memory": memory, "trace": trace_bytes}


def main(dimension):
    with tempfile.TemporaryDirectory() as name:
        sizes = [SMALL[dimension], 10 * SMALL[dimension]]
        small, large = (measure(Path(name), **{**BASE, dimension: size}) for size in sizes)
    print(json.dumps({"sizes": sizes, "small": small, "large": large}))


if __name__ == "__main__":
    main(*sys.argv[1:])
