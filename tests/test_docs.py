"""Runs the docs' code. A page's Python blocks run in order as one script, and a block with a title is a file."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^```(\w*)([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks(page):
    return FENCE.findall(page.read_text(encoding="utf-8"))


def is_run(language, options):
    return language == "python" and not options.strip()


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=() if page.stem == "README" else pytest.mark.slow)
        for page in PAGES
        if any(is_run(*block[:2]) for block in blocks(page))
    ],
)
def test_the_code_runs(page, tmp_path):
    script = []
    for language, options, code in blocks(page):
        if title := re.search(r'title="(.+?)"', options):
            (tmp_path / title[1]).parent.mkdir(exist_ok=True)
            (tmp_path / title[1]).write_text(code, encoding="utf-8")
        elif is_run(language, options):
            script.append(code)
        elif language == "python":
            compile(code, page.name, "exec", flags=0x2000)  # allows a top-level await
    (tmp_path / "page.py").write_text("\n".join(script), encoding="utf-8")
    environment = {**os.environ, "ONBEAT_FORBID_REAL_MODELS": "1"}
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    prose = FENCE.sub("", page.read_text(encoding="utf-8"))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]*))?\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
