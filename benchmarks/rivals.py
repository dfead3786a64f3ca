"""Installs the tools that agent-eval is timed beside, once, outside the clone."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

# Later versions need Node.js 22.
PROMPTFOO = "0.121.20"
PYDANTIC_EVALS = "2.85.0"


def promptfoo() -> Path:
    """Its command."""
    folder = _folder(f"promptfoo-{PROMPTFOO}")
    _once(folder, ["npm", "install", "--prefix", folder, "--no-audit", "--no-fund", f"promptfoo@{PROMPTFOO}"])
    return folder / "node_modules/.bin/promptfoo"


def pydantic_evals() -> Path:
    """A Python that has it."""
    folder = _folder(f"pydantic-evals-{PYDANTIC_EVALS}")
    python = folder / "bin/python"
    packages = [f"{name}=={PYDANTIC_EVALS}" for name in ("pydantic-evals", "pydantic-ai-slim[openai]")]
    _once(folder, [sys.executable, "-m", "venv", folder], [python, "-m", "pip", "install", *packages])
    return python


def _folder(name: str) -> Path:
    cache = os.environ.get("AGENT_EVAL_DEV_CACHE") or Path.home() / ".cache/agent-eval-dev"
    return Path(cache, "rivals", name).absolute()


def _once(folder: Path, *commands: list[str | Path]) -> None:
    ready = folder / ".ready"
    if ready.exists():
        return
    print(f"Installing {folder.name} in {folder.parent}", file=sys.stderr)
    folder.mkdir(parents=True, exist_ok=True)
    for command in commands:
        if not shutil.which(command[0]):
            raise SystemExit(f"`{command[0]}` is needed to install {folder.name}.")
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        if done.returncode:
            raise SystemExit(f"{folder.name} could not be installed:\n{done.stdout[-4000:]}")
    ready.touch()
