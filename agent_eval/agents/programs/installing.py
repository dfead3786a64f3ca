"""Installs an agent's program from npm, once for each version."""

import json
import os
import platform
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from agent_eval.core.errors import FatalError, TrialError
from agent_eval.core.masking import Secrets
from agent_eval.runtime.environment import without_github_token
from agent_eval.runtime.folders import remove
from agent_eval.runtime.processes import ProcessResult, output_tail
from agent_eval.runtime.session import Session
from agent_eval.workspaces.workspace import INHERITED

# npm reads a version that ends like an archive, such as 1.0.0-a.tgz, as a file's name.
_PLAIN_VERSION = re.compile(r"(?!.*\.(tgz|tar))\d+\.\d+\.\d+(-[a-z\d-]+(\.[a-z\d-]+)*)?", re.A | re.I)
_VERSION_CHARACTERS = 64
_TIMEOUT_S = 900
_START_TIMEOUT_S = 120
_LOCK_POLL_S = 0.1
# Only a folder with this file has been seen to work.
_CHECKED = "checked"
_REGISTRY_TOKENS = ("NPM_TOKEN", "NODE_AUTH_TOKEN")
# These outrank any setting of the user's that would leave the program out, or put it elsewhere.
_NPM_OPTIONS = (
    *("--global=false", "--location=project", "--dry-run=false", "--package-lock-only=false"),
    *("--bin-links", "--include=optional", "--engine-strict"),
    *("--no-audit", "--no-fund", "--no-update-notifier", "--no-color", "--loglevel=error", "--logs-max=0"),
)
_NETWORK_FIX = "Check npm's registry, proxy and certificate settings, and run again."
_FIXES = {
    "ETARGET": "Set `agent.version` to a published version, or leave it out.",
    "EBADENGINE": "Put a newer Node.js on PATH.",
    "ENOSPC": "Free some disk space.",
}


def installed(package: str, command: str, version: str, session: Session) -> Path:
    """The executable `command` of that package, at exactly that version."""
    if len(version) > _VERSION_CHARACTERS or not _PLAIN_VERSION.fullmatch(version):
        raise FatalError(
            f"The version of {package} is not an exact one.",
            fix="Write `agent.version` like 1.2.3: no range, tag, alias, path or URL.",
        )
    folder = _folder(package, version)
    try:
        if not _is_ready(folder, command):
            folder.parent.mkdir(parents=True, exist_ok=True)
            with _locked(folder.parent / "lock", session):
                if not _is_ready(folder, command) and _why_broken(folder, command, session):
                    _install(package, command, version, folder, session)
    except OSError as error:
        raise FatalError(
            f"Could not install {package} in {folder.parent}: {error.strerror}.",
            fix="Set XDG_CACHE_HOME to a folder that can be written.",
        ) from None
    return _executable(folder, command)


def is_installed(package: str, command: str, version: str) -> bool:
    return _is_ready(_folder(package, version), command)


def _folder(package: str, version: str) -> Path:
    return cache_folder() / f"{package.replace('/', '+')}@{version}"


def latest_version(package: str, session: Session) -> str:
    _require("npm", f"to find the latest {package}", session)
    with tempfile.TemporaryDirectory(dir=session.scratch) as folder:
        argv = ["npm", "view", f"{package}@latest", "version", "--json=false", f"--prefix={folder}"]
        argv += [f"--cache={folder}", *_NPM_OPTIONS]
        env = _inherited() | _npm_variables(session)
        return _run(f"the latest {package}", argv, Path(folder), env, session).strip()


def cache_folder() -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("agent-eval") / f"programs-{sys.platform}-{platform.machine()}"


def _executable(folder: Path, command: str) -> Path:
    """A package that declares no command has its file named from `node_modules`."""
    return folder / "node_modules" / (command if "/" in command else f".bin/{command}")


def _is_ready(folder: Path, command: str) -> bool:
    return (folder / _CHECKED).exists() and os.access(_executable(folder, command), os.X_OK)


def _why_broken(folder: Path, command: str, session: Session) -> str | None:
    """Starts the program, and marks the folder if that works. A package's stub is in place either way."""
    if not _executable(folder, command).exists():
        return f"It has no `{command}` program."
    with tempfile.TemporaryDirectory(dir=session.scratch) as home:
        argv, env = [str(_executable(folder, command)), "--version"], _inherited() | {"HOME": home}
        try:
            done = session.processes.run(argv, cwd=Path(home), env=env, timeout_s=_START_TIMEOUT_S)
        except TrialError as error:
            done = ProcessResult(1, "", str(error), 0)
    session.stop_if_asked()
    if done.code:
        return f"`{command} --version` fails: {output_tail(done.stderr or done.stdout, session.secrets)}"
    (folder / _CHECKED).touch()
    return None


