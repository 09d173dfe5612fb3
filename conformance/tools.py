"""Compares every tool and environment function with ARE 1.2.0 on seeded random call sequences.

    python conformance/tools.py --are-python PATH/TO/bin/python

It compares signatures, each call's result or failure, and the state at the end of each sequence. Then it plants
faults in onbeat's apps, to show that each kind of difference would be seen. The exit status is 1 on any difference
but those that `tools_are.py` and `comparable` below allow by name, all of which docs/gaia2-differences.md lists.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from random import Random
from unittest.mock import patch

from tools_calls import draw_arguments
from tools_world import CLASSES, CONTENT, START, Draw, starting_states

from onbeat.environment.app import AppContext, operations
from onbeat.environment.apps import app_class
from onbeat.environment.file_content import FileContent
from onbeat.environment.instances import create_app, dump_state
from onbeat.environment.scenarios.scenario import AppSetup
from onbeat.protocols.errors import ToolError

CALLS_PER_SEQUENCE = 150
FEWEST_SUCCESSES = 20
# Tools whose result is a confirmation, which we word ourselves.
CONFIRMATIONS = {
    *("edit_contact", "delete_contact", "delete_calendar_event", "delete_calendar_event_by_attendee", "open"),
    *("add_discount_code", "add_crime_rate", "update_crime_rate"),
    *("cancel_ride", "user_cancel_ride", "end_ride", "update_ride_status"),
}
# Tools whose result is a map in which the order of the keys means something.
LISTINGS = {
    *("list_all_apartments", "list_saved_apartments", "search_apartments", "lookup_user_id"),
    *("list_all_products", "list_cart", "list_orders"),
}
# Defaults of environment functions that we spell as None: an empty dict, and the moment at which ARE was imported.
RESPELLED_DEFAULTS = {"options", "email_time"}


class Ours:
    """onbeat's apps for one sequence, with the ids that each call makes."""

    def __init__(self, sequence, content):
        self.now, self.ids, self.apps = START, [], {}
        for name, kind in CLASSES.items():
            context = AppContext(lambda: self.now, sequence["seed"], name, lambda _: self.apps["Files"], content)
            app = create_app(AppSetup(name, kind, json.dumps(sequence["states"][name]).encode()), context)
            app.random, app.new_id = Random(sequence["seed"]), self._recording(app.new_id)
            self.apps[name] = app

    def _recording(self, new_id):
        def record():
            self.ids.append(new_id())
            return self.ids[-1]

        return record

    def call(self, step):
        self.now, self.ids = step["time"], []
        app = self.apps[step["app"]]
        operation = operations(type(app))[step["function"]]
        try:
            return {"result": operation.call(app, operation.bind(step["args"]))}
        except ToolError as error:
            return {"error": str(error)}

    def states(self):
        states = {name: dump_state(app) for name, app in self.apps.items()}
        files = self.apps["Files"]

        def contents(path):
            if files.info(path)["type"] == "file":
                return {path: files.cat(path)}
            return {name: text for child in files.ls(path) for name, text in contents(child).items()}

        states["Files"]["contents"] = contents("/")
        return states


def make_sequence(seed, content):
    """A sequence dwells on a few apps, so that its calls build on each other."""
    draw = Draw(seed)
    sequence = {"seed": seed, "states": starting_states(draw), "steps": []}
    ours, names = Ours(sequence, content), list(CLASSES)
    chosen = {names[seed % len(names)], *draw.sample(names, 2)}
    tools = [(name, each) for name in names if name in chosen for each in operations(type(ours.apps[name])).values()]
    tools += [(name, each) for name, each in tools if each.name in ("order_ride", "add_to_cart", "get_crime_rate")] * 2
    now = START
    for name, operation in draw.choices(tools, k=CALLS_PER_SEQUENCE):
        now += draw.choice([0, 0.5, 7, 7, 600])
        args = draw_arguments(draw, ours.apps[name], operation, ours.apps["Files"])
        if operation.name == "create_and_add_email_with_time":
            args.setdefault("email_time", draw.date())
        step = {"app": name, "function": operation.name, "args": json.loads(json.dumps(args)), "time": now}
        ours.call(step)
        sequence["steps"].append({**step, "ids": ours.ids})
    return sequence


