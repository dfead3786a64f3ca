"""Has the judge model write something. What comes back is untrusted data."""

import json
from collections.abc import Mapping
from typing import Any

from agent_eval.checks.judge import json_in
from agent_eval.core import text
from agent_eval.core.errors import TrialError
from agent_eval.run.suite_runner import SuiteRunner

_TRIES = 2
_QUOTED_CHARACTERS = 200


def ask_for_list(rig: SuiteRunner, instructions: str, data: Mapping[str, Any], key: str) -> list[Any]:
    """The list under `key` in the judge's reply. Raises TrialError if there is none."""
    assert rig.judge
    secrets = rig.session.secrets
    question = json.dumps(secrets.mask_all(data), ensure_ascii=False, indent=1)
    for _ in range(_TRIES):
        reply = rig.judge.connect().ask(instructions, question, timeout_s=rig.suite.config.timeout_s)
        values = (value for value, _ in json_in(reply.text))
        found = (value.get(key) if isinstance(value, dict) else value for value in values)
        if lists := [value for value in found if isinstance(value, list)]:
            return secrets.mask_all(lists[-1])
    said = reply.gave_up or text.clip(secrets.mask(reply.text), _QUOTED_CHARACTERS)
    cut_short = " Raise `max_tokens` in its `params`." if reply.stop == "truncated" else ""
    raise TrialError(f"The judge gave no readable list in {_TRIES} tries.{cut_short} It said: {said}")
