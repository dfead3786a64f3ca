"""`--cache`: base is remembered, the default branch has a history, and the price is said first."""

import json

import pytest

from tests.support.fake_model import FakeModel
from tests.support.project import cases

PROMPT = "prompts/system.md"


def numbered(count, **keys):
    return cases(*({"id": f"c{n}", "input": str(n), "expected": "ok"} | keys for n in range(count)))
