"""The report, opened from disk in headless Chromium."""

import shutil

import pytest
from made_up import late_reply, rows_of, save_run

from onbeat.cli import main
from onbeat.evaluation import Results, evaluate
from onbeat.protocols import ApprovalChanged, Trace
from onbeat.teams import preset

pytestmark = pytest.mark.browser

MARKUP = '</script><b>bold</b><img src=x onerror="document.title=1"><a href="x">link</a> &amp; %{x}'
PLOTS = ["cost", "latency", "heatmap", "budget", "causes", "lateness"]


def sweep(folder, text="Are we on for lunch?", suffix=""):
    labels = {"planner_model": f"big{suffix}", "executor_model": f"small{suffix}", "stand_in": True, "cause": "late"}
    rows = [
        row
        for split in ("search", f"time{suffix}")
        for team, outcomes in {"routed": "P " * 20, "planner": "P F " * 10}.items()
        for row in rows_of(team + suffix, outcomes, split=split, shape=team, **labels)
    ]
    return Results.load(save_run(folder, rows, late_reply(text))).report()


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return sweep(tmp_path_factory.mktemp("sweep"))


def open_first_episode(page):
    page.click("#episodes li a")
    page.wait_for_selector("dialog .legend")


def point_at(page, locator):
    locator.scroll_into_view_if_needed()
    box = locator.bounding_box()
    centre = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(*centre)
    page.wait_for_selector(".hovertext")
    return centre


def click_mark(page, kind, index=0):
    """Click the timeline's mark itself, as a reader would."""
    layer = page.evaluate_handle(
        "kind => [...document.querySelectorAll('dialog .plot .trace')]"
        ".find(node => node.__data__[0].trace.name === kind)",
        kind,
    )
    mark = layer.query_selector_all("path")[index]
    page.mouse.move(0, 0)
    page.wait_for_timeout(400)  # or Plotly takes two clicks for a double click
    page.mouse.click(*point_at(page, mark))
    return page.inner_text(".detail")


@pytest.mark.parametrize("width", [1280, 390])
def test_the_answer_comes_first_and_every_plot_is_drawn_within_the_screen(visit, report, width):
    page = visit(report, width)
    assert page.inner_text("h1") == "In rehearsal, routed passes most often."
    for plot in PLOTS:
        assert page.locator(f"#{plot} .point, #{plot} .js-line, #{plot} image").count(), plot
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    open_first_episode(page)
    assert page.evaluate("document.querySelector('dialog').scrollWidth") <= width


def test_the_list_follows_the_split_the_filters_and_the_plots(visit, report):
    page = visit(report)
    status = page.locator("#episodes [role=status]")
    assert status.inner_text() == "1 to 25 of 80"
    page.click("[name=next]")
    assert status.inner_text() == "26 to 50 of 80"
    page.click("nav button:text-is('time')")
    page.select_option("[name=verdict]", "fail")
    assert status.inner_text() == "1 to 10 of 10"
    assert "10 of 20" in page.inner_text("#ranking") and "20 of 40" not in page.inner_text("#ranking")
    page.fill("[name=text]", "TIME-13")
    assert status.inner_text() == "1 to 1 of 1"
    page.wait_for_selector("body[aria-busy=false]")
    page.mouse.click(*point_at(page, page.locator("#causes .point").last))
    assert [page.input_value(f"[name={name}]") for name in ("text", "team", "cause")] == ["", "planner", "late"]


def test_a_click_on_the_timeline_shows_the_prompt_the_reply_or_the_reason(visit, report):
    page = visit(report)
    open_first_episode(page)
    lanes = page.locator("dialog .ytick").all_text_contents()
    assert lanes == ["User", "World", "planner", "Emails#1", "standing order 1", "expected: reply_to_email"]
    legend = set(page.locator("dialog .legendtext").all_text_contents())
    assert {"fast", "deep", "delegation", "event", "standing order", "window", "write", "rejected"} <= legend
    assert "Delegating the reply." in click_mark(page, "deep", 1)
    prompt = page.locator(".detail details:has(summary:text('Prompt')) pre").all_text_contents()
    assert prompt == ["You plan.", "Answer Ana.", 'wait({\n "seconds": 60\n})', "Are we on for lunch?"]
    detail = click_mark(page, "window")
    assert "from 23 s until 58 s" in detail and "at 71 s" in detail and "The reply was 13 s late" in detail


