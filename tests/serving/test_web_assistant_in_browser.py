"""The web assistant recipe in headless Chromium."""

import signal
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import httpx
import pytest
from web_assistant import running

pytestmark = pytest.mark.browser

MARKUP = '</p><b>bold</b><img src=x onerror="document.title=1"> &amp;'
ZONE = "Asia/Tokyo"


@pytest.fixture
def visit(browser):
    """Each visit has cookies of its own. A script error, or anything that the content policy stops, fails the test."""
    contexts, problems = [], []

    def visit(url, width=1280):
        contexts.append(context := browser.new_context(viewport={"width": width, "height": 700}, timezone_id=ZONE))
        context.set_default_timeout(60_000)  # a busy machine must not fail a test
        context.on("weberror", lambda error: problems.append(error.error))
        context.on("console", lambda line: "Failed to load resource" in line.text or problems.append(line.text))
        page = context.new_page()
        page.goto(url)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert problems == []


def say(page, text):
    page.fill("#text", text)
    page.click("#send")


def see(page, selector, text):
    page.locator(selector).filter(has_text=text).first.wait_for()


def ask(page, text, answer, press=None):
    say(page, text)
    if press:
        page.get_by_role("button", name=press).click()
    see(page, "#messages .assistant:last-child", answer)


def messages(page):
    return page.locator("#messages .message").evaluate_all("nodes => nodes.map(node => node.firstChild.data)")


def outbox(folder):
    with closing(sqlite3.connect(folder / "assistant-data/app.sqlite")) as database:
        return database.execute("SELECT * FROM outbox").fetchall()


def test_a_user_tries_everything_and_another_sees_none_of_it(visit, tmp_path):
    with running(tmp_path) as assistant:
        see(visit(assistant.url), "#problem", "To sign in")
        ada, bob = visit(assistant.links["ada"]), visit(assistant.links["bob"])
        see(ada, "#stand-in", "scripted stand-in")

        ada.evaluate("""() => {
            window.drafts = new Set();
            new MutationObserver(() => drafts.add(draft.textContent)).observe(draft, {childList: true});
        }""")
        ask(ada, "help", "know only these phrases")
        drafts = ada.evaluate("[...drafts]")
        assert len(drafts) > 3 and all(messages(ada)[1].startswith(draft) for draft in drafts)

        ask(ada, "email kim@example.com No", "You denied that", press="Deny")
        say(ada, "email kim@example.com Never")
        see(ada, ".approval", "Never")
        ada.click("#stop")
        see(ada, "#messages small", "cancelled")
        ada.wait_for_selector(".approval", state="detached")
        ask(ada, "email kim@example.com Yes", "Mail: send email (done)", press="Approve")
        assert outbox(tmp_path) == [("ada", "kim@example.com", "Yes")]

        ask(ada, "remember my drink is tea", "Remembered", press="Approve")
        ask(ada, "what do you remember?", '{"drink": "tea"}')
        ada.get_by_role("button", name="Forget").click()
        ada.wait_for_selector("#preferences li", state="detached")
        ask(ada, "what do you remember?", "preferences: {}")

        ask(ada, "remind me in 2 days to water the fern", "I will remind you")
        see(ada, "#orders li", "fern")
        shown = datetime.fromisoformat(ada.inner_text("#orders small").removeprefix("Next: "))
        ahead = shown.replace(tzinfo=ZoneInfo(ZONE)) - datetime.now(ZoneInfo(ZONE))
        assert abs(ahead - timedelta(days=2)) < timedelta(minutes=10)
        ada.get_by_role("button", name="Cancel").click()
        ada.wait_for_selector("#orders li", state="detached")
        say(ada, "remind me in 1 second to stretch")
        see(ada, "#messages", "Reminder: stretch")

        webhook = ada.inner_text("#webhook").split()[1]
        assert httpx.post(webhook, json={"text": "The build failed."}, trust_env=False).status_code == 202
        see(ada, "#messages .unprompted", "Webhook says: The build failed.")
        assert ada.inner_text("#draft") == ""

        before = messages(ada)
        ada.reload()
        see(ada, "#cost", "tokens")
        assert messages(ada) == before and "for 0 tokens" not in ada.inner_text("#cost")
        see(bob, "#cost", "$0.0000 for 0 tokens")
        assert messages(bob) == [] and bob.inner_text("#user") == "bob"


def test_an_open_page_rides_out_a_crash_with_its_approval_and_its_reminder(visit, tmp_path):
    with running(tmp_path, stop=signal.SIGKILL) as assistant:
        ada, bob = visit(assistant.links["ada"]), visit(assistant.links["bob"])
        say(ada, "email kim@example.com Later")
        see(ada, ".approval", "Later")
        say(bob, "remind me in 4 seconds to stretch")
        see(bob, "#messages", "I will remind you")
    see(bob, "#connection", "Reconnecting")
    say(bob, "note kept")
    see(bob, "#problem", "can't be reached")
    assert bob.input_value("#text") == "note kept"

    with running(tmp_path, "--port", assistant.port, stop=signal.SIGTERM):
        see(bob, "#messages", "Reminder: stretch")
        bob.click("#send")
        see(bob, "#messages", "The note is saved.")
        assert messages(bob)[2:] == ["Reminder: stretch", "note kept", "The note is saved."]
        ada.get_by_role("button", name="Approve").click()
        see(ada, "#messages", "Mail: send email (done)")
    assert outbox(tmp_path) == [("ada", "kim@example.com", "Later")]


def test_markup_stays_text_and_fits_a_phone(visit, tmp_path):
    text = MARKUP + "w" * 80
    with running(tmp_path) as assistant:
        page = visit(assistant.links["ada"], width=360)
        ask(page, f"remember my {MARKUP} is {text}", text, press="Approve")
        ask(page, f"remind me in 1 day to {text}", "I will remind you")
        httpx.post(page.text_content("#webhook").split()[1], json={"text": text}, trust_env=False)
        see(page, "#messages .unprompted", text)
        say(page, f"email {'w' * 80}@example.com {text}")
        see(page, ".approval dd", text)
        overflowing = "nodes => nodes.filter(node => node.getBoundingClientRect().right > innerWidth).length"
        assert page.locator("body *").evaluate_all(overflowing) == 0
        page.click("#toggle")
        see(page, "#preferences", text)
        see(page, "#orders", MARKUP)
        assert page.locator("body *").evaluate_all(overflowing) == 0
        assert page.locator("img, b:text-is('bold')").count() == 0 and page.title() == "Assistant"
