"""What the runner tells a step: its inputs and the workflow run that it is part of."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from agent_eval.core.errors import FatalError
from agent_eval.core.masking import Secrets
from agent_eval.core.options import RunningJob
from agent_eval.runtime.environment import withhold

_TOKEN_INPUT = "INPUT_GITHUB-TOKEN"
# The image sets GPG_KEY, which is a public fingerprint.
_SECRET_NAME = re.compile(r"(?<!GPG)_KEY$|_TOKEN$|_SECRET$")


@dataclass(frozen=True)
class Job:
    event_name: str
    event_path: str
    repository: str
    sha: str
    ref: str
    run_id: str
    is_rerun: bool
    is_hosted: bool
    """The runner is GitHub's, and is thrown away after the job."""
    has_secrets: bool
    """Going by the names of its variables."""
    running: RunningJob
    server_url: str
    manual_url: str | None
    api_url: str
    workspace: Path
    output_file: str | None
    summary_file: str | None
    inputs: Mapping[str, str]
    token: str = field(repr=False)

    @classmethod
    def from_environment(cls, secrets: Secrets) -> "Job":
        """Also takes the runner's tokens out of the environment, so that no child process inherits them."""
        env = os.environ
        token = env.pop(_TOKEN_INPUT, "").strip()
        secrets.add(token)
        withhold(token)
        for name in [name for name in env if name.startswith("ACTIONS_") and name.endswith("_TOKEN")]:
            secrets.add(env.pop(name))
        # Such as `OWNER/REPO/.github/workflows/gate.yml@refs/heads/main`.
        workflow = env.get("GITHUB_WORKFLOW_REF", "").partition("@")[0].split("/", 2)[-1]
        return cls(
            event_name=env.get("GITHUB_EVENT_NAME", "unknown"),
            event_path=env.get("GITHUB_EVENT_PATH", ""),
            repository=env.get("GITHUB_REPOSITORY", ""),
            sha=env.get("GITHUB_SHA", ""),
            ref=env.get("GITHUB_REF", ""),
            run_id=env.get("GITHUB_RUN_ID", ""),
            is_rerun=env.get("GITHUB_RUN_ATTEMPT", "1") != "1",
            is_hosted=env.get("RUNNER_ENVIRONMENT") == "github-hosted",
            has_secrets=any(_SECRET_NAME.search(name) and env[name] not in ("", token) for name in env),
            running=RunningJob(workflow or env.get("GITHUB_WORKFLOW", ""), env.get("GITHUB_JOB", "")),
            server_url=env.get("GITHUB_SERVER_URL", "").rstrip("/"),
            manual_url=_manual_url(env),
            api_url=env.get("GITHUB_API_URL", "").rstrip("/"),
            workspace=Path(env.get("GITHUB_WORKSPACE", ".")).resolve(),
            output_file=env.get("GITHUB_OUTPUT"),
            summary_file=env.get("GITHUB_STEP_SUMMARY"),
            inputs={
                name.removeprefix("INPUT_").lower(): value.strip()
                for name, value in env.items()
                if name.startswith("INPUT_")
            },
            token=token,
        )

    @property
    def run_url(self) -> str:
        return f"{self.server_url}/{self.repository}/actions/runs/{self.run_id}"

    def input(self, name: str, default: str = "") -> str:
        return self.inputs.get(name) or default

    def lines(self, name: str) -> list[str]:
        return list(filter(None, map(str.strip, self.input(name).splitlines())))

    def flag(self, name: str, *, default: bool = False) -> bool:
        value = self.input(name, str(default))
        if value.lower() not in ("true", "false"):
            raise FatalError(f"The input `{name}` is `{value}`.", fix="Set it to `true` or `false`.")
        return value.lower() == "true"

    def path(self, name: str, default: str) -> Path:
        """An input that names something in the workspace, relative to the workspace."""
        value = self.input(name, default)
        path = Path(os.path.normpath(self.workspace / value))
        if not path.is_relative_to(self.workspace) or path.is_relative_to(self.workspace / ".git"):
            cause = f"The input `{name}` is `{value}`, which is outside the repository's files."
            raise FatalError(cause, fix=f"Give a path such as `{default}`.")
        return path.relative_to(self.workspace)

    def folder(self, name: str) -> Path | None:
        """An optional input that names a folder in the workspace."""
        if not self.input(name):
            return None
        return self.workspace / self.path(name, f"agent-eval-{name.removesuffix('-dir')}")


def _manual_url(env: Mapping[str, str]) -> str | None:
    """Unknown for an action that is used from a local path."""
    action = env.get("GITHUB_ACTION_REPOSITORY"), env.get("GITHUB_ACTION_REF")
    if folder := env.get("GITHUB_ACTION_PATH"):
        # A composite action gets those two empty or wrong (actions/runner#2473), but its folder names both.
        found = re.search(r"/_actions/([^/]+/[^/]+)/(.+)/runner/?$", folder)
        action = (found[1], found[2]) if found else (None, None)
    server, (repository, ref) = env.get("GITHUB_SERVER_URL", "").rstrip("/"), action
    return f"{server}/{repository}/blob/{quote(ref)}/docs" if server and repository and ref else None
