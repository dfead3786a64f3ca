"""What every command that reads a repository needs."""

import argparse
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from agent_eval.core.errors import FatalError
from agent_eval.core.masking import Secrets
from agent_eval.core.options import DEFAULT_CONFIG
from agent_eval.repo.local import repository_root
from agent_eval.runtime.environment import GITHUB_TOKEN_NAMES


def add_config_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config", metavar="PATH", help=f"default: {DEFAULT_CONFIG} at the repository's root"
    )


def config_path(given: str | None) -> str:
    """From the repository's root. A name is tried from the current folder first."""
    if given is None:
        return DEFAULT_CONFIG
    with suppress(FatalError):
        if Path(given).exists():
            real = Path(given).absolute().parent.resolve() / Path(given).name
            return os.path.relpath(real, repository_root(Path.cwd()))
    return os.path.normpath(given)


@cache
def local_secrets() -> Secrets:
    """One for the whole process, so that the debug log also masks the secrets that a run adds."""
    secrets = Secrets()
    for name in GITHUB_TOKEN_NAMES:
        secrets.add(os.environ.get(name))
    return secrets
