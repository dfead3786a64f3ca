"""Grades a made-up trace with a check written as in a case."""

from pathlib import Path

from pydantic import TypeAdapter

from agent_eval.graders.check import Evidence
from agent_eval.graders.registry import AnyCheck
from agent_eval.session import Session
from agent_eval.trace import Trace


def passes(check, answer="done", **trace):
    evidence = Evidence([], Trace(answer, **{"latency_ms": 1} | trace), None, Session(Path()), 5)
    return TypeAdapter(AnyCheck).validate_python(check).grade(evidence).passed
