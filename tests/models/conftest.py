import time

import pytest

from agent_eval.models.settings import ModelSettings
from agent_eval.runtime.pacing import Clock
from agent_eval.runtime.session import Session
from tests.support.fake_model import FakeModel


class SkippingClock(Clock):
    """Jumps over each pause."""

    skipped_s = 0.0

    def now(self):
        return time.monotonic() + self.skipped_s

    def wait(self, changed, seconds):
        if seconds < float("inf"):
            self.skipped_s += seconds
        else:
            super().wait(changed, seconds)


@pytest.fixture(autouse=True)
def no_keys(monkeypatch):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(params=["openai", "openai-responses", "anthropic"])
def api(request):
    return request.param


@pytest.fixture
def server():
    with FakeModel() as model:
        yield model


@pytest.fixture
def session(tmp_path):
    session = Session(tmp_path)
    session.rate_limiters.clock = SkippingClock()
    with session.cleanup:
        yield session


@pytest.fixture
def connect(server, session):
    return lambda api="openai", **keys: ModelSettings(**server.settings(api) | keys).connect(session)
