from functools import partial

import pytest

from agent_eval.core.masking import Secrets
from agent_eval.github.api import GitHubApi
from agent_eval.github.job import Job
from tests.support.fake_github import NUMBER, REPOSITORY, TOKEN, FakeGitHub
from tests.support.runner import run_action


@pytest.fixture
def github():
    with FakeGitHub() as server:
        yield server


@pytest.fixture
def action(project, github):
    return partial(run_action, project, github)


@pytest.fixture
def waits(monkeypatch):
    """The waits between tries, which are noted and not sat out."""
    noted = []
    monkeypatch.setattr("agent_eval.github.api.time.sleep", noted.append)
    return noted


@pytest.fixture
def api(job, waits):
    """The action's client in this process."""
    return GitHubApi(job)


@pytest.fixture
def job(github, monkeypatch):
    """With an open pull request to talk about."""
    branch = {"sha": "a" * 40, "ref": "main", "repo": {"full_name": REPOSITORY}}
    github.pull = {"number": NUMBER, "user": {"login": "author"}, "base": branch, "head": dict(branch)}
    env = {"GITHUB_API_URL": github.api_url, "GITHUB_REPOSITORY": REPOSITORY, "INPUT_GITHUB-TOKEN": TOKEN}
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    return Job.from_environment(Secrets())
