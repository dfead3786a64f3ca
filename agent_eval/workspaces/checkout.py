"""Makes a guard or a check run the workspace's code where an earlier step installed the checkout's.

The checkout holds head, so that code would grade itself.
"""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from agent_eval.repo.local import checkout_around
from agent_eval.workspaces.workspace import Workspace

_STARTUP = Path(__file__).with_name("startup")


def grader_environment(workspace: Workspace) -> dict[str, str]:
    env, checkout = workspace.environment(), checkout_around(Path.cwd())
    if checkout is None:
        return env
    folders: list[str] = []
    for folder in os.get_exec_path(env):
        programs = {} if Path(folder).is_relative_to(workspace.root) else _programs_in(folder, checkout)
        if own := {name: path for name, path in programs.items() if (workspace.folder / path).is_file()}:
            folders.append(_link(own, workspace.root / f"programs-{len(folders)}", workspace, checkout))
        folders.append(folder)
    return env | {
        "PATH": os.pathsep.join(folders),
        "PYTHONPATH": str(_STARTUP),
        "AGENT_EVAL_CHECKOUT": str(checkout),
        "AGENT_EVAL_WORKSPACE": str(workspace.folder),
    }


@cache
def _programs_in(folder: str, checkout: Path) -> dict[str, Path]:
    """Those of a folder on PATH that are files of the checkout, as after `npm link`."""
    found = {}
    if Path(folder).is_absolute():
        real = Path(os.path.realpath(folder))
        with suppress(OSError), os.scandir(real) as entries:
            for entry in entries:
                path = os.path.realpath(entry) if entry.is_symlink() else entry.path
                if path.startswith(f"{checkout}/") and os.access(path, os.X_OK):
                    found[entry.name] = Path(path).relative_to(checkout)
    return found


def _link(programs: dict[str, Path], folder: Path, workspace: Workspace, checkout: Path) -> str:
    folder.mkdir(exist_ok=True)
    for name, path in programs.items():
        # A link to a program that is not executable would be skipped, and npm sets that bit when it links.
        file = workspace.folder / path
        workspace.require_inside(file)
        file.chmod(file.stat().st_mode | 0o100)
        with suppress(FileExistsError):
            (folder / name).symlink_to(file)
    # Node looks for packages in the folders above a program.
    with suppress(FileExistsError):
        (workspace.root / "node_modules").symlink_to(checkout / "node_modules")
    return str(folder)
