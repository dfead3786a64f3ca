"""A stand-in for a model. It follows the skill's sentences of the form "When …, … unless …"."""

import json
import os
import re
import sys
from pathlib import Path

SKILL = ".agents/skills/article-preflight/SKILL.md"
LEVEL = re.compile(r"\b(low|medium|high)\b")
OPTIONAL = re.compile(r"\b(may|consider|optional)\b")
RULE = re.compile(r"^When (.+?), (.+?)(?:[,.]? [Uu]nless (.+))?$", re.MULTILINE)


def rate(article: str, skill: str) -> dict[str, str]:
    for condition, outcome, exception in RULE.findall(skill):
        if condition.lower() in article:
            excepted = exception and re.split(r"[:,.]", exception)[0].lower() in article
            level = LEVEL.search(exception if excepted else outcome)
            if level and (excepted or not OPTIONAL.search(outcome)):
                return {"risk_level": level[0], "reason": exception if excepted else condition}
    return {"risk_level": "low", "reason": "no rule applies"}


if __name__ == "__main__":
    print(json.dumps(rate(sys.stdin.read().lower(), Path(SKILL).read_text(encoding="utf-8"))))
    result = {"skills": ["article-preflight"], "files_read": [SKILL]}
    Path(os.environ["AGENT_EVAL_RESULT"]).write_text(json.dumps(result), encoding="utf-8")
