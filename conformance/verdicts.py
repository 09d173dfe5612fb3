"""Compares onbeat's verdicts with ARE 1.2.0's, on seeded mutations of a passing log of every built-in family.

    python conformance/verdicts.py --are-python PATH/TO/bin/python

Each log is exported, and both verifiers judge that file, with the same stand-in for a judge model. Faults are then
planted in onbeat's rules, to show that a difference would be seen. Last, real runs go through `onbeat export`:
`are-benchmark judge` must give each our verdict, and ARE must derive our statistics from them.
The exit status is 1 on any difference.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from unittest.mock import patch

import anyio
from verdicts_are import ACCEPTED
from verdicts_mutations import ARGUMENTS, MUTATIONS, TIMING, Log

from onbeat.environment.formats.gaia2 import actions_from_gaia2, from_gaia2, to_gaia2
from onbeat.environment.scenarios.scenario import NoiseMaterial
from onbeat.environment.simulation.reference import reference_run
from onbeat.evaluation.export.are_trace import for_are, untie
from onbeat.evaluation.suite import builtin_scenarios
from onbeat.models import ScriptedModel
from onbeat.protocols import Action, Verdict
from onbeat.verifier import Judge, matching, rules
from onbeat.verifier.reference import Reference, build_reference
from onbeat.verifier.verifier import Verifier

LEAST_TRACES = 1000
LEAST_SHARE = 0.25
SPLITS = ("time", "agent2agent", "execution", "search", "adaptability", "ambiguity", "noise")


@dataclass
class Case:
    name: str
    mutations: list
    reference: Reference
    """Of the exported scenario, which like ARE knows nothing of the suite's own checks."""
    actions: list[Action]
    verdict: Verdict
    unexported: Verdict | None
    """The verdict that a run would have got, where the suite's own checks can make no difference."""


def stand_in_judge() -> Judge:
    def answer(request):
        submitted = json.dumps(json.loads(request.messages[-1].content)["submitted"])
        return json.dumps({"verdict": "pass" if ACCEPTED in submitted else "fail"})

    return Judge(ScriptedModel(answer))


JUDGE = stand_in_judge()


async def judged(reference: Reference, actions: list[Action]) -> Verdict:
    return await Verifier(reference, JUDGE).verdict(actions)


def mutate(log: Log) -> tuple[list, list[Action]]:
    applied, wanted = [], log.rng.choice([1, 1, 1, 2])
    while len(applied) < wanted and len(log.actions) > 1:
        mutation = log.rng.choice(MUTATIONS)
        if (actions := mutation(log)) is not None:
            log = replace(log, actions=sorted(actions, key=lambda action: action.time))
            applied.append(mutation)
    return applied, log.actions


async def draw_cases(scenario, count: int, seed: int) -> tuple[dict, list[Case]]:
    """The job for ARE, and our verdict on each of its logs."""
    exported = to_gaia2(for_are(scenario))
    own, reference = build_reference(scenario), build_reference(from_gaia2(exported))
    solution = [
        a.model_copy(update={"id": f"did-{a.id}"}) if a.source == "agent" else a for a in reference_run(scenario)
    ]
    windows = {found.action: found for found in (await judged(own, solution)).expectations}
    base = Log(solution, windows, Random(f"{seed}/{scenario.id}"))
    stateless, logs, cases = replace(scenario, apps=(), noise=NoiseMaterial()), [], []
    for number, (mutations, actions) in enumerate([([], solution), *(mutate(base) for _ in range(count))]):
        before = await judged(own, actions)
        log = to_gaia2(stateless, untie(actions, before.expectations))["completed_events"]
        read_back = actions_from_gaia2({"completed_events": log})
        name = f"{scenario.id} #{number} ({', '.join(each.__name__ for each in mutations) or 'unchanged'})"
        unexported = None if set(mutations) & set(ARGUMENTS) else before
        cases.append(Case(name, mutations, reference, read_back, await judged(reference, read_back), unexported))
        logs.append(log)
    return {"scenario": exported, "duration": scenario.duration, "logs": logs}, cases


