"""Removing what a trial may have left in any state."""

from pathlib import Path


def remove(path: Path) -> None:
    """Removes whatever is there, also folders that a trial made read-only."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    path.chmod(0o700)
    for child in list(path.iterdir()):
        remove(child)
    path.rmdir()
