"""Real models, and scripted and recorded ones for tests."""

from .latency import with_latency
from .limits import ProviderLimits, set_limits
from .metering import record_usage
from .provider import connect, forbid_real_models, warm_up
from .scripted import ScriptedModel
from .spec import ModelSpec

__all__ = [
    "ModelSpec", "ProviderLimits", "ScriptedModel", "connect", "forbid_real_models", "record_usage", "set_limits",
    "warm_up", "with_latency",
]  # fmt: skip
