import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.update(
    HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", LITELLM_LOCAL_MODEL_COST_MAP="True", RAY_USAGE_STATS_ENABLED="0"
)

settings.register_profile("onbeat", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("onbeat")

ROOT = Path(__file__).parent.parent
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="session")
def gaia2():
    """The folder of Gaia2 reference material, which is not part of the project."""
    folder = (ROOT / os.environ.get("ONBEAT_SHARED", "../shared") / "gaia2").resolve()
    if not folder.is_dir():
        pytest.skip(f"no Gaia2 reference material at {folder}; set ONBEAT_SHARED")
    return folder


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    found = map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])
    path = os.environ.get("ONBEAT_CHROMIUM") or next(filter(None, found), None)
    assert path, "put chromium on PATH, or set ONBEAT_CHROMIUM"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)
