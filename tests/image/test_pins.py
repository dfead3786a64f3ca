"""The image installs requirements.txt without resolving, so the file must be right by itself."""

import tomllib

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.project import ROOT

LINES = [line for line in (ROOT / "requirements.txt").read_text().splitlines() if not line.startswith("#")]


def test_each_line_is_an_exact_pin():
    for pin in map(Requirement, LINES):
        assert [clause.operator for clause in pin.specifier] == ["=="], pin


def test_the_pins_satisfy_pyproject():
    pinned = dict(line.split("==") for line in LINES)
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    for needed in map(Requirement, declared):
        version = pinned.get(canonicalize_name(needed.name))
        assert version and version in needed.specifier, f"{needed} is not met: run `make pins`"
