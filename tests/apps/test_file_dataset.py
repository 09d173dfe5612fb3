"""The real download code against a loopback Hub. It runs in a subprocess, since the library reads its settings once."""

import json
import os
import subprocess
import sys

import pytest
from loopback_hub import LoopbackHub

from onbeat.environment.file_content import DATASET

READER = """
import json, sys
from onbeat.environment.app import AppContext
from onbeat.environment.instances import create_app, external_files
from onbeat.environment.file_content import FileContent
from onbeat.environment.scenarios.scenario import AppSetup
from onbeat.protocols.errors import InputError

nodes = json.loads(sys.argv[1])
setup = AppSetup("Files", "SandboxLocalFileSystem", json.dumps({"files": {"children": nodes}}).encode())
for episode in range(3):
    content = FileContent()
    content.prefetch(external_files([setup]))
files = create_app(setup, AppContext(float, files=content))
for node in nodes:
    try:
        print(files.cat(node["name"]))
    except InputError as error:
        print(error)
"""
FIRST, SECOND = {"name": "a+b [1].txt", "type": "file"}, {"name": "b.txt", "type": "file"}


@pytest.fixture
def hub():
    files = {"demo_filesystem/a+b [1].txt": b"first", "demo_filesystem/b.txt": b"second", "other/big.bin": b"0"}
    with LoopbackHub({DATASET: files}) as hub:
        yield hub


@pytest.fixture
def read(hub, tmp_path):
    def read(*nodes):
        hub.requests.clear()
        command = [sys.executable, "-c", READER, json.dumps(nodes)]
        done = subprocess.run(command, env={**os.environ, **hub.env(tmp_path)}, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    return read


@pytest.mark.slow
def test_the_dataset_is_downloaded_once_and_then_used_offline(hub, read):
    first, absent = read(FIRST, {"name": "absent.txt", "type": "file"})
    assert first == "first"
    assert f"/absent.txt is not available: it is not in {DATASET}" in absent
    assert not any("big.bin" in path for _, path in hub.requests)
    assert (read(FIRST, SECOND), hub.requests) == (["first", "second"], [])


@pytest.mark.slow
def test_a_download_that_was_cut_short_goes_on(read, tmp_path):
    read(FIRST)
    [link] = tmp_path.rglob("demo_filesystem/b.txt")
    link.resolve().unlink()
    link.unlink(missing_ok=True)
    assert read(SECOND) == ["second"]


@pytest.mark.slow
def test_a_hub_that_is_down_is_asked_once_and_matters_only_on_reading(hub, read):
    hub.status = 503
    inline, missing = read({"name": "here.txt", "text": "inline"}, SECOND)
    assert (inline, len(hub.requests)) == ("inline", 1)
    assert "could not be downloaded from Hugging Face" in missing and "--files" in missing


def test_inline_content_needs_no_hub(hub, read):
    assert (read({"name": "here.txt", "text": "inline"}), hub.requests) == (["inline"], [])
