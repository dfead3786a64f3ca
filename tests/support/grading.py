"""Grades a made-up transcript with a check written as in a case."""

from pathlib import Path

from pydantic import TypeAdapter

from agent_eval.checks.check import CheckContext
from agent_eval.checks.registry import AnyCheck
from agent_eval.core.transcript import Transcript
from agent_eval.runtime.session import Session


def passes(check, answer="done", **fields):
    context = CheckContext(Transcript.of(answer, **{"latency_ms": 1} | fields), None, Session(Path()), 5)
    return TypeAdapter(AnyCheck).validate_python(check).grade(context).passed
