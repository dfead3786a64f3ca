import os
from pathlib import Path

import pytest


@pytest.fixture
def snapshot():
    """Compares with a file in snapshots/. UPDATE_SNAPSHOTS=1 rewrites the file first."""

    def compare(name, output):
        path = Path(__file__).with_name("snapshots") / name
        if os.environ.get("UPDATE_SNAPSHOTS"):
            path.write_text(output, encoding="utf-8")
        assert output == path.read_text(encoding="utf-8")

    return compare


@pytest.fixture(autouse=True)
def no_forced_colour(monkeypatch):
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "NO_COLOR"):
        monkeypatch.delenv(name, raising=False)
