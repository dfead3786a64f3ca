"""What a pull request says that it does."""

from agent_eval.core.errors import FatalError
from agent_eval.github.api import GitHubApi
from agent_eval.github.clone import Clone
from agent_eval.github.events import Target
from agent_eval.github.log import Log


def read_intent(base: str, head: str, target: Target, clone: Clone, api: GitHubApi, log: Log) -> str:
    """The title, the description and the commit messages. Without a part, more blocks and nothing less."""
    parts = []
    # A merge commit that was made here cannot be fetched.
    head = target.pull.head.sha if target.pull else head
    try:
        if pull := api.pull_request(target.queued) if target.queued else target.pull:
            parts += [pull.title, pull.body or ""]
        clone.fetch_history(base, head)
        parts.append(clone.git.messages(base, head))
    except FatalError as problem:
        log.annotate("warning", f"The description or the commit messages could not be read. {problem.cause}")
    return "\n\n".join(filter(None, parts))