class Are:
    def __init__(self, python: str, folder: Path) -> None:
        self.python, self.folder = python, folder
        (folder / "no-files").mkdir()
        offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
        self._environment = {**os.environ, **offline, "DEMO_FS_PATH": str(folder / "no-files"), "PYTHONHASHSEED": "0"}

    def run(self, *words: object) -> None:
        done = subprocess.run(list(map(str, words)), env=self._environment, cwd=self.folder, capture_output=True)
        if done.returncode:
            sys.exit(
                f"{' '.join(map(str, words))} failed:\n{(done.stdout + done.stderr)[-3000:].decode(errors='replace')}"
            )

    def ask(self, command: str, source: Path):
        self.run(self.python, Path(__file__).resolve().with_name("verdicts_are.py"), command, source, "answer.json")
        return json.loads((self.folder / "answer.json").read_text())

    def judge_command(self, traces: Path) -> dict[str, dict]:
        command = Path(self.python).with_name("are-benchmark")
        flags = ["--executor_type", "thread", "--judge_provider", "mock", "--output_dir", "judged"]
        self.run(command, "judge", "-d", traces.parent.parent, "--config", traces.parent.name, "--split", "hf", *flags)
        return {line["task_id"]: line for line in _lines(next(self.folder.glob("judged/**/output.jsonl")))}