def run_ours(sequence, content):
    ours = Ours(sequence, content)
    return {"outcomes": [ours.call(step) for step in sequence["steps"]], "states": ours.states()}


def run_are(python, sequences, folder):
    job = {"classes": CLASSES, "sequences": sequences, "content": str(folder / "content"), "sandbox": str(folder)}
    (folder / "job.json").write_text(json.dumps(job), encoding="utf-8")
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    command = [python, str(Path(__file__).resolve().with_name("tools_are.py")), "job.json", "answer.json"]
    subprocess.run(command, cwd=folder, env={**os.environ, **offline, "DEMO_FS_PATH": job["content"]}, check=True)
    return json.loads((folder / "answer.json").read_text(encoding="utf-8"))


def without_sender_names(value):
    if isinstance(value, list):
        return [without_sender_names(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {key: without_sender_names(item) for key, item in value.items() if key != "sender_name"}


def without_attachment_content(value):
    if isinstance(value, list):
        return [without_attachment_content(item) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {key: without_attachment_content(item) for key, item in value.items() if key != "attachment"}
    return kept | ({"attachments": list(value["attachments"])} if "attachments" in value else {})


def comparable(function, outcome, *, from_are):
    """An outcome without the differences that are meant."""
    if "error" in outcome:
        return "an error"
    result = without_sender_names(outcome["result"])
    if from_are:
        result = without_attachment_content(result)
        if function == "list_emails":
            result = {**result, "total_returned_emails": len(result["emails"])}
        if function == "get_all_tags":
            result = sorted(result)
        if function == "info":
            result = file_facts(result)
        if function == "ls":
            result = sorted(result, key=lambda entry: entry if isinstance(entry, str) else entry["name"])
            result = [entry if isinstance(entry, str) else file_facts(entry) for entry in result]
    if function in LISTINGS:
        result = [result, list(result.get("products", result))]
    if function == "read_document":
        result = re.sub(r"\[\D+(\d+) of (\d+) lines\.?\]$", r"\1/\2", result)
    return {"result": type(result).__name__ if function in CONFIRMATIONS else result}


def file_facts(entry):
    """The rest of ARE's answer describes the host: inode, owner, times, and a folder's size on its disk."""
    return {"name": entry["name"], "size": entry["size"] if entry["type"] == "file" else 0, "type": entry["type"]}


def sorted_tree(node):
    children = sorted(map(sorted_tree, node.get("children", ())), key=lambda child: child["name"])
    return {**node, "children": children} if "children" in node else node


def difference(ours, theirs, place=""):
    """Where two JSON values first differ."""
    if isinstance(ours, dict) and isinstance(theirs, dict) and ours.keys() == theirs.keys():
        return next(filter(None, (difference(ours[key], theirs[key], f"{place}.{key}") for key in ours)), None)
    if isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        pairs = enumerate(zip(ours, theirs, strict=True))
        return next(filter(None, (difference(one, other, f"{place}[{n}]") for n, (one, other) in pairs)), None)
    same = ours == theirs and isinstance(ours, bool) == isinstance(theirs, bool)
    return None if same else f"{place}: onbeat {str(ours)[:300]}, ARE {str(theirs)[:300]}"


def compare(sequence, ours, theirs):
    """The first difference in a sequence, after which the rest would mean nothing."""
    for number, (step, one, other) in enumerate(
        zip(sequence["steps"], ours["outcomes"], theirs["outcomes"], strict=True)
    ):
        function = step["function"]
        if found := difference(comparable(function, one, from_are=False), comparable(function, other, from_are=True)):
            errors = one.get("error") or other.get("error") or ""
            return f"seed {sequence['seed']}, call {number}: {step['app']}.{function}({step['args']}) {found} {errors}"
    files = {**theirs["states"]["Files"], "files": sorted_tree(theirs["states"]["Files"]["files"])}
    found = difference(ours["states"], {**theirs["states"], "Files": files})
    return found and f"seed {sequence['seed']}, end state{found}"


def compare_catalogue(catalogue):
    for tool, theirs in catalogue.items():
        app, function = tool.split(".")
        cls = app_class(CLASSES[app])
        if not (operation := operations(cls).get(function)):
            yield f"{tool}: onbeat lacks it"
            continue
        hidden = cls.hidden is True or function in (cls.hidden or ())  # as the benchmark's agent hides them
        ours = {"notify": operation.notify, "writes": operation.writes, "for_agent": operation.for_agent or hidden}
        ours["parameters"] = [[p.name] if p.required else [p.name, p.default] for p in operation.signature.values()]
        parameters = [[p[0], None] if p[0] in RESPELLED_DEFAULTS else p for p in theirs["parameters"]]
        if found := difference(ours, {**theirs, "parameters": parameters}, tool):
            yield found
    for app, kind in CLASSES.items():
        offered = (f"{app}.{each.name}" for each in operations(app_class(kind)).values() if each.for_agent)
        yield from (f"{tool}: ARE lacks it" for tool in offered if tool not in catalogue)


def planted_faults():
    """One fault for each thing that is compared: a result, a failure, and state that no tool shows."""
    emails, shopping, interface = app_class("Emails"), app_class("Shopping"), app_class("AgentUserInterface")
    search, dump = emails.search_emails, interface.dump
    return {
        "a search drops its last hit": patch.object(emails, "search_emails", lambda *a, **k: search(*a, **k)[:-1]),
        "any order can be cancelled": patch.object(shopping, "cancel_order", lambda app, order_id: order_id),
        "a message is not kept": patch.object(interface, "dump", lambda app: {"messages": dump(app)["messages"][1:]}),
    }


def count_calls(sequences, runs):
    made, succeeded = Counter(), Counter()
    for sequence, run in zip(sequences, runs, strict=True):
        for step, outcome in zip(sequence["steps"], run["outcomes"], strict=True):
            made[step["app"], step["function"]] += 1
            succeeded[step["app"], step["function"]] += "result" in outcome
    tools = [(app, function) for app, kind in CLASSES.items() for function in operations(app_class(kind))]
    print(f"{'tool':<62}{'calls':>7}{'succeeded':>11}")
    for tool in tools:
        print(f"{'.'.join(tool):<62}{made[tool]:>7}{succeeded[tool]:>11}")
    print(f"{f'all {len(tools)} tools and functions':<62}{made.total():>7}{succeeded.total():>11}\n")
    return [f"{'.'.join(t)}: only {succeeded[t]} successful calls" for t in tools if succeeded[t] < FEWEST_SUCCESSES]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--are-python", required=True, help="a Python that has ARE 1.2.0 installed")
    parser.add_argument("--calls", type=int, default=30_000)
    parser.add_argument("--seed", type=int, default=0, help="the first sequence's seed")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary).resolve()
        for path, text in CONTENT.items():
            (folder / "content" / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / "content" / path).write_bytes(text.encode())
        content = FileContent(folder / "content")
        seeds = range(options.seed, options.seed + max(1, options.calls // CALLS_PER_SEQUENCE))
        sequences = [make_sequence(seed, content) for seed in seeds]
        answer = run_are(os.path.abspath(options.are_python), sequences, folder)

        def differences():
            pairs = zip(sequences, answer["runs"], strict=True)
            return filter(None, (compare(each, run_ours(each, content), theirs) for each, theirs in pairs))

        problems = [*compare_catalogue(answer["catalogue"]), *differences(), *count_calls(sequences, answer["runs"])]
        for departure, count in answer["departures"].items():
            print(f"documented difference, {count} times: {departure}")
        for fault, planted in planted_faults().items() if not problems else ():
            with planted:
                found = next(differences(), None)
            print(f"planted fault ({fault}): {f'seen at {found[:70]}' if found else 'NOT SEEN'}")
            problems += [] if found else [f"the planted fault was not seen: {fault}"]
    print(*problems[:40], f"{len(problems)} undocumented differences or gaps.", sep="\n")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
