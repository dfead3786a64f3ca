"""The log that `--debug` and the runner's debug setting turn on. It goes to standard error."""

import logging
import os
import platform

import agent_eval
from agent_eval.core.masking import Secrets
from agent_eval.core.text import visible


class _Formatter(logging.Formatter):
    def __init__(self, secrets: Secrets) -> None:
        super().__init__()
        self._secrets = secrets

    def format(self, record: logging.LogRecord) -> str:
        """GitHub's runner obeys `::command::` at the start of a line and `##[command]` anywhere in one."""
        text = visible(self._secrets.mask(super().format(record))).replace("##[", "##\\[")
        start = f"debug {record.relativeCreated / 1000:.2f}s {record.name.removeprefix('agent_eval.')}:"
        return "\n".join(f"{start} {line}" for line in text.split("\n"))


def start(secrets: Secrets, *, asked: bool = False) -> None:
    """Libraries stay silent, since their logs can hold request headers."""
    if not asked and os.environ.get("RUNNER_DEBUG") != "1":
        return
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(secrets))
    log = logging.getLogger("agent_eval")
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.DEBUG)
    log.debug(
        "Version %s, Python %s, %s", agent_eval.__version__, platform.python_version(), platform.system()
    )