@pytest.mark.parametrize("cut", [False, True], ids=["whole histories", "cut histories"])
def test_the_page_rebuilds_every_prompt_of_a_played_episode_as_python_does(visit, tmp_path, monkeypatch, cut):
    if cut:
        monkeypatch.setattr("onbeat.teams.agents.history.MAX_MESSAGES", 6)
    team = preset("routed", "rehearsal/40s", fast_model="rehearsal/3s")
    results = evaluate(team, "builtin:time", limit=1, out=tmp_path)
    trace = Trace.load(tmp_path / results.rows[0].trace)
    assert any(call.reused for call, *_ in trace.prompts()) == cut
    page = visit(results.report())
    open_first_episode(page)
    shown = page.evaluate("""async () => {
        const { lanes } = await loadTrace(EPISODES[0].file);
        lanes.items.forEach((item) => renderDetail(item, lanes.clock));
        const prompts = [...lanes.calls.values()].map((call) => lanes.promptOf(call));
        return prompts.map(({ messages, tools }) => [messages.map((m) => m.content), tools.map((t) => t.name)]);
    }""")
    assert shown and shown == [
        [[message.content for message in messages], [tool.name for tool in tools]]
        for _, messages, tools in trace.prompts()
    ]
    lanes = page.locator("dialog .ytick").all_text_contents()
    assert {call.agent for call, *_ in trace.prompts()} <= set(lanes)
    assert sum(lane.startswith("expected") for lane in lanes) == len(trace.verdict.expectations)


def test_an_episode_has_an_address_and_back_closes_it(visit, report):
    page = visit(report)
    open_first_episode(page)
    address, title = page.evaluate("location.hash"), page.inner_text("dialog h2")
    page.go_back()
    page.wait_for_selector("dialog", state="hidden")
    open_first_episode(page)
    page.keyboard.press("Escape")
    page.wait_for_url("**#-")
    open_first_episode(page)
    assert visit(report, address=address).inner_text("dialog[open] h2") == title


def test_markup_stays_text_in_the_page_the_plots_and_the_tooltips(visit, tmp_path):
    page = visit(sweep(tmp_path, text=MARKUP, suffix=MARKUP))

    def shows_markup(selector):  # plots wrap their labels, so spaces don't count
        return MARKUP.replace(" ", "") in "".join(page.locator(selector).all_text_contents()).replace(" ", "")

    for selector in ["h1", "nav", "#ranking", "#episodes ol", "#cost .key", "#heatmap .xtick", "#causes .annotation"]:
        assert shows_markup(selector), selector
    point_at(page, page.locator("#lateness .point").first)
    assert shows_markup("#lateness .hovertext")
    open_first_episode(page)
    for kind in ["standing order", "notification", "thinking", "write"]:
        assert "<b>bold</b>" in click_mark(page, kind), kind
        assert kind not in ("standing order", "notification") or shows_markup("dialog .hovertext")
    assert shows_markup("dialog .reason") and shows_markup(".log")
    assert page.locator("img, svg a, a[href=x], b:text-is('bold'), tspan[style*=bold]").count() == 0


def test_a_live_trace_opens_straight_on_its_timeline(visit, tmp_path):
    live = late_reply()
    live.verdict = None
    live.save(tmp_path / "chat.jsonl")
    assert main(["report", str(tmp_path / "chat.jsonl")]) == 0
    page = visit(tmp_path / "chat-report/index.html")
    page.wait_for_selector("dialog .legend")
    assert page.locator("dialog .ytick").all_text_contents() == [
        "User",
        "World",
        "planner",
        "Emails#1",
        "standing order 1",
    ]


def test_an_approval_is_on_the_timeline_and_a_late_write_says_where_its_seconds_went(visit, tmp_path):
    trace = late_reply()
    asked = {"id": "approval#1", "agent": "planner", "tool": "Mail__send", "args": {"to": "kim"}, "change": "asked"}
    trace.events.append(ApprovalChanged(time=trace.events[-1].time, **asked))
    trace.save(tmp_path / "one.jsonl")
    assert main(["report", str(tmp_path / "one.jsonl")]) == 0
    page = visit(tmp_path / "one-report/index.html")
    page.wait_for_selector("dialog .legend")
    assert "late. It took" in page.inner_text("dialog .reason")
    assert "asks approval: Mail__send" in page.inner_text(".log")


def test_a_damaged_or_missing_trace_is_explained(visit, tmp_path):
    save_run(tmp_path, rows_of("a", "F"), late_reply())
    with open(tmp_path / "traces/one.jsonl", "a") as file:
        file.write('{"type": "sent", "ti')
    report = Results.load(tmp_path).report()
    page = visit(report)
    open_first_episode(page)
    page.wait_for_selector("dialog :text('1 damaged line of the trace left out')")
    shutil.rmtree(report.parent / "episodes")
    page.reload()
    page.wait_for_selector("dialog :text('missing or damaged')")


def test_ten_thousand_episodes_build_one_page_of_lines_and_load_no_trace_until_asked(visit, tmp_path):
    rows = [row for team in "abcde" for row in rows_of(team, "PF " * 1000, planner_model=team)]
    page = visit(Results.load(save_run(tmp_path, rows, late_reply())).report())
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.reload()
    page.wait_for_selector("body[aria-busy=false]")
    assert page.inner_text("#episodes [role=status]") == "1 to 25 of 10,000"
    assert page.locator("*").count() < 3000 and not any("/episodes/" in url for url in requests)
    open_first_episode(page)
    assert sum("/episodes/" in url for url in requests) == 1
