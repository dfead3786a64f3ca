import pytest

from agent_eval import pacing
from agent_eval.models.settings import ModelSettings
from agent_eval.session import Session
from tests.support.fake_model import FakeModel


@pytest.fixture(autouse=True)
def no_keys_and_short_waits(monkeypatch):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pacing, "BACKOFF_S", (0.001,))


@pytest.fixture(params=["openai", "anthropic"])
def api(request):
    return request.param


@pytest.fixture
def server():
    with FakeModel() as model:
        yield model


@pytest.fixture
def session(tmp_path):
    session = Session(tmp_path)
    with session.cleanup:
        yield session


@pytest.fixture
def connect(server, session):
    return lambda api="openai", **keys: ModelSettings(**server.settings(api) | keys).connect(session)
