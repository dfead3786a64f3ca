"""The parts of GitHub's event payloads that the action reads."""

from typing import Annotated

from pydantic import AwareDatetime, BaseModel, ConfigDict, StringConstraints

FULL_SHA = r"^([0-9a-f]{40}|[0-9a-f]{64})$"
Sha = Annotated[str, StringConstraints(pattern=FULL_SHA)]


class Payload(BaseModel):
    model_config = ConfigDict(defer_build=True)


class User(Payload):
    login: str


class Repository(Payload):
    full_name: str = ""
    default_branch: str | None = None


class Branch(Payload):
    sha: Sha
    ref: str = ""
    repo: Repository | None = None
    """None once a fork has been deleted."""


class PullRequest(Payload):
    number: int
    title: str = ""
    body: str | None = None
    user: User | None = None
    base: Branch
    head: Branch
    state: str = "open"
    merged: bool | None = None
    updated_at: AwareDatetime | None = None
    """In a payload, this is the time of the event."""


class MergeGroup(Payload):
    base_sha: Sha
    head_sha: Sha
    base_ref: str
    head_ref: str


class Issue(Payload):
    number: int
    pull_request: Payload | None = None


class WorkflowRun(Payload):
    id: int = 0
    path: str = ""
    event: str = ""
    status: str | None = None
    conclusion: str | None = None
    head_branch: str | None = None
    head_repository: Repository | None = None
    pull_requests: list[Issue] | None = None


class Comment(Payload):
    id: int


class Changes(Payload):
    base: Payload | None = None


class Event(Payload):
    action: str = ""
    changes: Changes | None = None
    repository: Repository = Repository()
    pull_request: PullRequest | None = None
    merge_group: MergeGroup | None = None
    workflow_run: WorkflowRun | None = None
    issue: Issue | None = None
    comment: Comment | None = None
    before: Sha | None = None
    deleted: bool = False
