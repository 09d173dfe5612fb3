"""Headless Chromium. A test that uses it also fails on a script error or a network request."""

import pytest


@pytest.fixture
def visit(browser):
    context, problems = browser.new_context(offline=True), []
    context.set_default_timeout(120_000)  # a busy machine must not fail a test
    context.on("request", lambda request: request.url.startswith("file:") or problems.append(request.url))
    context.on("weberror", lambda error: problems.append(error.error))
    # A request that the page's content policy stopped shows up here.
    context.on("console", lambda line: line.type != "error" or "NOT_FOUND" in line.text or problems.append(line.text))

    def visit(path, width=1280, address=""):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(path.as_uri() + address)
        page.wait_for_selector("body[aria-busy=false]")
        return page

    yield visit
    context.close()
    assert problems == []
