"""Real Gaia2 tasks, against the verdicts that ARE 1.2.0 gave."""

import json
from dataclasses import dataclass

import pytest

from onbeat.environment.formats.gaia2 import actions_from_gaia2, from_gaia2
from onbeat.models import ScriptedModel
from onbeat.verifier import Judge
from onbeat.verifier.reference import Reference, build_reference
from onbeat.verifier.verifier import Verifier

pytestmark = pytest.mark.anyio

TIME, ADAPTABILITY = "time_26_6ko4br", "adaptability_21_x1l1om"


@dataclass
class Task:
    reference: Reference
    rows: dict

    def actions(self, case):
        return actions_from_gaia2(self.rows[case])

    async def verdict(self, case, judge=None):
        return await Verifier(self.reference, judge).verdict(self.actions(case))


@pytest.fixture(scope="module")
def tasks(gaia2):
    def load(name):
        scenario = from_gaia2(json.loads((gaia2 / "scenarios" / f"{name}.json").read_bytes()))
        rows = map(json.loads, (gaia2 / "verdicts" / f"{name}.jsonl").read_bytes().splitlines())
        return Task(build_reference(scenario), {row["case"]: row for row in rows})

    return {name: load(name) for name in (TIME, ADAPTABILITY)}


@pytest.mark.parametrize("says", [None, "pass", "fail"])
async def test_every_verdict_is_ares_whatever_the_judge_says(tasks, says):
    judge = says and Judge(ScriptedModel(lambda request: json.dumps({"verdict": says})))
    ours = {(n, case): (await task.verdict(case, judge)).outcome for n, task in tasks.items() for case in task.rows}
    assert len(ours) == 132
    assert ours == {(n, case): "pass" if tasks[n].rows[case]["are_passes"] else "fail" for n, case in ours}


@pytest.mark.parametrize(
    ("case", "cause", "words"),
    [
        ("shift +25.5 s from 2:reply_to_email", "late", "0.5 s late (sent at 58.5 s, due by 58 s)"),
        ("shift -10.5 s from 3:reply_to_email", "early", "0.5 s early (sent at 52.5 s, not due before 53 s)"),
        ("drop 2:reply_to_email", "missing", 'reply_to_email(content="OK!") is missing (due by 58 s; 1 of 2'),
        ("repeat 12:checkout", "extra", "is an extra write: expected 1 such, got 2"),
        ("wrong quantity in 11:add_to_cart", "arguments", "had quantity=7, expected 2"),
        ("swap 11:add_to_cart with next", "order", "1 s before Shopping.add_to_cart("),
    ],
)
async def test_a_reason_names_the_root_cause(tasks, case, cause, words):
    verdict = await tasks[TIME].verdict(case)
    assert verdict.cause == cause
    assert words in verdict.reason


async def test_lateness_is_named_before_the_writes_that_it_pushed_out(tasks):
    task = tasks[TIME]
    request, email, reply, *_ = task.actions("unchanged")
    start = request.time
    log = [request, email.model_copy(update={"time": start + 31}), reply.model_copy(update={"time": start + 71})]
    verdict = await Verifier(task.reference).verdict(log)
    assert "13 s late (sent at 71 s, due by 58 s)" in verdict.reason
    first, second, *rest = verdict.expectations
    assert [moment - start for moment in (first.anchor, first.opens, first.closes, first.time)] == [31, 23, 58, 71]
    assert (first.action, first.reacts_to) == (reply.id, (email.id,))
    assert [moment - start for moment in (second.anchor, second.opens, second.closes)] == [71, 91, 126]
    assert [found.status for found in rest] == ["failed"] + ["unreached"] * 6


async def test_the_matched_share_counts_the_writes_after_a_failure(tasks):
    assert (await tasks[TIME].verdict("unchanged")).matched == 1
    assert (await tasks[TIME].verdict("shift +90 s from 2:reply_to_email")).matched == pytest.approx(8 / 9)
    assert (await tasks[ADAPTABILITY].verdict("drop 1:delete_calendar_event")).matched == pytest.approx(7 / 8)
