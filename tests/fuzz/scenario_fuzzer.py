"""Feeds seeded mutations of good files to the scenario, trace and duration parsers, under caps on memory and time.

Usage: scenario_fuzzer.py TARGET CASES FOLDER. Anything but a result or an `InputError` ends it with a traceback.
"""

import json
import random
import resource
import shutil
import signal
import sys
from pathlib import Path

import anyio

sys.path.insert(0, str(Path(__file__).parent.parent))

from worlds import SAMPLES, actions, gaia2_data, run, two_turns

from onbeat.environment import Noise, load_scenario
from onbeat.environment.formats.gaia2 import read_gaia2_trace, to_gaia2
from onbeat.environment.parsing import parse_yaml
from onbeat.environment.scenarios.drawing import draw
from onbeat.environment.scenarios.graph import graph_of
from onbeat.environment.simulation.reference import reference_run
from onbeat.protocols import InputError, Trace
from onbeat.protocols.durations import MAX_SECONDS, parse_duration
from onbeat.protocols.trace import TraceHeader

MEMORY_BYTES = 2**30
CPU_SECONDS_A_CASE = 5
ODD_VALUES = [
    *(None, True, False, 0, -1, 1.5, 10**30, 1e308, float("nan"), float("inf"), "", " ", "x" * 5000, "\0", "\ud800"),
    *("{{task}}", "{{opened.a.b}}", "{{}}", "CONDITION", "AGENT", "Files", "a.b", "__", "list", "../x", "9" * 5000),
    *([], {}, [None], [[]], {"": {}}, {"python": 1}, ["task", "task"], json.loads("[" * 150 + "]" * 150)),
]
ODD_BYTES = [
    *(b"{", b"}", b"[", b"]", b'"', b"'", b":", b",", b"\n", b"\r", b"\t", b"\0", b"\xff", b"\xef\xbb\xbf", b"\\"),
    *(b"&a ", b"*a ", b"<<: ", b"!!python/object ", b"? ", b"---\n", b"|", b"%", b"\\ud800", b"e999", b"[" * 3000),
]
SHORTHANDS = {
    "Emails": {"state": {"inbox": [{"sender": "a@b.c"}]}},
    "Calendar": {"state": {"events": [{"start_datetime": "2024-10-15 15:00:00"}]}},
    "Chats": {"state": {"conversations": [{"messages": [{"sender_id": "noor", "content": "Hi"}]}]}},
    "Shopping": {"state": {"products": [{"name": "Kettle", "price": 20}]}},
    "Files": {"state": {"files": {"Documents/a.txt": "Alpha"}}},
}


def slots(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from slots(value[key])


def mutate_data(data, dice):
    data = json.loads(json.dumps(data))
    places = list(slots(data))
    for holder, key in dice.sample(places, dice.choice([1, 1, 2])):
        donor, name = dice.choice(places)
        holder[key] = json.loads(json.dumps(dice.choice([donor[name], dice.choice(ODD_VALUES)])))
    if dice.random() < 0.2:
        holder, key = dice.choice(places)
        del holder[key]
    return data


def mutate_bytes(text, dice):
    at = dice.randrange(len(text))
    end = at + dice.choice([0, 0, 1, 20, len(text)])
    return text[:at] + dice.choice([b"", text[at : at + 40] * 2, dice.choice(ODD_BYTES)]) + text[end:]


def mutate(data, text, dice):
    return json.dumps(mutate_data(data, dice)).encode() if dice.random() < 0.7 else mutate_bytes(text, dice)


def use(path):
    scenario = load_scenario(path)
    draw(graph_of(scenario))
    run(scenario, lambda world: anyio.sleep_forever(), noise=Noise())
    reference_run(scenario)


async def mail(world):
    await world.call("Emails__send_email", {"recipients": ["noor@example.com"]})


def gaia2(folder):
    data = to_gaia2(two_turns(), list(actions(run(two_turns(), mail)).values()))
    inbox = {"folders": {"INBOX": {"emails": [{"sender": "a@b.c", "content": "Hi"}]}}}
    data["augmentation"] = {"apps": [{"name": "Emails", "app_state": inbox}], "tool_names_mapping": {"a": "b"}}
    data["events"] = gaia2_data()["events"]

    def case(dice):
        (path := folder / "case.json").write_bytes(mutate(data, json.dumps(data).encode(), dice))
        dice.choice([use, use, read_gaia2_trace])(path)

    return case


def yaml(folder):
    shutil.copy(SAMPLES / "desk.py", folder)
    text = (SAMPLES / "desk_v1.yaml").read_bytes()
    data = parse_yaml(text.decode(), "sample")
    data["apps"] |= SHORTHANDS

    def case(dice):
        (path := folder / dice.choice(["case.yaml", "case.yaml", "case.json"])).write_bytes(mutate(data, text, dice))
        use(path)

    return case


def trace(folder):
    Trace(TraceHeader(start_time=0), run(two_turns(), mail).events).save(path := folder / "case.jsonl")
    text = path.read_bytes()
    lines = [json.loads(line) for line in text.splitlines()]

    def case(dice):
        changed = "\n".join(map(json.dumps, mutate_data(lines, dice))).encode()
        path.write_bytes(dice.choice([changed, mutate_bytes(text, dice)]))
        list(Trace.load(path).prompts())

    return case


def duration(folder):
    words = [*"0123456789.:+- smhdT٣²", "PT", "min", "e9", "inf", "nan", "9" * 30]

    def case(dice):
        text = "".join(dice.choices(words, k=dice.randrange(7)))
        assert 0 <= parse_duration(text if dice.random() < 0.9 else dice.choice(ODD_VALUES)) <= MAX_SECONDS

    return case


def main(target, cases, folder):
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    case, accepted = globals()[target](Path(folder)), 0
    for seed in range(int(cases)):
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS_A_CASE)  # the signal kills the process
        try:
            case(random.Random(seed))
            accepted += 1
        except InputError as error:
            assert target == "duration" or "case." in str(error), (seed, error)
        except BaseException as error:
            error.add_note(f"seed {seed}; the input is still in {folder}")
            raise
    print(accepted)


if __name__ == "__main__":
    main(*sys.argv[1:])
