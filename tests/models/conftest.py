import os

import pytest

from onbeat.models.catalog import load_litellm


@pytest.fixture(autouse=True)
def no_real_keys(monkeypatch):
    for variable in [name for name in os.environ if name.endswith(("_API_KEY", "_AUTH_TOKEN"))]:
        monkeypatch.delenv(variable)


@pytest.fixture
def through_litellm(monkeypatch):
    """A host's callback, which sends every call through LiteLLM. The list has the calls that it has seen."""
    litellm, seen = load_litellm(), []

    class Watcher(litellm.integrations.custom_logger.CustomLogger):
        def log_pre_api_call(self, model, messages, kwargs):
            seen.append(model)

    for name in [name for name, value in vars(litellm).items() if name.endswith("callback") and type(value) is list]:
        monkeypatch.setattr(litellm, name, [])  # it copies `callbacks` into these
    monkeypatch.setattr(litellm, "callbacks", [Watcher()])
    return seen


@pytest.fixture(params=["direct", "litellm"])
def either_path(request):
    if request.param == "litellm":
        request.getfixturevalue("through_litellm")


@pytest.fixture(params=["openai", "openai through litellm", "anthropic"])
def format(request):
    """The contract that holds on every path."""
    if request.param.endswith("litellm"):
        request.getfixturevalue("through_litellm")
    return request.param.split()[0]