@contextmanager
def _locked(path: Path, session: Session) -> Iterator[None]:
    """Keeps out other threads as well as other processes, as each opens the file anew."""
    from filelock import FileLock, Timeout

    lock = FileLock(path)
    while not lock.is_locked:
        session.stop_if_asked()
        with suppress(Timeout):
            lock.acquire(timeout=_LOCK_POLL_S)
    try:
        yield
    finally:
        lock.release()


def _install(package: str, command: str, version: str, folder: Path, session: Session) -> None:
    """`folder` appears whole or not at all."""
    _require("npm", f"to install {package}", session)
    for abandoned in folder.parent.glob("unfinished-*"):
        with suppress(OSError):
            remove(abandoned)
    with tempfile.TemporaryDirectory("", "unfinished-", folder.parent, ignore_cleanup_errors=True) as staging:
        project = Path(staging, "project")
        project.mkdir()
        # With this file here, npm takes no folder above for the project, and so reads no .npmrc there.
        # From version 12, npm runs only the install scripts that it lists.
        (project / "package.json").write_text(json.dumps({"allowScripts": {package: True}}))
        env = _inherited() | _npm_variables(session)
        options = [f"--prefix={project}", f"--cache={staging}/downloads", *_NPM_OPTIONS]
        for step in (
            ["install", "--ignore-scripts", f"{package}@{version}"],
            # The vendor's own install script runs, and those of its dependencies do not.
            ["rebuild", "--ignore-scripts=false", package],
        ):
            _run(f"{package} {version}", ["npm", *step, *options], project, env, session)
        if reason := _why_broken(project, command, session):
            raise FatalError(
                f"{package} {version} does not work as npm installed it. {reason}",
                fix="Check that npm may run its install script and fetch its optional packages, "
                "or try another `version`.",
            )
        remove(folder)
        project.rename(folder)


def node(session: Session) -> str:
    """The path of Node.js."""
    # In the image, another thread may be half way through installing it.
    with _locked(cache_folder() / "lock", session) if os.environ.get("AGENT_EVAL_IMAGE") else nullcontext():
        _require("node", "for a `javascript` check", session)
    return shutil.which("node") or "node"


def _require(program: str, purpose: str, session: Session) -> None:
    if shutil.which(program):
        return
    # Only the action's own image sets this. On anyone's machine, system packages are left alone.
    if not os.environ.get("AGENT_EVAL_IMAGE"):
        raise FatalError(
            f"{program} is needed {purpose}, and is not on PATH.",
            fix="Install Node.js 20 or newer, with npm.",
        )
    env = _inherited() | {"DEBIAN_FRONTEND": "noninteractive"}
    packages = ["nodejs", "npm"] if program == "npm" else ["nodejs"]
    for step in (["update", "--error-on=any"], ["install", "--no-install-recommends", *packages]):
        apt = ["apt-get", "-qq", "-o", "Acquire::Retries=3", *step]
        _run("Node.js", apt, session.scratch, env, session, "Check that the job can reach Debian's packages.")


def _inherited() -> dict[str, str]:
    return {name: os.environ[name] for name in INHERITED if name in os.environ}


def _npm_variables(session: Session) -> dict[str, str]:
    """What leads npm to the user's own settings. A registry's token is often the GitHub token."""
    return {
        name: value
        for name, value in without_github_token().items()
        if name.lower().startswith("npm_config_") or name in ("HOME", *_REGISTRY_TOKENS)
        # npm refuses this one in a project.
        if name.lower().replace("-", "_") != "npm_config_allow_scripts"
        if session.secrets.mask(value) == value
    }


def _run(
    what: str,
    argv: Sequence[str],
    cwd: Path,
    env: Mapping[str, str],
    session: Session,
    fix: str = _NETWORK_FIX,
) -> str:
    try:
        done = session.processes.run(argv, cwd=cwd, env=env, timeout_s=_TIMEOUT_S)
    except TrialError as error:
        session.stop_if_asked()
        # This limit is ours, and not the config's.
        reason = str(error).replace(" (`timeout_s`)", "")
        raise FatalError(f"Could not install {what}: {reason}", fix=fix) from None
    if done.code:
        session.stop_if_asked()
        tokens = Secrets()
        for name in _REGISTRY_TOKENS:
            tokens.add(env.get(name))
        reason = output_tail(tokens.mask(done.stderr or done.stdout), session.secrets)
        fix = next((known for code, known in _FIXES.items() if code in done.stderr), fix)
        raise FatalError(f"Could not install {what}: {reason}", fix=fix)
    return done.stdout
