"""What every command that reads a repository needs."""

import argparse
import os
from contextlib import suppress
from pathlib import Path

from agent_eval.changes.local import repository_root
from agent_eval.environment import GITHUB_TOKEN_NAMES
from agent_eval.errors import Problem
from agent_eval.masking import Secrets
from agent_eval.options import DEFAULT_CONFIG


def add_config_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config", metavar="PATH", help=f"default: {DEFAULT_CONFIG} at the repository's root"
    )


def config_path(given: str | None) -> str:
    """From the repository's root. A name is tried from the current folder first."""
    if given is None:
        return DEFAULT_CONFIG
    with suppress(Problem):
        if Path(given).exists():
            real = Path(given).absolute().parent.resolve() / Path(given).name
            return os.path.relpath(real, repository_root(Path.cwd()))
    return os.path.normpath(given)


def local_secrets() -> Secrets:
    secrets = Secrets()
    for name in GITHUB_TOKEN_NAMES:
        secrets.add(os.environ.get(name))
    return secrets
