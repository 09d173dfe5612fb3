"""The report's address, its explanations, live conversations, and the sections for blame, a search and a diff."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import anyio
import pytest
from live_support import Mail
from made_up import START, action, call, expected, late_reply, rows_of, save_run, sent, trace_of
from run_support import errands, onbeat

from onbeat.environment import simulate
from onbeat.evaluation import Results, compare, evaluate, search
from onbeat.models import ModelSpec, ScriptedModel
from onbeat.protocols import Fault, Notice, OrderChanged, Receipt, ToolCall, Trace, Wrote
from onbeat.serving import Conversation, Policy
from onbeat.teams import Planner, Team, preset

pytestmark = pytest.mark.browser

CONTROLS = ("text", "team", "verdict")


def two_splits(folder):
    teams = {"routed": "P " * 40, "planner": "P F " * 20}
    rows = [row for split in ("a", "b") for team, words in teams.items() for row in rows_of(team, words, split=split)]
    return Results.load(save_run(folder, rows, late_reply())).report()


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return two_splits(tmp_path_factory.mktemp("study"))


def view(page):
    page.wait_for_selector("body[aria-busy=false]")
    controls = [page.input_value(f"#episodes [name={name}]") for name in CONTROLS]
    return page.inner_text("nav [aria-pressed=true]"), controls, page.inner_text("#episodes [role=status]")


def narrow_down(page):
    page.click("nav button:text-is('b')")
    page.select_option("[name=team]", "planner")
    page.select_option("[name=verdict]", "fail")
    page.fill("[name=text]", "b-1")
    assert view(page) == ("b", ["b-1", "planner", "fail"], "1 to 6 of 6")
    return view(page)


def timeline(visit, tmp_path, trace, edit=lambda data: data, **options):
    (tmp_path / "one.jsonl").write_bytes(edit(trace.to_bytes()))
    assert onbeat("report", tmp_path / "one.jsonl").status == 0
    page = visit(tmp_path / "one-report/index.html", **options)
    page.wait_for_selector("dialog .legend")
    return page


def live(events):
    trace = trace_of(events)
    return replace(trace, header=trace.header.model_copy(update={"settings": {"timezone": "Asia/Tokyo"}}))


def test_the_split_and_the_filters_outlast_an_episode_a_reload_and_back(visit, report):
    page = visit(report)
    chosen = narrow_down(page)
    page.click("#episodes li a")
    page.reload()
    page.wait_for_selector("dialog .legend")
    page.go_back()
    page.wait_for_selector("dialog", state="hidden")
    assert view(page) == chosen == view(visit(report, address=page.evaluate("location.hash")))


def test_the_controls_and_the_list_agree_after_a_link_and_back(visit, report):
    page = visit(report)
    chosen = narrow_down(page)
    page.click("a[href='figures.json']")
    page.wait_for_url("**/figures.json")
    page.go_back()
    assert view(page) == chosen


@pytest.mark.parametrize(
    ("address", "status"),
    [("#page=2", "26 to 50 of 160"), ("#page=99&split=gone", "151 to 160 of 160"), ("#team=gone", "Nothing matches.")],
)
def test_any_address_shows_a_list_that_fits_its_controls(visit, report, address, status):
    _, (_, team, _), shown = view(visit(report, address=address))
    assert (shown, team) == (status, "gone" * ("team" in address))


@pytest.mark.parametrize("source", ["", "traces", "traces/one.jsonl"], ids=["results", "folder", "trace"])
def test_an_episodes_address_survives_a_copy_and_an_unknown_one_says_so(visit, tmp_path, source):
    save_run(tmp_path / "here", rows_of("a", "F"), late_reply())
    shutil.copytree(tmp_path / "here", tmp_path / "there")
    for name in ("here", "there"):
        assert onbeat("report", tmp_path / name / source, "--out", tmp_path / f"{name}-report").status == 0
    address = visit(tmp_path / "here-report/index.html").get_attribute("#episodes li a", "href")
    visit(tmp_path / "there-report/index.html", address=address).wait_for_selector("dialog .legend")
    page = visit(tmp_path / "there-report/index.html", address="#episode=<b>nope")
    assert "has no episode “<b>nope”" in page.inner_text("dialog[open]")


@pytest.mark.parametrize("width", [1280, 390])
def test_scenarios_on_which_teams_disagree_open_side_by_side(visit, report, width):
    page = visit(report, width)
    page.check("[name=disagree]")
    assert page.inner_text("#episodes [role=status]") == "1 to 25 of 80"
    assert page.locator("#episodes li .verdict").all_inner_texts()[:4] == ["fail", "pass"] * 2
    page.click("#episodes li a")
    page.select_option("[name=beside]", label="routed, run 1: pass")
    page.reload()
    page.wait_for_selector("article:nth-child(2) .legend")
    assert page.locator("article .verdict").all_inner_texts() == ["fail", "pass"]
    one, other = (plot.bounding_box() for plot in page.locator("article .plot").all())
    assert (one["y"] == other["y"] and one["x"] + one["width"] <= other["x"]) == (width > 820)
    assert page.evaluate("document.querySelector('dialog').scrollWidth") <= width


def test_no_figure_of_the_ranking_prints_over_another_on_a_phone(visit, tmp_path):
    metrics = {"cost": 0.001234, "input_tokens": 123_456}
    rows = [
        row
        for shape in ("single", "routed")
        for row in rows_of(shape, "PU UF UU PP", shape=shape, planner_model="m", metrics=metrics)
    ]
    page = visit(Results(rows).report(tmp_path), 390)
    assert "-" in page.locator("#ranking tbody td").last.inner_text()
    spills = page.evaluate("""() => [...document.querySelectorAll("#ranking tbody td")].filter((cell) => {
        const [text, box] = [document.createRange(), cell.getBoundingClientRect()];
        text.selectNodeContents(cell);
        return text.getBoundingClientRect().right > box.right + 0.5;
    }).map((cell) => cell.textContent)""")
    assert spills == []


def test_a_calls_allowance_is_the_teams_own_and_a_passed_deadline_is_named(visit, tmp_path):
    trace = late_reply()
    trace.events += call("c5", "planner", 80, 82, deadline=START + 180)
    page = timeline(visit, tmp_path, trace)
    page.locator(".log button:has-text('call to')").last.click()
    detail = page.inner_text(".detail")
    assert "100 s, which the team gave itself" in detail and "passed 22 s before this call" in detail
    assert "Time left" not in detail


def test_every_late_or_missing_write_is_explained(visit, tmp_path):
    events = [
        *call("c1", "planner", 0, 40),
        *(action(f"w{n}", 40, "agent", "reply", agent="planner") for n in range(4)),
    ]
    late = {"cause": "late", "anchor": 0, "closes": 25, "time": 40}
    writes = [
        *(expected(f"e{n}", "failed", action=f"w{n}", **late) for n in range(4)),
        expected("gone", "failed", cause="missing", anchor=40, closes=65),
        expected("later", "unreached"),
    ]
    page = timeline(visit, tmp_path, trace_of(events, writes))
    reason = page.inner_text("dialog .reason")
    assert reason.count("15 s late") == reason.count("thought for 40 s") == 4
    assert "was never made. In call c1" in reason and "its turn never began" in reason
    page.click(".log button:has-text('missing')")
    assert "was never made" in page.inner_text(".detail")


def test_a_write_with_an_unknown_outcome_is_not_drawn_as_failed(visit, tmp_path):
    def unknown(time, tool):
        receipt = Receipt(id=tool, time=START + time - 1, agent="planner", tool=tool, args={}, status="unknown")
        return Wrote(time=START + time, receipt=receipt)

    events = [
        action("w1", 5, "agent", "pay", agent="planner", error="No answer within 30 s."),
        unknown(5, "Emails__pay"),
        unknown(9, "Emails__refund"),
    ]
    page = timeline(visit, tmp_path, live(events))
    assert page.locator("dialog .legendtext").all_text_contents() == ["outcome unknown"]
    assert page.locator(".log button:has-text('outcome unknown')").count() == 2
    page = timeline(visit, tmp_path, live([action("w0", 1, "agent", "pay", agent="planner", error="No."), *events]))
    assert set(page.locator("dialog .legendtext").all_text_contents()) == {"outcome unknown", "failed"}


def test_after_a_spending_cap_the_advice_names_the_cap(visit, tmp_path):
    team = preset("single", ModelSpec(name="rehearsal/1s", input_price=100, output_price=100))
    notes = visit(evaluate(team, errands(6), max_cost=0.01, out=tmp_path).report()).inner_text("header .notes")
    assert "spending cap" in notes and "--max-cost" in notes and "tries them again" not in notes


def test_a_live_conversation_shows_dates_crashes_and_its_whole_log(visit, tmp_path):
    events = [sent(n * 600, "user", "planner", Notice(time=START + n * 600, text=f"note {n}")) for n in range(1200)]
    events += [event for n in range(40) for event in call(f"c{n}", f"Emails#{n}", n, n + 1)]
    events.append(Fault(time=START + 86_400, agent="planner", kind="crash", detail="KeyError: 'to'"))
    page = timeline(visit, tmp_path, live(events), edit=lambda data: data + b'{"type":"sent","ti')
    assert page.locator(".log li").count() == 1241
    assert page.locator(".log li").first.text_content().startswith("2024-10-15 16:00:00")
    assert "Oct 1" in " ".join(page.locator("dialog .xtick").all_text_contents())
    assert page.locator("dialog .ytick").all_text_contents() == ["User", "Emails", "planner"]
    reason = page.inner_text("dialog .reason")
    assert "2024-10-16 16:00 JST: crash fault in planner: KeyError" in reason and "breaks off" in reason
    page.locator(".log button").last.click()
    assert "note 1199" in page.inner_text(".detail")
    page.click("[name=close]")
    assert "2024-10-15 16:00 JST" in page.inner_text("#episodes li") and "2 faults" in page.inner_text("#episodes li")


def test_a_critic_and_a_program_get_lanes_and_the_programs_source_is_shown(visit, tmp_path):
    events = [*call("c1", "critic", 0, 3), OrderChanged(time=START + 4, id="p", owner="planner", change="set")]
    source = b'"change":"set","source":"while True:\\n    await tick()"'
    page = timeline(visit, tmp_path, trace_of(events, []), edit=lambda data: data.replace(b'"change":"set"', source))
    assert page.locator("dialog .ytick").all_text_contents() == ["critic", "program 1"]
    page.click(".log button:has-text('program 1')")
    assert "while True:\n    await tick()" in page.inner_text(".detail")


@pytest.mark.parametrize("width", [1280, 390])
def test_a_played_program_has_a_lane_and_its_source_stays_text(visit, tmp_path, width):
    markup = '</script></pre><b>bold</b><img src=x onerror="document.title=1">' + "long" * 40
    code = f"await asyncio.sleep(30)\nawait Mail.send(to='kim', text={markup!r})\nawait asyncio.sleep(30)\n{{}}['key']"
    steps = [[ToolCall(name="run_program", args={"code": code, "brief": markup}), ToolCall(name="wait")], "It broke."]
    team = Team(Planner(ScriptedModel(steps, latency=10), apps="*"), enabled=["programs"])

    async def talk():
        async with Conversation(team, [Mail()], policy=Policy(allow="*"), trace=tmp_path / "chat.jsonl") as chat:
            await chat.ask("Write to Kim in half a minute.")
            await anyio.sleep(90)

    with ThreadPoolExecutor() as pool:  # Playwright runs a loop in this thread
        pool.submit(simulate, talk, start=START).result()
    page = timeline(visit, tmp_path, Trace.load(tmp_path / "chat.jsonl"), width=width)
    assert page.locator("dialog .ytick").all_text_contents() == ["User", "planner", "program 1"]
    page.click(".log button:has-text('program 1')")
    assert page.locator(".detail details:has(summary:text-is('Source')) pre").text_content() == code
    assert not page.locator("dialog b:text('bold'), dialog img").count()
    assert page.evaluate("document.querySelector('dialog').scrollWidth") <= width


def test_a_report_of_private_traces_is_private_in_an_open_folder_and_still_opens(visit, tmp_path):
    live(late_reply().events).save(tmp_path / "chat.jsonl")
    (tmp_path / "chat.jsonl").chmod(0o600)
    (tmp_path / "site").mkdir(0o755)
    assert onbeat("report", tmp_path / "chat.jsonl", "--out", tmp_path / "site").status == 0
    assert [path for path in (tmp_path / "site").rglob("*") if path.stat().st_mode & 0o077] == []
    visit(tmp_path / "site/index.html").wait_for_selector("dialog .legend")


def test_blame_is_summed_filters_the_list_and_leads_to_its_call(visit, tmp_path):
    teams = {
        "quick": preset("planner", "rehearsal/1s"),
        "slow": preset("planner", "rehearsal/1s", executor_model="rehearsal/90s"),
    }
    page = visit(compare(teams, errands(3), out=tmp_path).report())
    cells = page.locator("#blame tbody tr:visible").inner_text().split()
    assert cells == ["Contacts", "rehearsal/90s", "lost", "seconds", "3"]
    page.select_option("[name=blame]", "lost_seconds")
    assert page.inner_text("#episodes [role=status]") == "1 to 3 of 3"
    page.click("#episodes li a")
    page.wait_for_selector("dialog .legend")
    page.click(".blame button")
    assert "call to rehearsal/90s" in page.inner_text(".detail h3")
    _, *words = page.inner_text(".blame code").replace("DIR", str(tmp_path)).replace("OTHER", "rehearsal/1s").split()
    assert onbeat(*words, "--out", tmp_path / "forked.jsonl").status == 0


@pytest.mark.parametrize("width", [1280, 390])
def test_a_search_comes_first_with_its_frontier_and_effects(visit, tmp_path, width):
    models = [ModelSpec(name=f"rehearsal/{n}s", input_price=n, output_price=n) for n in (1, 70)]
    found = search(errands(6), planner=models, executors=models, shape="planner", budget=50, out=tmp_path)
    page = visit(tmp_path / "report/index.html", width)
    assert page.inner_text("h1") == found.findings.conclusion and page.locator("#frontier .point").count() == 4
    assert "executors rehearsal/70s" in page.inner_text("#search") and "chosen" in page.inner_text("#search")
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_diff_lists_the_flips_and_opens_each_beside_its_earlier_self(visit, tmp_path):
    for name, words in {"old": "P " * 12, "new": "P P " + "F " * 10}.items():
        save_run(tmp_path / name, [], late_reply())
        rows = [row.model_copy(update={"trace": f"traces/{n}.jsonl"}) for n, row in enumerate(rows_of("a", words))]
        save_run(tmp_path / name, rows)
        for row in rows:
            shutil.copy(tmp_path / name / "traces/one.jsonl", tmp_path / name / row.trace)
    assert onbeat("report", tmp_path / "new", "--against", tmp_path / "old").status == 0
    page = visit(tmp_path / "new/report/index.html")
    assert page.inner_text("#diff .finding") == "worse" and page.locator("#diff a").count() == 10
    assert page.inner_text("#episodes [role=status]") == "1 to 12 of 12"
    page.click("#diff a")
    page.wait_for_selector("article:nth-child(2) .legend")
    assert page.locator("article .verdict").all_inner_texts() == ["fail", "pass"]
    assert "earlier results" in page.inner_text("article:nth-child(2)")
