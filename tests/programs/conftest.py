import os
import tempfile
from pathlib import Path

import pytest

from agent_eval.agents.agent import Task
from agent_eval.agents.programs.installing import installed
from agent_eval.agents.registry import AGENTS
from agent_eval.config.scenario import Scenario
from agent_eval.core.masking import Secrets
from agent_eval.core.transcript import Message
from agent_eval.run.trials.conversation import Conversation
from agent_eval.runtime.session import open_session
from agent_eval.workspaces.workspace import WorkspacePool
from tests.programs.kits import KEY, KITS
from tests.support.trees import tree_of


@pytest.fixture(params=KITS, ids=lambda kit: kit.type)
def kit(request):
    return request.param


@pytest.fixture
def model(kit):
    with kit.server(KEY) as server:
        yield server


@pytest.fixture
def session(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with open_session(Secrets()) as opened:
        yield opened


@pytest.fixture
def agent(kit, model):
    return {"type": kit.type, "model": kit.models[0], "base_url": model.base_url}


@pytest.fixture
def gate_env(kit, session):
    """Lets the command line, in a HOME of its own, find the program that is installed here."""
    settings = AGENTS[kit.type](type=kit.type)
    installed(settings.program.package, settings.program.command, settings.version, session)
    return {
        kit.key_name: KEY,
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),
    }


@pytest.fixture
def trial(kit, agent, session, monkeypatch):
    """Runs the real program once on these files, and gives its transcript."""
    monkeypatch.setenv(kit.key_name, KEY)

    def run(
        files=None,
        prompt="Go.",
        *,
        replies=(),
        json_keys=(),
        timeout_s=90,
        keep_partial=lambda transcript: None,
        **keys,
    ):
        tree = tree_of(files or {})
        built = AGENTS[kit.type].model_validate(agent | keys).build(tree, session)
        turns = [("user", prompt)] if isinstance(prompt, str) else prompt
        messages = [Message(role=role, content=content) for role, content in turns]
        with WorkspacePool(tree, session, lambda workspace: None).acquire() as workspace:
            task = Task(messages, json_keys, timeout_s, workspace, keep_partial=keep_partial)
            if not replies:
                return built.run(task)
            script = Scenario(replies=replies).replies
            conversation = Conversation(task, script, None, lambda *_: [], lambda transcript: transcript)
            return conversation.run(built.conversation())

    return run
