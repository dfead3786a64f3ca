"""What the threads of one run share."""

import os
import threading
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from agent_eval.errors import Problem
from agent_eval.masking import Secrets
from agent_eval.processes import Processes
from agent_eval.trials.spend import Spend


@dataclass(frozen=True)
class Session:
    scratch: Path
    """A private folder, removed when the run ends."""
    secrets: Secrets = field(default_factory=Secrets)
    spend: Spend = field(default_factory=Spend)
    processes: Processes = field(default_factory=Processes)
    stopping: threading.Event = field(default_factory=threading.Event)
    """Set when the run ends, so that waits and loops end too."""
    cleanup: ExitStack = field(default_factory=ExitStack)

    def key(self, name: str) -> str | None:
        """An API key from the environment, masked from now on."""
        value = os.environ.get(name, "").strip()
        if not value.isascii() or not value.isprintable():
            raise Problem(f"{name} holds characters that no API key has.", fix="Set it again.")
        self.secrets.add(value)
        return value or None