def _lines(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def load_graphs(are: Are) -> list[str]:
    """Verdicts are compared on a sample, but ARE must accept the graph of every built-in scenario."""
    refs, graphs = builtin_scenarios("all"), are.folder / "graphs.jsonl"
    with graphs.open("w") as file:
        for ref in refs:
            scenario = ref.load()
            empty = tuple(replace(app, state=b"{}") for app in scenario.apps)  # loading a graph runs none of it
            file.write(json.dumps(to_gaia2(for_are(replace(scenario, apps=empty, noise=NoiseMaterial())))) + "\n")
    refused = are.ask("load", graphs)
    print(f"{len(refs)} built-in event graphs: ARE loads {len(refs) - len(refused)}.")
    return refused


def compare_verdicts(are: Are, per_family: int, per_scenario: int, seed: int) -> list[str]:
    taken, cases, jobs = Counter(), [], are.folder / "cases.jsonl"
    refs = builtin_scenarios("all")
    Random(seed).shuffle(refs)
    with jobs.open("w") as file:
        for ref in refs:
            if taken[ref.family] < per_family:
                taken[ref.family] += 1
                job, drawn = anyio.run(draw_cases, ref.load(), per_scenario, seed)
                file.write(json.dumps(job) + "\n")
                cases += drawn
    theirs = are.ask("judge", jobs)
    problems = []
    for case, answer in zip(cases, theirs, strict=True):
        outcome = {True: "pass", False: "fail"}.get(answer["passes"], "an exception")
        for ours in filter(None, (case.verdict, case.unexported)):
            if ours.outcome != outcome or (not case.mutations and outcome != "pass"):
                problems.append(
                    f"{case.name}: onbeat {ours.outcome} ({ours.reason}), ARE {outcome} ({answer['why']:.300})"
                )
                break
    passes = [answer["passes"] is True for answer in theirs]
    problems += report_mix(cases, passes, len(taken))
    return problems + anyio.run(plant_faults, cases, passes)


def report_mix(cases: list[Case], passes: list[bool], families: int) -> list[str]:
    mutated = [passed for case, passed in zip(cases, passes, strict=True) if case.mutations]
    edge = [passed for case, passed in zip(cases, passes, strict=True) if set(case.mutations) & set(TIMING)]
    print(f"{len(mutated)} mutated traces in {families} families: ARE passes {sum(mutated)}.")
    print(f"{len(edge)} have a write within 3 s of its window's edge: ARE passes {sum(edge)}.")
    print("Our causes of failure:", dict(Counter(case.verdict.cause for case in cases if case.verdict.cause)))
    problems = [f"only {len(mutated)} mutated traces were compared"] * (len(mutated) < LEAST_TRACES)
    lopsided = any(not LEAST_SHARE <= sum(group) / max(len(group), 1) <= 1 - LEAST_SHARE for group in (mutated, edge))
    return problems + ["the traces are too one-sided to prove much"] * lopsided


async def plant_faults(cases: list[Case], passes: list[bool]) -> list[str]:
    faults = {
        "windows 0.1 s wider": patch.object(matching, "_TOLERANCE", 0.1),
        "windows 1 ms narrower": patch.object(matching, "_TOLERANCE", -0.001),
        "no causality": patch.object(matching.Turn, "overtaken", lambda *_: None),
        "an email's recipients unchecked": patch.dict(
            rules.RULES["emails"]["send_email"].hard, recipients=lambda *_: True
        ),
    }
    problems = []
    for name, fault in faults.items():
        with fault:
            outcomes = [(await judged(case.reference, case.actions)).outcome for case in cases]
        # Only where we agreed before, so that a real difference isn't taken for the planted one.
        rows = zip(cases, outcomes, passes, strict=True)
        seen = sum((case.verdict.outcome == "pass") == passed != (outcome == "pass") for case, outcome, passed in rows)
        print(f"Planted fault, {name}: {seen} differences.")
        problems += [f"the planted fault '{name}' went unseen"] * (not seen)
    return problems


def compare_exports(are: Are) -> list[str]:
    """One scenario of each split with a team that is on time, and one with a team that is too slow."""
    onbeat = [sys.executable, "-m", "onbeat.cli"]
    late_one = builtin_scenarios("time")[1].id
    rehearsed = [f"builtin:{split}" for split in SPLITS if split != "ambiguity"]
    runs = {
        "prompt": [*rehearsed, "--limit", 1, "--team", "planner", "--model", "rehearsal/2s"],
        # ARE's mock judge accepts only the reference's own words, and a rehearsal words a question its own way.
        "asking": ["builtin:ambiguity", "--limit", 1, "--team", "oracle"],
        "late": [f"builtin:{late_one}", "--team", "single", "--model", "rehearsal/90s"],
        "mixed": [
            *("builtin:time", "builtin:agent2agent", "--limit", 6, "--runs", 3),
            *("--team", "single", "--model", "rehearsal/12s?slip=0.1&sigma=0.8"),
        ],
    }
    for name, words in runs.items():
        are.run(*onbeat, "run", *words, "--out", name)
        are.run(*onbeat, "export", name, "--out", f"{name}-export")
    # Gathered in one folder, because each start of ARE's command takes seconds.
    traces, ours = are.folder / "standard" / "gathered" / "hf", {}
    traces.mkdir(parents=True)
    judged_again = [are.folder / f"{name}-export" for name in ("prompt", "asking", "late")]
    for scores in (path for export in judged_again for path in export.glob("*/*/output.jsonl")):
        for line in _lines(scores):
            ours[line["task_id"]] = line["score"]
            (traces / Path(line["trace_id"]).name).write_bytes(Path(line["trace_id"]).read_bytes())
    theirs = are.judge_command(traces)
    problems = [
        f"{name}: onbeat scores {score}, are-benchmark judge says {theirs.get(name, 'nothing')}"
        for name, score in ours.items()
        if name not in theirs or theirs[name]["score"] != score or theirs[name]["metadata"]["has_exception"]
    ]
    if Counter(ours.values()) != {1.0: len(SPLITS), 0.0: 1}:
        problems.append(f"the exported runs should be {len(SPLITS)} passes and a failure, but are {ours}")
    print(f"are-benchmark judge: {len(theirs)} exported traces, {sum(x['score'] == 1 for x in theirs.values())} pass.")
    return problems + compare_statistics(are, are.folder / "mixed-export")


def compare_statistics(are: Are, export: Path) -> list[str]:
    def figures(report: dict) -> dict[str, float]:
        groups = {"global": report["statistics"]["global"], **report["statistics"]["per_capability"]}
        return {
            f"{group}.{name}": value
            for group, values in groups.items()
            for name, value in values.items()
            if name != "capability" and "duration" not in name  # output.jsonl holds no durations
        }

    ours, theirs = figures(json.loads((export / "benchmark_stats.json").read_text())), figures(are.ask("stats", export))
    print(f"Leaderboard statistics: {len(theirs)} figures, micro rate {theirs['global.micro_success_rate']:.1f}%.")
    return [
        f"{name}: onbeat {ours.get(name)}, ARE {theirs.get(name)}"
        for name in sorted(ours | theirs)
        if not math.isclose(ours.get(name, math.nan), theirs.get(name, math.nan), abs_tol=1e-9)
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--are-python", required=True, metavar="PATH", help="an interpreter that has ARE 1.2.0")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--per-family", type=int, default=2, metavar="N", help="scenarios of each family")
    parser.add_argument("--per-scenario", type=int, default=24, metavar="N", help="mutated traces of each scenario")
    parser.add_argument("--only", choices=["graphs", "verdicts", "exports"])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        are, problems = Are(os.path.abspath(args.are_python), Path(folder)), []
        if args.only in (None, "graphs"):
            problems += load_graphs(are)
        if args.only in (None, "verdicts"):
            problems += compare_verdicts(are, args.per_family, args.per_scenario, args.seed)
        if args.only in (None, "exports"):
            problems += compare_exports(are)
    for problem in problems[:30]:
        print(f"DIFFERENCE {problem}")
    print(f"{len(problems)} differences.")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
